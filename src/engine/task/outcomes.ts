import type { Actor, AuditEvent } from '../../protocol/audit';
import type { CompletedStep, PendingStep } from '../../protocol/checkpoint';
import { shortId } from '../../protocol/digest';
import type { Json } from '../../protocol/json';
import { notesOf, setUndoing } from '../../protocol/notes';
import { outcomeOf } from '../events/publish';
import { refund } from '../gate/budgets';
import { addNews } from './readiness';
import type { Failure, Report } from './tickets';
import type { TaskTransaction } from './transaction';

type Ending =
  | { outcome: 'done'; result: Json; reusedFrom?: { task: string; step: string }; suppliedBy?: string }
  | { outcome: 'failed'; error: string }
  | { outcome: 'rejected'; by: string; reason?: string };
type Details = Pick<Extract<AuditEvent, { type: 'completed' }>, 'source' | 'cost' | 'request'>;

export function endedStep(step: PendingStep, ending: Ending): CompletedStep {
  const { name, tool, input, effective, summary, engine, key, businessKey, editedBy, child, until, undoes } = step;
  return { name, tool, input, effective, summary, engine, key, businessKey, editedBy, child, until, undoes, ...ending };
}

/** Moves a step from pending to completed, where the plan will see it. */
export function complete(
  tx: TaskTransaction,
  step: PendingStep,
  ending: Ending,
  details: Details = {},
  actor?: Actor,
): void {
  const { name, tool, key } = step;
  if (ending.outcome !== 'done') refund(tx, step);
  tx.head.pending = tx.head.pending.filter((other) => other !== step);
  endWaiting(tx, name);
  const completed = endedStep(step, ending);
  tx.change({ completed });
  tx.publish({ type: 'step-ended', step: name, tool, ...outcomeOf(completed) });
  // A plan that listens hears of its latest batch when all of that has ended, and then of each earlier step.
  if (tx.task.listening && tx.head.pending.every((other) => notesOf(other).earlier)) tx.task.listening.latest++;
  const { passive, unwanted, withdrawn } = notesOf(step);
  // These are what decides a race, or makes a function change course.
  addNews(tx.task, !withdrawn && (ending.outcome !== 'done' || passive || unwanted) ? 'urgent' : 'ordinary');
  const reusedFrom = ending.outcome === 'done' ? ending.reusedFrom : undefined;
  tx.audit({ type: 'completed', step: name, tool, key, outcome: ending.outcome, reusedFrom, ...details }, actor);
}

export function holdFailure(
  tx: TaskTransaction,
  step: Partial<Pick<PendingStep, 'name' | 'tool'>> | undefined,
  reason: string,
  thrown?: string,
): void {
  const request = shortId('req', tx.id, 'failure', tx.task.audit.entries);
  tx.hold({ kind: 'failure', request, step: step?.name, tool: step?.tool, reason }, undefined, thrown);
}

/** Stops trying a step, or with none the plan. The step must have no attempt of unknown outcome. */
export function giveUp(tx: TaskTransaction, step: PendingStep | undefined, error: string): void {
  if (step?.onFailure === 'plan' && !step.doubt) complete(tx, step, { outcome: 'failed', error });
  else holdFailure(tx, step, error);
}

/** Records an attempt at a step that gave no result. */
export function noteFailure(
  tx: TaskTransaction,
  step: PendingStep,
  { interrupted, cost }: Report,
  { error, thrown }: Failure,
  outcome: 'failed' | 'unknown',
): void {
  step.error = error;
  if (interrupted) step.interrupted = true;
  tx.audit({ type: 'attempt', step: step.name, outcome: interrupted ? 'interrupted' : outcome, error, thrown, cost });
}

/** Forgets how long a step, or with none the plan, was told to wait. */
export function endWaiting({ task }: TaskTransaction, step?: string): void {
  task.waited &&= task.waited.filter((wait) => wait.step !== step);
}

/** Ends the task early, once it has drained. */
export function end(tx: TaskTransaction, ending: 'failed' | 'cancelled', error: string, actor?: Actor): void {
  tx.task.ending = ending;
  delete tx.task.unwinding;
  setUndoing(tx.head, false);
  // An undo may be running or in doubt, so the last summary may no longer be true.
  if (tx.head.undo) tx.head.undo = { ending };
  tx.head.error = error;
  tx.emit({ type: 'ending' });
  tx.audit({ type: 'cancelled', reason: error }, actor);
}
