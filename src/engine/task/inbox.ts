import type { TaskRecord, WaitingRecord } from '../../store/records';
import type { Db, Store } from '../../store/store';
import { liveTasks } from '../../store/task-pages';
import { scanTasks, taskLocks } from '../../store/tasks';
import { INDEXED, waitingIn } from '../../store/waiting';
import { hasOlderWorker } from '../../store/workers';

// Keeps the index of what waits on people in step with the tasks.

/** Each row, with text that differs whenever the inbox would show it differently. */
function rowsOf(task: TaskRecord): Map<string, { row: WaitingRecord; gist: string }> {
  const waiting = waitingIn(task);
  const given = new Map(
    waiting.length > 0 ? task.head.pending.map(({ approval }) => [approval?.request, approval?.given]) : [],
  );
  return new Map(waiting.map(({ hold, row }) => [row.id, { row, gist: JSON.stringify([hold, given.get(row.id)]) }]));
}

/** Call before a transaction changes the task. What it returns writes the rows that differ. */
export function watchWaiting(db: Db, task: TaskRecord): () => void {
  const before = rowsOf(task);
  return () => {
    const after = rowsOf(task);
    for (const [id, { row, gist }] of after) if (before.get(id)?.gist !== gist) db.waiting.put(row);
    for (const id of before.keys()) if (!after.has(id)) db.waiting.delete({ task: task.head.task, id });
  };
}

async function reindex(store: Store): Promise<void> {
  const unsure = new Map<string, unknown[]>();
  for (const { task = '', id } of await store.read((db) => db.waiting.keys()))
    unsure.set(task, [...(unsure.get(task) ?? []), id]);
  for await (const record of liveTasks(store)) {
    const [rows, ids] = [rowsOf(record), unsure.get(record.head.task) ?? []];
    if (rows.size === ids.length && ids.every((id) => rows.has(id as string))) unsure.delete(record.head.task);
    else unsure.set(record.head.task, []);
  }
  for (const task of unsure.keys()) {
    await store.write(taskLocks(task), async (db) => {
      const { tasks, damaged } = await scanTasks(db, { id: task });
      if (damaged.length > 0) return;
      db.waiting.delete({ task });
      for (const { row } of tasks.flatMap(waitingIn)) db.waiting.put(row);
    });
  }
}

/**
 * Marks the index as not to be trusted while a worker of 0.1.0 runs, and rebuilds it afterwards. A worker that starts
 * `alone` cannot know who ran before it, and so checks the index too.
 */
export async function tendIndex(store: Store, alone: boolean): Promise<void> {
  const locks = { gate: 'shared', name: INDEXED } as const;
  const [isMixed, marked] = await store.read((db) => Promise.all([hasOlderWorker(db), db.memos.keys({ id: INDEXED })]));
  if (isMixed) return marked.length > 0 ? store.write(locks, (db) => db.memos.delete({ id: INDEXED })) : undefined;
  if (marked.length > 0 && !alone) return;
  await reindex(store);
  await store.write(locks, (db) => db.memos.put({ id: INDEXED, value: true }));
}
