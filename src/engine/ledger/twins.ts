import type { Effect } from '../../agent/tool';
import type { Policy } from '../../protocol/checkpoint';
import { note, notesOf } from '../../protocol/notes';
import { ignoreDamage } from '../../store/encoding';
import { isApproved } from '../approvals/approvals';
import { personOf } from '../approvals/reviewers';
import type { PreparedStep } from '../task/tickets';
import type { TaskTransaction } from '../task/transaction';
import { readEntry } from './entries';

// A key that was used before its tasks had scopes may have been this tenant's, or another's. Only a person can tell.

/** Like `isApproved`, but a scoped business key also needs approval if the ledger has its unscoped twin. */
export async function isCleared(tx: TaskTransaction, prepared: PreparedStep<Effect>): Promise<boolean> {
  const { step, twin: key } = prepared;
  const twin = await readEntry(tx, { key, businessKey: true }).catch(
    (error: unknown) => ignoreDamage(error) ?? ('damaged' as const),
  );
  if (twin !== 'damaged' && !twin?.applied && !twin?.open.length) return isApproved(tx, prepared);

  const afresh = notesOf(step).twin !== key;
  note(step, { twin: key });
  // It says nothing of the other task, which a reviewer of this scope may not see.
  const because =
    `This may have been done already: a task with no scope has used the same business key (idempotency key ${key}). ` +
    'Approve only if that call was for another customer.';
  // Whoever the effect is for must not be the one to say so.
  const terms = ({ inline, approvers, ...policy }: Policy): Policy => {
    const others = approvers?.filter((name) => personOf(name) !== personOf(tx.head.by ?? '')) ?? [];
    return { ...policy, notStarter: true, ...(others.length >= policy.count && { approvers: others }) };
  };
  return isApproved(tx, prepared, { because, afresh, terms });
}
