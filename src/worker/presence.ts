import { Runtime as Temporal } from '@temporalio/worker';
import { troublesOf, type Runtime } from '../engine/runtime';
import { tendIndex } from '../engine/task/inbox';
import { supervise, SUPERVISE_EVERY, vouchers } from '../engine/task/running';
import { tendLabels } from '../engine/task/labels';
import { checkWorkerCodec } from '../store/codec-check';
import { Unstorable } from '../store/encoding';
import type { WorkerRecord } from '../store/records';
import { undosOf } from '../agent/lookup';
import { FORMAT } from '../protocol/checkpoint';
import { liveWorkers, refuseBesideRelease, TRIPWIRE } from '../store/workers';
import { watchConnections } from './connections';

const FORGET_AFTER = 3_600_000;
const WITHHELD = "The cause could not be stored. The task's status gives it.";

/**
 * Tells the store which agents this worker serves, what it is running and what it is stuck on, until the returned function is called.
 * That is how a worker without an agent knows whether to leave its task to another or to hold it.
 */
export async function announce(runtime: Runtime, taskQueue: string, guards = false): Promise<() => Promise<void>> {
  const { id, store, agents, heartbeat } = runtime;
  const locks = { gate: 'shared', name: 'workers' } as const;
  const served = [...agents.values()].map(({ name, version }) => ({ name, version }));
  const connections = watchConnections();
  const put = (troubles?: WorkerRecord['troubles'], vouches = true) =>
    store.write(locks, (db) =>
      db.workers.put({
        id,
        taskQueue,
        agents: served,
        format: FORMAT,
        until: db.now + 1.5 * heartbeat,
        running: vouches ? vouchers(runtime, db.now) : undefined,
        troubles,
        connections: connections(),
      }),
    );

  /** The codec may refuse the very text, or the size, that is being reported. Only its refusal is a reason not to vouch. */
  async function renew(): Promise<void> {
    const troubles = troublesOf(runtime);
    const withheld = troubles.slice(0, 3).map((trouble) => ({ ...trouble, problem: WITHHELD }));
    const vouching = troubles.length === 0 ? put() : put(troubles).catch(() => put(withheld));
    return vouching.catch((error: unknown) => {
      if (!(error instanceof Unstorable)) throw error;
      return put(undefined, false);
    });
  }

  await store.read(checkWorkerCodec);
  if ([...agents.values()].some((agent) => undosOf(agent).size > 0))
    await store.read((db) => refuseBesideRelease(db, taskQueue, 'undo'));
  if (guards) await store.read((db) => refuseBesideRelease(db, taskQueue, 'guarded activities'));
  await store.write(locks, async (db) => {
    for (const { key, doc } of await db.workers.scan()) {
      if (!doc || (doc.until < db.now - FORGET_AFTER && doc.id !== TRIPWIRE)) db.workers.delete(key);
    }
  });
  let isAlone = (await store.read((db) => liveWorkers(db))).length === 0;
  await put();

  // Beside the renewals, which a long rebuild must not hold up. If it fails, the next one tries again.
  let tending: Promise<unknown> | undefined;
  const tend = () =>
    (tending ??= tendIndex(store, isAlone)
      .then(() => (isAlone = false))
      .then(() => tendLabels(store))
      .catch(() => undefined)
      .finally(() => (tending = undefined)));
  void tend();

  let renewing: Promise<void> | undefined;
  let failing = false;
  async function tick(): Promise<void> {
    try {
      await renew();
      void tend();
      failing = false;
    } catch {
      if (!failing)
        Temporal.instance().logger.warn('This worker cannot write to the store. Run `holdpoint doctor`.', {
          taskQueue,
        });
      failing = true;
    }
  }
  const timer = setInterval(
    () => void (renewing ??= tick().finally(() => (renewing = undefined))),
    heartbeat / 3,
  ).unref();
  // If the store cannot be read, a deadline still arrives in the answer to a heartbeat.
  let supervising: Promise<unknown> | undefined;
  const look = () => supervise(runtime).catch(() => undefined);
  const supervisor = setInterval(
    () => void (supervising ??= look().finally(() => (supervising = undefined))),
    SUPERVISE_EVERY,
  ).unref();
  return async () => {
    clearInterval(timer);
    clearInterval(supervisor);
    await supervising;
    await renewing;
    await tending;
    await store.write(locks, (db) => db.workers.delete({ id })).catch(() => undefined);
  };
}
