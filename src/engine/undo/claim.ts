import type { Effect } from '../../agent/tool';
import type { PendingStep } from '../../protocol/checkpoint';
import { note, notesOf } from '../../protocol/notes';
import type { EffectRecord } from '../../store/records';
import { isApproved } from '../approvals/approvals';
import { readEntry } from '../ledger/entries';
import type { PreparedStep } from '../task/tickets';
import type { TaskTransaction } from '../task/transaction';

// What undo adds to the claim of a key.

/** Numbers an effect that has an undo. Its task and their ancestors then know, without their code, that they have one. */
export function noteUndoable({ db, task, surroundings }: TaskTransaction, step: PendingStep): void {
  if (notesOf(step).order !== undefined) return;
  for (const member of [task, ...surroundings.ancestors]) {
    member.undoable = (member.undoable ?? 0) + 1;
    note(step, { order: member.undoable });
    db.tasks.put(member);
  }
}

/** Whether an undo may claim its key, which is `entry`'s. If it may not, the step holds. */
export async function mayUndo(
  tx: TaskTransaction,
  prepared: PreparedStep<Effect>,
  entry: EffectRecord,
): Promise<boolean> {
  const { step } = prepared;
  // Under the key's lock, so that no other task is given the result between this check and the claim.
  const original = await readEntry(tx, { key: step.undoes?.key, businessKey: true });
  const other = original?.reusedBy;
  const because = `Task ${other} was given the result of step ${step.undoes?.step}, under the same business key, and may rely on it.`;
  if (!isApproved(tx, prepared, other === undefined ? undefined : { because })) return false;
  entry.isUndo = true;
  if (original?.businessKey) tx.db.effects.put(Object.assign(original, { undoClaimed: true, undone: true }));
  return true;
}
