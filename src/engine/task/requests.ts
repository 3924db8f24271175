import type { Actor } from '../../protocol/audit';
import type { Hold, HoldOf, PendingStep } from '../../protocol/checkpoint';
import type { Answer } from '../../protocol/commands';
import { digest } from '../../protocol/digest';
import { Refusal } from '../../protocol/errors';
import { holdId, isRequest, requestOf } from '../../protocol/status';
import { iso } from '../../protocol/time';
import { ignoreDamage } from '../../store/encoding';
import { shownHolds } from '../../store/tasks';
import { personOf } from '../approvals/reviewers';
import { publishHold } from '../events/publish';
import type { TaskTransaction } from './transaction';
import type { Outcome } from './verdicts';

export interface OpenRequest<Kind extends Hold['kind']> {
  hold: HoldOf<Kind>;
  step: PendingStep;
}

/** The same for an answer and its repeats, whatever their ids and wording. */
function answerOf(command: Answer): string {
  return digest({ ...command, by: personOf(command.by), id: undefined, at: undefined, reason: undefined });
}

/** A request is decided, with a `message` that says how, or `withdrawn` for a reason. `command` is the answer that did it. */
type Closing = { command?: Answer } & ({ message: string } | { withdrawn: string });

/** Keeps how a request ended, for whoever answers it later. */
export function recordClosing(tx: TaskTransaction, request: string, closing: Closing): void {
  const { command } = closing;
  const outcome: Outcome =
    'message' in closing
      ? { outcome: 'accepted', message: closing.message }
      : {
          outcome: 'refused',
          code: 'request-changed',
          message: `Request ${request} is no longer open: ${closing.withdrawn}.`,
        };
  const about = { id: request, request, command: command?.name ?? 'none', by: command?.by, at: iso(tx.now) };
  tx.db.verdicts.put({
    task: tx.execution.task,
    id: request,
    verdict: { ...about, ...outcome },
    answer: command && answerOf(command),
  });
}

export function closeRequest(tx: TaskTransaction, hold: Hold, closing: Closing, actor?: Actor): void {
  recordClosing(tx, holdId(hold), closing);
  tx.lift(hold, actor);
}

/** Opens to people the requests that are being sealed. An approval's deadline starts now. */
export function showRequests(tx: TaskTransaction): void {
  for (const hold of tx.head.holds) {
    if (hold.task !== undefined || !isRequest(hold)) continue;
    if (Object.hasOwn(tx.task.shown, holdId(hold))) continue;
    const approval = hold.kind === 'approval' ? tx.step(hold.step)?.approval : undefined;
    const deadline = approval?.escalated ? undefined : approval?.policy.deadline;
    if (hold.kind === 'approval' && deadline !== undefined) hold.expiresAt ??= iso(tx.now + deadline);
    tx.task.shown[holdId(hold)] = tx.now;
    tx.emit({ type: 'shown', hold });
    publishHold(tx, hold);
  }
}

export function findRequest(tx: TaskTransaction, request: string): Hold | undefined {
  return shownHolds(tx.task).find((hold) => requestOf(hold) === request);
}

/** Deals with an answer to a request that is not open: returns what to say if it is a repeat, and refuses any other. */
export async function answerClosed(tx: TaskTransaction, command: Answer): Promise<string> {
  const closed = /^req-\w+$/.test(command.request)
    ? await tx.db.verdicts.get(tx.execution.task, command.request).catch(ignoreDamage)
    : undefined;
  if (!closed) {
    const open = shownHolds(tx.task).flatMap((hold) => requestOf(hold) ?? []);
    const hint =
      open.length > 0 ? `Open: ${open.slice(0, 10).join(', ')}` : 'None is open, and an answer is not kept for later';
    throw new Refusal('unknown-request', `Task ${tx.execution.task} has no request ${command.request}. ${hint}.`);
  }
  const { message, outcome, at } = closed.verdict;
  if (closed.answer === answerOf(command)) return message;
  if (outcome === 'refused') throw new Refusal('request-changed', `${message} Look at the task again.`);
  throw new Refusal('already-decided', `Request ${command.request} was decided at ${at}. ${message}`);
}
