import type { Status } from '../protocol/checkpoint';
import { LIVE } from '../protocol/status';
import type { TaskRecord } from './records';
import type { Db, Store } from './store';
import { scanTasks, type DamagedTask, type TaskRows } from './tasks';

/**
 * Tasks of these statuses created at `from` or later, oldest first, and where the next page starts if there may be one.
 * Each status is read apart, which the index answers without sorting. No millisecond is split between pages.
 */
export async function pageOfTasks(
  db: Db,
  from: number,
  size: number,
  statuses = LIVE,
  agent?: string,
): Promise<TaskRows & { next?: number }> {
  const created = { from, to: Number.MAX_SAFE_INTEGER };
  const lists = await Promise.all(
    statuses.map((status) => scanTasks(db, { agent, status, created }, { by: 'created', limit: size })),
  );
  const full = lists.filter(({ tasks, damaged }) => tasks.length + damaged.length === size);
  // A damaged row does not say when it was created, so a page can end only at one that is sound.
  if (full.some(({ tasks }) => tasks.length === 0)) return pageOfTasks(db, from, size * 4, statuses, agent);
  const edge = Math.min(...full.map(({ tasks }) => tasks.at(-1)?.created ?? Infinity));
  const damaged = lists.flatMap((list) => list.damaged);
  const start = damaged.length > 0 && edge < Infinity ? from : edge;
  const before = lists
    .flatMap(({ tasks }) => tasks)
    .filter((task) => task.created < start)
    .sort((a, b) => a.created - b.created);
  if (edge === Infinity) return { tasks: before, damaged };
  const rest = await scanTasks(
    db,
    { agent, status: statuses, created: { from: start, to: edge + 1 } },
    { by: 'created' },
  );
  return { tasks: [...before, ...rest.tasks], damaged: rest.damaged, next: edge + 1 };
}

type OnDamaged = (task: DamagedTask) => void;

/** Reads a page at a time, so that no transaction grows with the fleet. The first is small, for callers that stop early. */
export async function* tasksWith(
  store: Store,
  statuses: Status[],
  onDamaged?: OnDamaged,
  agent?: string,
): AsyncGenerator<TaskRecord> {
  for (let from = 0; ;) {
    const page = await store.read((db) => pageOfTasks(db, from, from === 0 ? 10 : 500, statuses, agent));
    for (const task of page.damaged) onDamaged?.(task);
    yield* page.tasks;
    if (page.next === undefined) return;
    from = page.next;
  }
}

export const liveTasks = (store: Store, onDamaged?: OnDamaged) => tasksWith(store, LIVE, onDamaged);

/** The newest task of each of these statuses. */
export async function newestTasks(db: Db, statuses = LIVE): Promise<TaskRows> {
  const order = { by: 'created', descending: true, limit: 1 } as const;
  const lists = await Promise.all(statuses.map((status) => scanTasks(db, { status }, order)));
  return { tasks: lists.flatMap(({ tasks }) => tasks), damaged: lists.flatMap(({ damaged }) => damaged) };
}
