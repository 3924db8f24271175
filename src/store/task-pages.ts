import type { TaskRecord } from './records';
import type { Db, Store } from './store';
import { LIVE } from './tasks';

/**
 * Tasks of these statuses created at `from` or later, oldest first, and where the next page starts if there may be one.
 * Each status is read apart, which the index answers without sorting. No millisecond is split between pages.
 */
export async function pageOfTasks(
  db: Db,
  from: number,
  size: number,
  statuses = LIVE,
): Promise<{ tasks: TaskRecord[]; next?: number }> {
  const created = { from, to: Number.MAX_SAFE_INTEGER };
  const lists = await Promise.all(
    statuses.map((status) => db.tasks.find({ status, created }, { by: 'created', limit: size })),
  );
  const edge = Math.min(...lists.map((list) => list[size - 1]?.created ?? Infinity));
  const before = lists
    .flat()
    .filter((task) => task.created < edge)
    .sort((a, b) => a.created - b.created);
  if (edge === Infinity) return { tasks: before };
  return { tasks: [...before, ...(await db.tasks.find({ status: statuses, created: edge }))], next: edge + 1 };
}

/** Reads a page at a time, so that no transaction grows with the fleet. The first is small, for callers that stop early. */
export async function* tasksWith(store: Store, statuses: typeof LIVE): AsyncGenerator<TaskRecord> {
  for (let from = 0; ;) {
    const { tasks, next } = await store.read((db) => pageOfTasks(db, from, from === 0 ? 10 : 500, statuses));
    yield* tasks;
    if (next === undefined) return;
    from = next;
  }
}

export const liveTasks = (store: Store) => tasksWith(store, LIVE);

/** The newest task of each of these statuses. */
export async function newestTasks(db: Db, statuses = LIVE): Promise<TaskRecord[]> {
  const order = { by: 'created', descending: true, limit: 1 } as const;
  return (await Promise.all(statuses.map((status) => db.tasks.find({ status }, order)))).flat();
}
