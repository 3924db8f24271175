import { setTimeout as sleep } from 'node:timers/promises';
import type { Known } from '../protocol/calls';
import type { Status } from '../protocol/checkpoint';
import { hasEnded } from '../protocol/status';
import type { TaskRecord } from '../store/records';
import type { Db } from '../store/store';
import { familyOf, findTask } from '../store/tasks';
import { liveWorkers } from '../store/workers';
import { nextRow } from './events/feed';
import type { TaskWorkflow } from './workflow';

/** The least time between two reads, in milliseconds. It grows with the wait, so that a busy task is not read at every event. */
const GAP = { least: 3, most: 250 };
/** For this long a waiter reads for itself, since the shared poll would be slower than an idle task's verdict. */
const EAGER = 200;
/** No event tells of a worker that has gone, and a worker of 0.1.0 writes none. */
const UNPROMPTED = 1000;
/** How long a read may take before the wait goes on without the store. */
const SLOW = { first: 500, most: 5000 };

export interface Sought<T> {
  /** What is awaited, if the store's word on it is final. */
  stored?: (task: TaskRecord, db: Db) => Promise<T | undefined>;
  /** Whether the workflow is worth asking, once the store has this status. */
  likely?: (status: Status) => boolean;
}

/** `unknown`: only the workflow can say, since the store is missing, down or another, or no worker is getting on with the task. */
export type News<T> = { found: T } | 'likely' | 'unknown';

/** Resolves early, and does not throw, when `signal` fires. */
export const rest = (millis: number, signal: AbortSignal) =>
  sleep(Math.max(millis, 0), undefined, { signal }).catch(() => undefined);

/** Gives the news, or else the number of the family's last row of events. */
async function look<T>({ link, id }: TaskWorkflow, sought: Sought<T>, known?: Known): Promise<News<T> | number> {
  const store = await link.store();
  if (known && known.store !== store.id) return 'unknown';
  return store.read(async (db) => {
    const [row, task] = await Promise.all([db.positions.last(familyOf(id)), findTask(db, id)]);
    if (!task || task.revision < (known?.revision ?? 0)) return 'unknown';
    const found = await sought.stored?.(task, db);
    if (found !== undefined) return { found };
    if (hasEnded(task.head.status) || sought.likely?.(task.head.status)) return 'likely';
    const workers = await liveWorkers(db, task.taskQueue);
    const stuck = workers.some(({ troubles }) => troubles?.some((trouble) => trouble.task === id));
    return workers.length === 0 || stuck ? 'unknown' : row;
  });
}

/** Waits on the store, which costs no call to Temporal. `known` is the workflow's last word on it. The caller must fire `signal` in the end. */
export async function newsInStore<T>(
  workflow: TaskWorkflow,
  sought: Sought<T>,
  known: Known | undefined,
  signal: AbortSignal,
): Promise<News<T>> {
  if (!workflow.link.waitsOnStore || !(sought.stored ?? sought.likely)) return 'unknown';
  const began = Date.now();
  let moved: Promise<unknown> | undefined;
  while (!signal.aborted) {
    const waited = Date.now() - began;
    const news = await within(Math.min(SLOW.first + waited, SLOW.most), signal, look(workflow, sought, known));
    if (typeof news !== 'number') return news ?? 'unknown';
    await rest(Math.min(Math.max(waited / 20, GAP.least), GAP.most), signal);
    if (waited < EAGER) continue;
    moved ??= nextRow(workflow.link, familyOf(workflow.id), news, signal).then(() => (moved = undefined));
    await within(Math.min(waited, UNPROMPTED), signal, moved);
  }
  return 'unknown';
}

/** What `work` gives, or nothing if it fails or takes longer. */
async function within<T>(millis: number, signal: AbortSignal, work: Promise<T>): Promise<T | undefined> {
  const over = new AbortController();
  const stop = () => over.abort();
  signal.addEventListener('abort', stop);
  if (signal.aborted) stop();
  try {
    return await Promise.race([work.catch(() => undefined), rest(millis, over.signal)]);
  } finally {
    signal.removeEventListener('abort', stop);
    stop();
  }
}
