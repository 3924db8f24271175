import { hasEnded } from '../../protocol/status';
import type { TaskRecord } from '../../store/records';
import { adopt } from '../checkpoint/migrate';
import { expireApprovals } from '../approvals/approvals';
import { forgetAsked } from '../approvals/asked';
import { chargeUncounted, reviewBudgetHolds, updateQueues } from '../gate/budgets';
import { followChildren, followParents } from './children';
import { followLedger } from '../ledger/doubts';
import { followFleets } from '../gate/fleets';
import { announceChanges } from './notices';
import { seal, stateOf, unseal } from '../checkpoint/seal';
import type { TaskTransaction } from './transaction';
import { followBarrier } from '../gate/barrier';
import { followUndo } from '../undo/undo';
import { isResting } from './readiness';
import { followWaits } from './waits';
import { withdrawUnwanted } from './withdraw';
import { followCaller } from '../guard/caller';

/** A paused task changes only in a transaction that has validated its checkpoint, or to be cancelled. */
function isFrozen({ head, task, validated }: TaskTransaction): boolean {
  return hasEnded(head.status) || (head.status === 'paused' && !validated && task.ending !== 'cancelled');
}

/** Brings the task's holds and steps into line with the clock and with the rest of the store. Returns its children. */
export async function reconcile(tx: TaskTransaction): Promise<TaskRecord[]> {
  if (isFrozen(tx)) return [];
  await followFleets(tx);
  followParents(tx);
  chargeUncounted(tx);
  reviewBudgetHolds(tx);
  await followLedger(tx);
  expireApprovals(tx);
  withdrawUnwanted(tx);
  // Its own request may just have closed, which leaves it behind any other of its family's.
  followParents(tx);
  const children = await followChildren(tx);
  followWaits(tx);
  return children;
}

/** Works out the task's status from what it holds. Every transaction ends here, and nothing else leaves `paused`. */
export async function settle(tx: TaskTransaction): Promise<void> {
  if (isFrozen(tx)) return;
  const { task } = tx;
  const children = await reconcile(tx);
  await followUndo(tx);
  await followBarrier(tx);
  followCaller(tx);
  const paused = tx.head.status === 'paused';
  const busy =
    task.flights.length > 0 || children.some(({ head }) => task.ending !== undefined || head.status !== 'paused');

  if (!isResting(task)) {
    if (paused) await adopt(tx);
    unseal(tx, 'running');
    if (task.unwinding) unseal(tx, 'draining');
  } else if (busy) {
    unseal(tx, 'draining');
  } else if (!paused || task.ending || stateOf(task) !== tx.validated) {
    if (tx.maySeal) await seal(tx);
    else unseal(tx, 'draining');
  }
  updateQueues(tx);
  announceChanges(tx);
  forgetAsked(tx);
  delete task.refusal;
}
