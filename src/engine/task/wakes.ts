import type { Hold } from '../../protocol/checkpoint';
import { blocksTask, hasEnded } from '../../protocol/status';
import { iso } from '../../protocol/time';
import type { FleetRecord, TaskRecord } from '../../store/records';
import { holdOf, placeOf } from '../gate/fleet-holds';
import { descendantsOf, isInherited } from './children';
import { reminders } from './notices';
import type { TaskTransaction } from './transaction';
import { mayWork } from './readiness';
import { waitTimers } from './waits';
import { callerTimers } from '../guard/caller';

// Promise 6 (it goes on): when its last hold is lifted, a task goes on. A task that is waiting does not poll. It looks at the store
// when a command comes for it, when one of its own calls ends, and otherwise only for the five reasons in this file.

/** How long a task waits before it looks again unasked. The wait grows with the age of the cause. */
const BUDGET_REVIEW = { soonest: 60_000, latest: 15 * 60_000 };
const REVALIDATION = { soonest: 5000, latest: 15 * 60_000 };

const backOff = (since: string, now: number, { soonest, latest }: typeof REVALIDATION) =>
  now + Math.min(Math.max(now - Date.parse(since), soonest), latest);
const times = (values: (string | undefined)[]) => values.flatMap((time) => (time ? [Date.parse(time)] : []));
const ownHolds = ({ head }: TaskRecord) => (hasEnded(head.status) ? [] : head.holds.filter((hold) => !hold.task));

/** When the deadlines of the task's pauses abort its running steps. */
export function abortTimes(task: TaskRecord): number[] {
  return task.flights.length > 0
    ? times(ownHolds(task).map((hold) => ('abortAt' in hold ? hold.abortAt : undefined)))
    : [];
}

/** An approval's deadline; or the task's `turn` at a shared budget or else its period's end, and now and then before it in case reason 5 failed. */
export function timerOf(hold: Hold, now: number, turn?: number): number[] {
  if (hold.kind === 'approval') return times([hold.expiresAt]);
  if (hold.kind !== 'budget' || !hold.until) return [];
  if (turn !== undefined) return [Math.min(turn, now + BUDGET_REVIEW.latest)];
  return [Math.min(Date.parse(hold.until), backOff(hold.since, now, BUDGET_REVIEW))];
}

/** 1. Its own timer: the end of a wait or a backoff, a deadline, a budget's period, a reminder, or a caller or a worker that is late. `Infinity` if it has none. */
export function nextWake(task: TaskRecord, now: number): number {
  const { head, refusal } = task;
  const waits = [head.wait?.until, head.planning?.retryAt, ...head.pending.map(({ retryAt }) => retryAt)];
  const due = Math.min(
    ...[...abortTimes(task), ...(mayWork(task) ? times(waits) : [])].filter((time) => time > now),
    ...waitTimers(task, now),
    ...callerTimers(task),
    ...task.flights.flatMap(({ vouched }) => vouched ?? []),
    ...ownHolds(task).flatMap((hold) => timerOf(hold, now, task.turn)),
    ...reminders(task).map(({ at }) => at),
  );
  // A task that failed validation cannot act on its timers. It tries again later, in case the cause passes.
  return refusal ? Math.max(due, backOff(refusal.at, now, REVALIDATION)) : due;
}

/** 2. Another task's transaction. The wakes go into its outbox, so they commit with their cause and cannot be lost. */
export async function wakeOthers(tx: TaskTransaction): Promise<void> {
  const { events, head } = tx;
  // Those who wait on a business key that it has learnt about, on a budget in which it has made room, or behind its request.
  const woken = new Set(events.flatMap((event) => ('waiters' in event ? event.waiters : [])));
  // Its parent, when it has sealed or resumed.
  if (head.parent && tx.happened('sealing', 'resumed')) woken.add(head.parent);
  // Its descendants, when what stops them has changed.
  const stopChanged = events.some(
    (event) => (event.type === 'held' || event.type === 'lifted') && blocksTask(event.hold) && !isInherited(event.hold),
  );
  if (stopChanged || tx.happened('limits-changed', 'ending', 'heard'))
    for (const child of await descendantsOf(tx)) woken.add(child.head.task);
  for (const task of woken) if (task !== head.task) tx.send({ kind: 'wake', task });
}

/**
 * 3. A worker, when the workflow will not get its reply: it has recorded a late outcome, or is waiting out an outage.
 * It wakes the task. If that has ended, and so sends nothing more, it wakes those whom the task would have.
 */
export function wokenByWorker({ head, outbox }: TaskRecord): string[] {
  return hasEnded(head.status)
    ? outbox.flatMap((message) => (message.kind === 'wake' ? [message.task] : []))
    : [head.task];
}

/** 4. A fleet hold's sweep, on its first passes over the tasks after a pause or a resume. */
export function isWokenBySweep(fleet: FleetRecord, task: TaskRecord, pass: number): boolean {
  const place = placeOf(fleet, task);
  if (fleet.release) return pass === 0 && (place === 'free' || place === 'queued');
  if (!place) return false;
  const hold = holdOf(fleet, task);
  const flying = task.flights.length > 0;
  if (flying && fleet.abortAt !== undefined) return pass === 0 && hold?.abortAt !== iso(fleet.abortAt);
  // A step meets the gate when it ends, so busy tasks can wait: they are woken only so that they show as draining.
  return !hold && pass === (flying ? 1 : 0);
}

/** 5. The client that changes or removes a shared budget, if that budget holds the task. */
export function isWokenByBudget(name: string, task: TaskRecord): boolean {
  return ownHolds(task).some((hold) => hold.kind === 'budget' && hold.scope === 'fleet' && hold.name === name);
}
