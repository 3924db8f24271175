import type { WorkerRecord } from './records';
import type { Db } from './store';

/** The workers whose word has not lapsed: on one task queue, or on any. */
export async function liveWorkers(db: Db, taskQueue?: string): Promise<WorkerRecord[]> {
  const workers = await db.workers.find();
  return workers.filter((worker) => worker.until > db.now && worker.taskQueue === (taskQueue ?? worker.taskQueue));
}
