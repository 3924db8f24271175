import type { Hold } from '../protocol/checkpoint';
import { hasEnded, holdId, needsPerson, stepOf } from '../protocol/status';
import { iso } from '../protocol/time';
import type { TaskRecord } from '../store/records';
import { abridge } from './excerpt';
import type { Turn } from './turn';

export function notifyOf(turn: Turn, type: 'held' | 'reminder' | 'escalated', hold: Hold): void {
  const step = turn.step(stepOf(hold));
  const { policy, escalated } = (hold.kind === 'approval' && step?.approval) || {};
  const approvers = escalated ? policy?.escalate?.to : policy?.approvers;
  turn.task.shown[holdId(hold)] = turn.now;
  turn.notify(holdId(hold), { type, hold, input: step && abridge(step.input), approvers });
}

/** Every task under a shared budget runs into it, and only the first should page. */
function isFirstOverrun(turn: Turn, hold: Hold): boolean {
  if (hold.kind !== 'budget' || hold.scope !== 'fleet') return true;
  const budget = turn.around.budgets.find(({ name }) => name === hold.name);
  const overrun = `${hold.until}:${hold.limit}:${hold.max}`;
  if (!budget || budget.paged === overrun) return false;
  budget.paged = overrun;
  turn.db.budgets.put(budget);
  return true;
}

function announce(turn: Turn, holds: Hold[]): void {
  for (const hold of holds) {
    if (hold.task !== undefined || !needsPerson(hold) || Object.hasOwn(turn.task.shown, holdId(hold))) continue;
    const deadline = hold.kind === 'approval' ? turn.step(hold.step)?.approval?.policy.deadline : undefined;
    if (hold.kind === 'approval' && deadline !== undefined) hold.expiresAt ??= iso(turn.now + deadline);
    turn.task.shown[holdId(hold)] = 0;
    if (isFirstOverrun(turn, hold)) notifyOf(turn, 'held', hold);
  }
}

/** Shows people the holds that are being sealed. A request's deadline starts now. */
export function announceHolds(turn: Turn): void {
  announce(turn, turn.head.holds);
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

/** Tells people of holds that were lifted in this turn, and reminds them of those that are due. */
export function announceChanges(turn: Turn): void {
  const { task } = turn;
  for (const entry of turn.entries) {
    if (entry.type !== 'lifted') continue;
    const id = holdId(entry.hold);
    if (task.shown[id]) turn.notify(id, { type: 'lifted', hold: entry.hold });
    Reflect.deleteProperty(task.shown, id);
  }
  // A runaway is worth a page at once, even if a long step keeps the task from sealing.
  announce(
    turn,
    turn.head.holds.filter((hold) => hold.kind === 'budget'),
  );
  for (const { hold, at } of reminders(task)) if (at <= turn.now) notifyOf(turn, 'reminder', hold);
}
