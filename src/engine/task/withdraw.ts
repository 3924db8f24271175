import type { PendingStep } from '../../protocol/checkpoint';
import { BUILT_IN } from '../../protocol/names';
import { barrierOf, note, notesOf } from '../../protocol/notes';
import { requestOf, stepOf } from '../../protocol/status';
import { iso } from '../../protocol/time';
import { complete } from './outcomes';
import { inFlight } from './readiness';
import { closeRequest, recordClosing } from './requests';
import type { TaskTransaction } from './transaction';

export const whyUnwanted = ({ task }: TaskTransaction) =>
  task.news ? 'the function no longer waits for it' : 'the agent no longer wants it';

/** Closes the requests that are about the step. */
export function closeRequestsOf(tx: TaskTransaction, step: PendingStep, why: string): void {
  for (const hold of tx.head.holds)
    if (!hold.task && stepOf(hold) === step.name) closeRequest(tx, hold, { withdrawn: why });
}

/** Whoever was asked about the call is told that it will not run, even if they have approved it. */
export function tellReviewers(tx: TaskTransaction, { name, tool, approval }: PendingStep, withdrawn: string): void {
  if (!approval) return;
  const { request, given } = approval;
  if (!tx.task.shown[request] && given.length === 0) return;
  const open = tx.head.holds.find((hold) => requestOf(hold) === request);
  if (open) closeRequest(tx, open, { withdrawn });
  else recordClosing(tx, request, { withdrawn });
  // This takes the place of the plain notice that its hold is lifted.
  Reflect.deleteProperty(tx.task.shown, request);
  const hold = open ?? { kind: 'approval', request, step: name, tool, since: given[0]?.at ?? iso(tx.now) };
  tx.notify(request, { type: 'lifted', hold, withdrawn });
}

/** Ends the steps, but for those that are running, may have been applied, or are part of an undo. */
function withdraw(tx: TaskTransaction, steps: PendingStep[], why: string): void {
  const flying = inFlight(tx.task);
  for (const step of steps) {
    if (flying.has(step.name) || step.doubt || step.child || step.undoes || step.tool === BUILT_IN.undo) continue;
    tellReviewers(tx, step, why);
    closeRequestsOf(tx, step, why);
    note(step, { withdrawn: true });
    complete(tx, step, { outcome: 'failed', error: `It was withdrawn, since ${why}.` });
  }
}

export function withdrawUnwanted(tx: TaskTransaction): void {
  withdraw(
    tx,
    tx.head.pending.filter((step) => notesOf(step).unwanted),
    whyUnwanted(tx),
  );
}

/** A plan hears nothing until its batch has ended. So with the barrier, a rejection takes with it the effects that have not begun. */
export function withdrawBatch(tx: TaskTransaction, rejected: PendingStep): void {
  if (barrierOf(tx.head) !== 'own' || tx.task.news || tx.task.unwinding) return;
  const effects = tx.head.pending.filter((step) => step.key ?? notesOf(step).agent);
  withdraw(tx, effects, `step ${rejected.name} was rejected`);
}
