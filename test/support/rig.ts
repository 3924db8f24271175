import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import type { Agent, Checkpoint, Config, Hold } from 'holdpoint';
import { createClient, type TaskHandle } from 'holdpoint/client';
import { createWorker, type HoldpointWorkerOptions } from 'holdpoint/worker';
import { connect } from '../../src/client/connect';
import { openStore } from '../../src/store/store';
import { freshDatabase } from './postgres';
import { sharedTemporalAddress } from './shared-servers';

/** What in-process workers have logged, instead of printing it. The runtime hands lines on late, in batches. */
const logs: string[] = [];
Runtime.install({
  logger: new DefaultLogger('INFO', ({ level, message, meta }) => logs.push(JSON.stringify({ level, message, meta }))),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
  shutdownSignals: [],
});

/** Waits for a log line that has all of these parts, and gives it. */
export function logged(...parts: string[]) {
  return eventually(() => logs.find((line) => parts.every((part) => line.includes(part))));
}

/** All that was logged before now, and since the last call. */
export async function takeLogs() {
  const mark = uniqueId('mark');
  Runtime.instance().logger.info(mark);
  await logged(mark);
  return logs.splice(0).join();
}

const cleanUps: (() => unknown)[] = [];

/** Runs `cleanUp` when the current test ends, last registered first. One that throws fails the test, and the rest still run. */
export function onEnd(cleanUp: () => unknown) {
  cleanUps.push(cleanUp);
}

afterEach(async () => {
  const failures: unknown[] = [];
  for (const cleanUp of cleanUps.splice(0).reverse()) {
    try {
      await cleanUp();
    } catch (failure) {
      failures.push(failure);
    }
  }
  if (failures.length > 0) throw failures[0];
});

export function uniqueId(prefix = 'task') {
  return `${prefix}-${randomUUID().slice(0, 8)}`;
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'holdpoint-test-'));
  onEnd(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const STORES = ['sqlite', 'postgres'] as const;

export interface RigOptions extends Config {
  /** A worker is started for these. */
  agents?: Agent[];
  kind?: (typeof STORES)[number];
  /** Another Temporal server than the shared one. */
  address?: string;
}

/** A task queue, a store and a client of the test's own, all closed when it ends. */
export async function rig({ agents, kind = 'sqlite', address = sharedTemporalAddress(), ...given }: RigOptions = {}) {
  const store = given.store ?? (kind === 'sqlite' ? join(scratchFolder(), 'store.db') : await freshDatabase());
  const config = { taskQueue: uniqueId('queue'), ...given, store };
  // A page may have a call under way when its test ends, and the SDK's own connection then throws from a timer.
  const connection = await connect({ address });
  const temporal = new Client({ connection, dataConverter: { payloadCodecs: config.codecs } });
  const client = createClient({ ...config, client: temporal });
  onEnd(() => Promise.all([client.close(), connection.close()]));

  async function startWorker(served: Agent[], options: Partial<HoldpointWorkerOptions> = {}) {
    // The SDK allows one worker for a task queue on each connection.
    const native = await NativeConnection.connect({ address });
    onEnd(() => native.close());
    const worker = await createWorker({
      ...config,
      agents: served,
      ...options,
      temporal: { connection: native, stickyQueueScheduleToStartTimeout: '1s', ...options.temporal },
    });
    void worker.run();
    onEnd(() => worker.shutdown());
    return worker;
  }

  return {
    config,
    client,
    temporal,
    startWorker,
    worker: agents && (await startWorker(agents)),
    /** For worker and command-line processes. */
    env: { TEMPORAL_ADDRESS: address, HOLDPOINT_STORE: store, HOLDPOINT_TASK_QUEUE: config.taskQueue },
    /** The store itself, to look behind the product or to damage it. */
    openStore: async () => {
      const opened = await openStore({ store, namespace: 'default', codecs: config.codecs, create: true });
      onEnd(() => opened.close());
      return opened;
    },
  };
}

/** Reads until the value passes `check`, for what has no event to wait on. A read that throws is tried again. */
export async function eventually<T>(read: () => T | Promise<T>, check: (value: T) => unknown = Boolean) {
  const giveUp = Date.now() + 120_000;
  for (let wait = 20; ; wait = Math.min(wait * 1.5, 250)) {
    const [found] = await Promise.allSettled([(async () => read())()]);
    if (found.status === 'fulfilled' && check(found.value)) return found.value as Exclude<T, undefined | false>;
    if (Date.now() > giveUp)
      throw new Error(`It stayed as: ${found.status === 'fulfilled' ? JSON.stringify(found.value) : found.reason}`);
    await sleep(wait);
  }
}

export function until(task: TaskHandle, check: (checkpoint: Checkpoint) => unknown): Promise<Checkpoint> {
  return eventually(() => task.checkpoint(), check);
}

/** Waits until the task is paused with a hold of this kind, and gives the hold. */
export async function heldFor<Kind extends Hold['kind']>(task: TaskHandle, kind: Kind, step?: string) {
  const matches = (hold: Hold): hold is Extract<Hold, { kind: Kind }> =>
    hold.kind === kind && (!step || ('step' in hold && hold.step === step));
  const checkpoint = await until(task, ({ status, holds }) => status === 'paused' && holds.some(matches));
  return checkpoint.holds.find(matches)!;
}

/** A point in a tool at which a test can hold it. It opens by itself when the test ends. */
export function latch() {
  let [arrive, open] = [() => {}, () => {}];
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const opened = new Promise<void>((resolve) => (open = resolve));
  void reached.then(() => onEnd(open));
  return { reached, open, pass: () => (arrive(), opened) };
}
