import { HoldpointError, Refusal } from '../protocol/errors';
import type { WorkerRecord } from './records';
import type { Table } from './table';

/** As much of a transaction as these need, so that the store itself can ask too. */
interface Roster {
  workers: Table<WorkerRecord, { id: string }>;
  now: number;
}

/**
 * The id of a row that stands for no worker, and expired long ago. A worker of 0.1.0 deletes such rows as it starts,
 * and later releases spare this one. So it is there only if no worker of 0.1.0 has started since it was written.
 */
export const TRIPWIRE = 'no-older-worker-since';

/** A worker rewrites its row every few seconds, so one that cannot be read is no loss. */
export async function knownWorkers(db: Roster): Promise<WorkerRecord[]> {
  return (await db.workers.scan()).flatMap(({ doc }) => doc ?? []);
}

/** The workers that have renewed their rows in time: on one task queue, or on any. */
export async function liveWorkers(db: Roster, taskQueue?: string): Promise<WorkerRecord[]> {
  const workers = await knownWorkers(db);
  return workers.filter((worker) => worker.until > db.now && worker.taskQueue === (taskQueue ?? worker.taskQueue));
}

/** A worker of 0.1.0 would ignore `what` in silence, so it cannot be used while one of those serves the queue. */
export async function refuseBesideRelease(db: Roster, taskQueue: string, what: string): Promise<void> {
  if ((await liveWorkers(db, taskQueue)).every(({ format }) => format !== undefined)) return;
  const problem = `A worker of holdpoint 0.1.0 serves task queue ${taskQueue}, and it knows nothing of ${what}`;
  throw new HoldpointError(
    'invalid-definition',
    `${problem}. Upgrade every worker first, and deploy this code afterwards.`,
  );
}

export async function hasOlderWorker(db: Roster): Promise<boolean> {
  return (await liveWorkers(db)).some(({ format }) => format === undefined);
}

/** On any queue, such a worker would take one tenant's hold or budget for everyone's. */
export async function refuseScopeBesideRelease(db: Roster, { scope }: { scope?: string | null }): Promise<void> {
  if (!scope || !(await hasOlderWorker(db))) return;
  const problem = 'A worker of holdpoint 0.1.0 uses this store, and it knows nothing of scopes';
  throw new Refusal('invalid-command', `${problem}. Nothing was changed. Upgrade every worker first.`);
}
