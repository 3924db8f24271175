import type { Effect } from '../../agent/tool';
import type { Policy } from '../../protocol/checkpoint';
import { note, notesOf } from '../../protocol/notes';
import { ignoreDamage } from '../../store/encoding';
import { isApproved } from '../approvals/approvals';
import { twinWarning } from '../approvals/asked';
import type { PreparedStep } from '../task/tickets';
import type { TaskTransaction } from '../task/transaction';
import { readEntry } from './entries';

// A business key that was used with no scope may have been this tenant's, or another's. Only a person can tell.

/** Like `isApproved`, but a scoped business key also needs approval if the ledger has its unscoped twin. */
export async function isCleared(tx: TaskTransaction, prepared: PreparedStep<Effect>): Promise<boolean> {
  const { step, twin: key } = prepared;
  const twin = await readEntry(tx, { key, businessKey: true }).catch(
    (error: unknown) => ignoreDamage(error) ?? ('damaged' as const),
  );
  if (twin !== 'damaged' && !twin?.applied && !twin?.open.length) return isApproved(tx, prepared);

  const afresh = notesOf(step).twin !== key;
  note(step, { twin: key });
  // Whoever the effect is for must not be the only one to say so.
  const terms = ({ inline, ...policy }: Policy): Policy =>
    policy.count > 1 ? { ...policy, ...(inline && { inline }) } : { ...policy, notStarter: true };
  return isApproved(tx, prepared, { because: twinWarning(key), afresh, terms });
}
