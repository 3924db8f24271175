import { shownInput } from '../../agent/effective';
import { costOf } from '../../present/call';
import type { Hold } from '../../protocol/checkpoint';
import { failedValidation, PROGRESS, showsProgress } from '../../protocol/notice';
import { hasEnded, holdId, stepOf } from '../../protocol/status';
import type { TaskRecord } from '../../store/records';
import { isAbout, takeAlert } from '../gate/accounts';
import { accountsOf } from '../gate/budgets';
import { abridge } from './excerpt';
import type { TaskTransaction } from './transaction';

/** What notices about a checkpoint that failed validation are filed under, as a hold's are under its id. */
const INVALID = 'invalid-checkpoint';

export function notifyOf(tx: TaskTransaction, type: 'held' | 'reminder' | 'escalated', hold: Hold): void {
  const step = tx.step(stepOf(hold));
  const { policy, escalated } = (hold.kind === 'approval' && step?.approval) || {};
  const approvers = escalated ? policy?.escalate?.to : policy?.approvers;
  tx.task.shown[holdId(hold)] = tx.now;
  tx.notify(holdId(hold), {
    type,
    hold,
    input: step && abridge(shownInput(step)),
    approvers,
    summary: step?.summary,
    micros: step && costOf(tx.task, step),
  });
}

/** Tells only the notifiers that show a request's progress that it has one more approval. */
export function notifyOfProgress(tx: TaskTransaction, hold: Hold): void {
  if (tx.execution.runtime.notifiers.some(showsProgress))
    tx.notify(holdId(hold), { type: 'reminder', hold, ...PROGRESS });
}

/** A signal has no reply, so whoever sent a resume may learn of its refusal in no other way. */
export function announceRefusal(tx: TaskTransaction, command: string, code: string, message: string): void {
  if (failedValidation(code)) tx.task.shown[INVALID] = tx.now;
  else if (command !== 'resume' || tx.head.status !== 'paused') return;
  tx.notify(failedValidation(code) ? INVALID : 'refused', { type: 'refused', code, message });
}

/** When each open request is next due a reminder. */
export function reminders({ head, shown }: TaskRecord): { hold: Hold; at: number }[] {
  if (hasEnded(head.status)) return [];
  const intervals = new Map(head.pending.map(({ approval }) => [approval?.request, approval?.policy.remindEvery]));
  return head.holds.flatMap((hold) => {
    const [last, every] = [shown[holdId(hold)], intervals.get(holdId(hold))];
    return last && every ? [{ hold, at: last + every }] : [];
  });
}

/** Tells people what this transaction showed and lifted, and reminds them of the requests that are due. */
export function announceChanges(tx: TaskTransaction): void {
  const { task } = tx;
  for (const event of tx.events) if (event.type === 'shown') notifyOf(tx, 'held', event.hold);
  for (const event of tx.events) {
    if (event.type !== 'lifted') continue;
    const id = holdId(event.hold);
    if (task.shown[id]) tx.notify(id, { type: 'lifted', hold: event.hold });
    Reflect.deleteProperty(task.shown, id);
  }
  const movedOn = tx.happened('resumed', 'repaired', 'lifted') || task.refusal?.code?.startsWith('checkpoint-');
  if (task.shown[INVALID] && (movedOn || hasEnded(tx.head.status))) {
    tx.notify(INVALID, { type: 'recovered' });
    Reflect.deleteProperty(task.shown, INVALID);
  }
  // A runaway is worth an alert at once, even if a long step keeps the task from sealing.
  for (const hold of tx.holds('budget').filter((hold) => !task.shown[holdId(hold)])) {
    const account = accountsOf(tx).find((account) => isAbout(account, hold));
    if (!account || takeAlert(tx, account, hold)) notifyOf(tx, 'held', hold);
  }
  for (const { hold, at } of reminders(task)) if (at <= tx.now) notifyOf(tx, 'reminder', hold);
}
