import { setTimeout as sleep } from 'node:timers/promises';
import { HoldpointError, Refusal } from '../../protocol/errors';
import type { EventBody, LiveEvent } from '../../protocol/events';
import { iso } from '../../protocol/time';
import type { EventsRecord, TaskRecord } from '../../store/records';
import type { Store } from '../../store/store';
import { familyOf, findTask, requireTask } from '../../store/tasks';
import { workflowResult } from '../ending';
import { isOpen, type TaskWorkflow } from '../workflow';
import { Cursor } from './cursor';
import { nextRow } from './feed';

export interface EventOptions {
  /** The `cursor` of the last event that you had. From the task's start, unless set. */
  after?: string;
  /** `false` stops at the latest event, and does not wait for more. */
  follow?: boolean;
  /** Ends the reading, which then throws the signal's reason. */
  signal?: AbortSignal;
}

const PAGE = 100;
/** In milliseconds: how long a store outage is waited out, and how often Temporal is asked about a task that no worker has seen. */
const PATIENCE = 20_000;
const UNSEEN = 5000;

type Ended = Extract<EventBody, { type: 'ended' }>;

/** `task` is read with the last page, and in the same snapshot. */
async function readPage(store: Store, id: string, from: number): Promise<{ rows: EventsRecord[]; task?: TaskRecord }> {
  for (const giveUp = Date.now() + PATIENCE; ; await sleep(500)) {
    try {
      return await store.read(async (db) => {
        const rows = await db.events.find({ family: familyOf(id), n: { from, to: 2 ** 31 - 1 } }, { limit: PAGE });
        return { rows, task: rows.length === 0 ? await findTask(db, id) : undefined };
      });
    } catch (error) {
      if (!(error instanceof HoldpointError && error.code === 'store-unavailable') || Date.now() > giveUp) throw error;
    }
  }
}

/** A worker of 0.1.0 writes no events, and a prune deletes them. The task's record still says how it ended. */
function endOf({ head: { status, error }, pruned }: TaskRecord): Ended | undefined {
  if (status === 'running' || status === 'draining' || status === 'paused') return undefined;
  return { type: 'ended', status, error, pruned: pruned === undefined ? undefined : true };
}

/** A start returns before a worker has put the task in the store. */
async function awaitTask(workflow: TaskWorkflow, store: Store, signal?: AbortSignal): Promise<void> {
  const { link, id } = workflow;
  const look = () =>
    store.read(async (db) => ({ task: await findTask(db, id), row: await db.positions.last(familyOf(id)) }));
  for (let seen = await look(); !seen.task; seen = await look()) {
    signal?.throwIfAborted();
    await workflow.store();
    if (!isOpen(await workflow.describe())) {
      if ((await look()).task) return;
      await workflowResult(workflow);
      await store.read((db) => requireTask(db, id));
    }
    await nextRow(
      link,
      familyOf(id),
      seen.row,
      AbortSignal.any([AbortSignal.timeout(UNSEEN), ...(signal ? [signal] : [])]),
    );
  }
}

export async function* eventsOf(
  workflow: TaskWorkflow,
  { after, follow = true, signal }: EventOptions = {},
): AsyncGenerator<LiveEvent, void, undefined> {
  const { link, id } = workflow;
  const cursor = new Cursor(id, after);
  if (cursor.ended) return;
  const store = await link.store();
  if (!(await store.read((db) => db.has('events'))))
    throw new Refusal(
      'no-store',
      `The store at ${store.location} has no events yet. Upgrade a worker, or run \`holdpoint setup\`.`,
    );
  await (follow ? awaitTask(workflow, store, signal) : store.read((db) => requireTask(db, id)));

  function* end(event: Ended, at: string): Generator<LiveEvent, void> {
    // Only a worker of 0.1.0 ends an attempt and says nothing of its reply.
    for (const reply of cursor.open.keys()) {
      cursor.open.delete(reply);
      yield { type: 'reply-withdrawn', reply, task: id, at, cursor: String(cursor) };
    }
    cursor.ended = true;
    yield { ...event, task: id, at, cursor: String(cursor) };
  }

  for (let from = cursor.row; ;) {
    signal?.throwIfAborted();
    const { rows, task } = await readPage(await link.store(), id, from);
    for (const { n, at, events } of rows) {
      if (n > cursor.row) [cursor.row, cursor.taken] = [n, 0];
      for (const stored of events.slice(cursor.taken)) {
        if (stored.type === 'ended' && stored.task === id) return yield* end(stored, iso(at));
        cursor.taken++;
        const event = (stored.task === id || stored.task.startsWith(`${id}/`)) && cursor.hear(stored);
        if (event) yield { ...event, at: iso(at), cursor: String(cursor) };
        signal?.throwIfAborted();
      }
      from = n + 1;
    }
    const ended = task && endOf(task);
    if (ended) return yield* end(ended, iso(task.updated));
    if (!follow && rows.length === 0) return;
    if (follow && rows.length < PAGE) await nextRow(link, familyOf(id), Math.max(from - 1, 0), signal);
  }
}
