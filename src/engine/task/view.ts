import { fitPending, type Next, type View } from '../../protocol/calls';
import type { PendingStep } from '../../protocol/checkpoint';
import { sizeOf } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import type { TaskRecord } from '../../store/records';
import { shownHolds } from '../../store/tasks';
import { stragglers } from './chain';
import { excerptOf, needsWhole } from './excerpt';
import { inFlight, isPlanDue, mayWork, readySteps } from './readiness';
import type { TaskTransaction } from './transaction';
import { abortTimes, nextWake } from './wakes';

const ROOM = { holds: 300 * 1024, pending: 700 * 1024 };

/** An input may be large, and is never changed in place, so it is compared by identity. */
const textOf = (step: PendingStep) => JSON.stringify({ ...step, input: null });

/** Call before a transaction changes the task. What it returns notes which pending steps the transaction changed. */
export function stampSteps(task: TaskRecord): () => void {
  const flew = inFlight(task);
  const before = new Map(
    task.head.pending.map((step, index) => [
      step.name,
      { stamp: task.stamps[index], input: step.input, text: flew.has(step.name) || textOf(step) },
    ]),
  );
  return () => {
    // A running step keeps its stamp until it ends, or every sibling's view would carry its input again.
    const flying = inFlight(task);
    task.stamps = task.head.pending.map((step) => {
      const was = before.get(step.name);
      const isSame = flying.has(step.name) || (was?.input === step.input && was.text === textOf(step));
      return (isSame ? was?.stamp : undefined) ?? task.revision;
    });
  };
}

function nextOf(task: TaskRecord, now: number): Next {
  const running = mayWork(task);
  const ready = running ? readySteps(task, now).slice(0, 2 * LIMITS.inFlight) : [];
  const at = nextWake(task, now);
  return {
    steps: [...stragglers(task, now).flatMap(({ step }) => step ?? []), ...ready.map(({ name }) => name)],
    plan: (running && isPlanDue(task, now)) || undefined,
    deliver: task.outbox.length > 0 || undefined,
    abort: abortTimes(task).some((time) => time <= now) || undefined,
    wake: at === Infinity ? undefined : { at, in: Math.max(at - now, 0) },
  };
}

/** What the workflow needs to know after a transaction. */
export function viewOf({ task, log, call, execution, now, surroundings: { fleets } }: TaskTransaction): View {
  const { pending, ...head } = task.head;
  const since = call.kind === 'open' ? undefined : call.known;
  const added = since && log.since(since.changes);
  const changes = added && !needsWhole(added) ? added : undefined;
  let room = ROOM.holds;
  const holds = shownHolds(task).filter((hold) => (room -= sizeOf(hold)) >= 0);
  return {
    known: { store: execution.runtime.store.id, revision: task.revision, changes: task.changes, seal: head.seal },
    whole: !changes || undefined,
    head: { ...head, holds },
    moreHolds: room < 0 || undefined,
    fleets: fleets.length > 0 ? Object.fromEntries(fleets.map(({ id, workflow }) => [id, workflow.id])) : undefined,
    pending: fitPending(
      since && changes ? pending.filter((_, index) => (task.stamps[index] ?? Infinity) > since.revision) : pending,
      ROOM.pending,
      sizeOf,
    ),
    finished: changes?.flatMap((change) => change.completed?.name ?? []) ?? [],
    excerpt: excerptOf(log.inventory, changes),
    next: nextOf(task, now),
    refusal: task.refusal,
  };
}
