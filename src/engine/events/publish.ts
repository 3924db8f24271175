import { shownInput } from '../../agent/effective';
import type { CompletedStep, Hold, Status } from '../../protocol/checkpoint';
import type { StepOutcome } from '../../protocol/events';
import type { Json } from '../../protocol/json';
import { sizeOf } from '../../protocol/json';
import { BUILT_IN } from '../../protocol/names';
import { notesOf } from '../../protocol/notes';
import { stepOf } from '../../protocol/status';
import type { EventsRecord, StoredEvent, TaskRecord } from '../../store/records';
import { familyOf } from '../../store/tasks';
import { abridge } from '../task/excerpt';
import { isPlanDue } from '../task/readiness';
import type { TaskTransaction } from '../task/transaction';

// What readers of `task.events()` are told. No rule reads it.

/** In bytes. A chat's history is made of its messages, so they have more room than other values. */
const ROOM = { value: 32 * 1024, message: 256 * 1024, anyCodec: 4 * 1024 };

export const brief = (value: Json, room: 'value' | 'message' = 'value') => abridge(value, ROOM[room]);

export function outcomeOf(step: CompletedStep): StepOutcome {
  if (notesOf(step).withdrawn) return { outcome: 'withdrawn' };
  if (step.outcome === 'done') return { outcome: 'done', result: brief(step.result) };
  return step.outcome === 'failed'
    ? { outcome: 'failed', error: step.error }
    : { outcome: 'rejected', by: step.by, reason: step.reason };
}

export function publishHold(tx: TaskTransaction, hold: Hold): void {
  const step = hold.kind === 'approval' ? tx.step(stepOf(hold)) : undefined;
  tx.publish({ type: 'held', hold, input: step && brief(shownInput(step)), policy: step?.approval?.policy });
}

function awaitsMessage(task: TaskRecord, now: number): boolean {
  const { pending, wait } = task.head;
  if (task.ending ?? task.flights.length > 0) return false;
  if (pending.length === 0) return wait?.message === true;
  const listens = pending.some(({ tool }) => tool === BUILT_IN.message);
  return listens && pending.every((step) => notesOf(step).passive) && !isPlanDue(task, now);
}

function withoutValues(event: StoredEvent): StoredEvent {
  const fields = Object.entries(event).map(([name, value]: [string, unknown]) => {
    if (name === 'text') return [name, ''];
    return [
      name,
      ['input', 'result', 'body'].includes(name) && value !== undefined ? abridge(value as Json, 0) : value,
    ];
  });
  return Object.fromEntries(fields) as StoredEvent;
}

/** Call before a transaction changes the task. What it returns writes the transaction's events, as one row. */
export function watchTask(tx: TaskTransaction): () => Promise<void> {
  const { task, db } = tx;
  const before: { status: Status; awaiting: boolean } = {
    status: task.head.status,
    awaiting: awaitsMessage(task, tx.now),
  };
  return async () => {
    const { status, error } = task.head;
    const events = tx.published;
    if (!before.awaiting && awaitsMessage(task, tx.now)) tx.publish({ type: 'turn-ended' });
    if (status !== before.status || (status === 'paused' && tx.happened('sealing'))) {
      const isLive = status === 'running' || status === 'draining' || status === 'paused';
      tx.publish(isLive ? { type: 'status', status } : { type: 'ended', status, error });
    }
    if (events.length === 0) return;
    const family = familyOf(task.head.task);
    const row: EventsRecord = {
      family,
      n: (await db.positions.last(family)) + 1,
      task: task.head.task,
      at: tx.now,
      events,
    };
    // A codec that takes each value alone may refuse them together, and that must not stop the task.
    if (sizeOf(row) > ROOM.anyCodec && (await db.events.refusalOf(row))) row.events = events.map(withoutValues);
    db.events.put(row);
  };
}
