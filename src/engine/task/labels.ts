import { HOLD_KINDS, STATUSES } from '../../protocol/status';
import { LABELLED, labellingProgress, labelOf, lastingLabels, passingLabels, UNREAD } from '../../store/labels';
import type { TaskRecord } from '../../store/records';
import type { Db, Store } from '../../store/store';
import type { Place } from '../../store/task-index';
import { PAGE, readListed } from '../../store/task-list';
import { hasOlderWorker, TRIPWIRE } from '../../store/workers';

// Keeps the index that lists read in step with the tasks.

/** How much of a rebuild one call does, so that a worker that is stopping does not wait for all of it. */
const PAGES_AT_A_TIME = 40;
const LOCKS = { gate: 'shared', name: LABELLED } as const;

const placeOf = ({ head, created }: TaskRecord): Place => ({ id: head.task, created });

export function labelNewTask(db: Db, task: TaskRecord): void {
  db.index.label([{ ...placeOf(task), labels: lastingLabels(task) }]);
}

/** Call before a transaction changes the task. What it returns writes the labels that differ, and most steps change none. */
export function watchLabels(db: Db, task: TaskRecord): () => void {
  const before = passingLabels(task);
  return () => {
    const after = passingLabels(task);
    for (const label of before) if (!after.includes(label)) db.index.unlabel(label, placeOf(task));
    db.index.label([{ ...placeOf(task), labels: after.filter((label) => !before.includes(label)) }]);
  };
}

/** With the gate closed, since a transaction that was under way could count on a row that this deletes. */
function beginRebuild(store: Store): Promise<void> {
  return store.write({ gate: 'exclusive' }, async (db) => {
    if ((await labellingProgress(db)) !== undefined) return;
    for (const label of [...HOLD_KINDS.map((kind) => labelOf('hold', kind)), UNREAD]) db.index.unlabel(label);
    db.workers.put({ id: TRIPWIRE, taskQueue: '', agents: [], until: 0 });
    db.memos.put({ id: LABELLED, value: null });
  });
}

/**
 * Labels the next page of tasks, and says whether there may be more. It takes no task's lock, since it only adds rows:
 * whatever a task gains meanwhile, its own transaction adds.
 */
async function labelPage(store: Store): Promise<boolean> {
  const { progress, page } = await store.read(async (db) => {
    const progress = await labellingProgress(db);
    if (progress === true || progress === undefined) return {};
    const after = typeof progress === 'string' ? await db.index.placeOf(progress) : undefined;
    const places = await db.index.newest({ walk: 'statuses', statuses: STATUSES, labels: [], after, limit: PAGE });
    return { progress, page: await readListed(db, places) };
  });
  if (!page) return false;
  const tasks = page.map(({ id, created, record }) => {
    return { id, created, labels: record ? [...lastingLabels(record), ...passingLabels(record)] : [UNREAD] };
  });
  return store.write(LOCKS, async (db) => {
    // Another worker has got further, and is left to it.
    if ((await labellingProgress(db)) !== progress) return false;
    db.index.label(tasks);
    db.memos.put({ id: LABELLED, value: tasks[PAGE - 1]?.id ?? true });
    return true;
  });
}

/** Labels the tasks that workers of 0.1.0 wrote, once the last of those has gone. It goes on from where any worker left off. */
export async function tendLabels(store: Store): Promise<void> {
  const [isMixed, progress] = await store.read((db) => Promise.all([hasOlderWorker(db), labellingProgress(db)]));
  if (isMixed)
    return progress === undefined ? undefined : store.write(LOCKS, (db) => db.memos.delete({ id: LABELLED }));
  if (progress === true) return;
  if (progress === undefined) await beginRebuild(store);
  for (let pages = 0; pages < PAGES_AT_A_TIME; pages++) if (!(await labelPage(store))) return;
}
