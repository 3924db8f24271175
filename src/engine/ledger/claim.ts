import { JOURNAL } from '../../agent/function/journal';
import { changedPaths } from '../../agent/effective';
import type { Effect } from '../../agent/tool';
import { digest } from '../../protocol/digest';
import type { PendingStep } from '../../protocol/checkpoint';
import { roundingIn } from '../../protocol/numbers';
import { iso } from '../../protocol/time';
import { isDamage } from '../../store/encoding';
import type { EffectRecord } from '../../store/records';
import { affords, reserve } from '../gate/budgets';
import { journalFor } from '../task/journal';
import { giveUp, holdFailure } from '../task/outcomes';
import { runCode, toolContext, unstarted, type Run, type RunContext } from '../task/run-code';
import type { PreparedStep, Ticket, Work } from '../task/tickets';
import type { TaskTransaction } from '../task/transaction';
import { awaitLedger, completeFromLedger, holdIfUnstorable, holdInDoubt, undoneProblem } from './doubts';
import { newEntry, readEntry, saveEntry } from './entries';
import { admitLookup } from './lookup';
import { claim, courseOf } from './rules';
import { isCleared } from './twins';
import { notesOf } from '../../protocol/notes';
import { mayUndo, noteUndoable } from '../undo/claim';
import { claimUnseen, endIfFailed, inviteCaller } from '../guard/caller';

// Promise 1 (never twice), before the call: an effect runs only under a claim on its key, and the claim is committed first.
// `record.ts` has what follows the call, and `lost.ts` what happens when the worker is killed between the two.

async function claimKey(
  tx: TaskTransaction,
  prepared: PreparedStep<Effect>,
  entry: EffectRecord,
): Promise<Work | undefined> {
  const { step, code, cost } = prepared;
  const { name, tool } = step;
  const recovering = entry.open.length > 0;
  if (endIfFailed(tx, step, entry)) return undefined;
  if (!recovering && step.attempts >= code.retry.attempts)
    return void giveUp(tx, step, step.error ?? 'It is out of attempts.');
  if (!affords(tx, step.reserved ? {} : cost, step)) return undefined;
  // Sending an approved call again, because its outcome is unknown, needs no new approval.
  if (!(recovering && step.claimed)) {
    if (!(await (step.undoes ? mayUndo(tx, prepared, entry) : isCleared(tx, prepared)))) return undefined;
    if (step.approval) entry.approvedAsRun = true;
  }
  if (inviteCaller(tx)) return undefined;

  const { n } = claim(entry, { task: tx.owner.id, step: name }, code, tx.now);
  step.claimed = true;
  if (code.undo) noteUndoable(tx, step);
  if (step.approval?.policy.authenticated) entry.authenticated = true;
  reserve(tx, step, cost);
  saveEntry(tx, entry);
  tx.audit({ type: 'claimed', step: name, tool, key: entry.key, claim: n, fingerprint: entry.fingerprint });
  return { kind: 'effect', entry, ...prepared, journal: journalFor(tx, prepared) };
}

/** Holds a step that was attempted as approved, if the deployed schema would now make another call of it. */
function holdIfChanged(tx: TaskTransaction, { step, input }: PreparedStep<Effect>, entry: EffectRecord): boolean {
  const changed = step.claimed && step.approval && entry.approvedAsRun && changedPaths(step, input);
  if (!changed) return false;
  const problem = `Step ${step.name} has been attempted as it was approved, and the deployed schema of ${step.tool} would now change ${changed}`;
  holdFailure(tx, step, `${problem}. Deploy the schema as it was, and resume the task.`);
  return true;
}

/** The ledger's entry for the step's key, or a new one that is not yet saved. */
export async function entryFor(tx: TaskTransaction, step: PendingStep): Promise<EffectRecord> {
  const { key = '', name, tool, businessKey, input } = step;
  const about = { key, task: tx.owner.id, step: name, tool, businessKey };
  return (await readEntry(tx, step)) ?? newEntry({ ...about, fingerprint: digest(input) });
}

/** Does what the ledger allows for the step's key. */
export async function admitEffect(tx: TaskTransaction, prepared: PreparedStep<Effect>): Promise<Work | undefined> {
  const { step, code } = prepared;
  // Before the ledger is read: two ids that round alike would share a business key.
  const rounding = !step.claimed && roundingIn([step.input, prepared.input]);
  if (rounding) return void giveUp(tx, step, `Nothing ran: ${rounding}`);
  const fingerprint = digest(step.input);
  let entry;
  try {
    entry = await entryFor(tx, step);
  } catch (error) {
    if (!isDamage(error)) throw error;
    return void holdFailure(tx, step, `${error.message} Restore the ledger's row from a backup, and resume the task.`);
  }
  claimUnseen(tx, step, code, entry);
  if (entry.undone) return void giveUp(tx, step, undoneProblem(entry));
  // To send again a call that is no longer wanted might apply it, so a lookup is better.
  const unwanted = notesOf(step).unwanted ?? (tx.task.unwinding && !step.undoes);
  const mayRetry = step.attempts < code.retry.attempts && !(unwanted && code.recover?.lookup);
  const course = courseOf(entry, fingerprint, code, tx.now, mayRetry);
  switch (course.do) {
    case 'claim':
      return holdIfChanged(tx, prepared, entry) ? undefined : claimKey(tx, prepared, entry);
    case 'lookup':
      return holdIfChanged(tx, prepared, entry) ? undefined : admitLookup(tx, prepared, entry);
    case 'replay':
      if (!(await holdIfUnstorable(tx, step, entry))) completeFromLedger(tx, step, entry);
      return undefined;
    case 'wait':
      step.retryAt = iso(course.until);
      return void awaitLedger(tx, step, entry);
    case 'ask':
      return void holdInDoubt(tx, step, entry);
    case 'conflict': {
      const problem = `Its key was claimed by step ${entry.step} of task ${entry.task} with another input`;
      const remedy = 'Give this call another key only if both calls may take effect';
      return void giveUp(tx, step, `${problem}. A key names one call for good. ${remedy}.`);
    }
  }
}

export async function runEffect(
  { step, code, input, entry, journal }: Ticket<'effect'>,
  context: RunContext,
): Promise<Run> {
  const { execution, elapsed } = context;
  // Rule 1: a worker that stalled after its claim must not act on it. No await may come between this and `run`.
  const left = code.timeout - elapsed();
  if (left <= 0 || execution.abandon.aborted) return unstarted(left <= 0);
  // Only a pause's deadline aborts an effect. If Temporal merely stops waiting, its result is still worth having.
  return runCode(execution, { step: step.name, timeout: left, signal: execution.interrupt }, (hooks) =>
    code.run(input, {
      ...toolContext(step, context, hooks),
      idempotencyKey: entry.key,
      ...(journal && { [JOURNAL]: journal }),
    }),
  );
}
