import type { Actor } from '../protocol/audit';
import type { Hold, HoldOf, PendingStep } from '../protocol/checkpoint';
import type { Command } from '../protocol/commands';
import { digest } from '../protocol/digest';
import { Refusal } from '../protocol/errors';
import { holdId, requestOf } from '../protocol/status';
import { iso } from '../protocol/time';
import { shownHolds } from '../store/tasks';
import type { Turn } from './turn';

export type Answer = Command<'approve' | 'reject' | 'resolve'>;

export interface OpenRequest<Kind extends Hold['kind']> {
  hold: HoldOf<Kind>;
  step: PendingStep;
}

/** Names that differ only in case, width or invisible characters are one person's. */
export function personOf(name: string): string {
  return name
    .normalize('NFKC')
    .replace(/\p{Default_Ignorable_Code_Point}/gu, '')
    .trim()
    .toLowerCase();
}

function answerOf(command: Answer): string {
  return digest({ ...command, by: personOf(command.by), id: undefined, at: undefined, reason: undefined });
}

/** Lifts a request's hold, and keeps how it ended for whoever answers it later. */
export function closeRequest(
  turn: Turn,
  hold: Hold,
  ending: { command?: Answer; message: string } | { withdrawn: string; command?: Answer },
  actor?: Actor,
): void {
  const request = holdId(hold);
  const { command } = ending;
  const outcome =
    'withdrawn' in ending
      ? ({
          outcome: 'refused',
          code: 'request-changed',
          message: `Request ${request} is no longer open: ${ending.withdrawn}.`,
        } as const)
      : ({ outcome: 'accepted', message: ending.message } as const);
  const verdict = {
    id: request,
    command: command?.name ?? 'none',
    request,
    by: command?.by,
    at: iso(turn.now),
    ...outcome,
  };
  turn.db.verdicts.put({ task: turn.host.task, id: request, verdict, answer: command && answerOf(command) });
  turn.lift(hold, actor);
}

export function findRequest(turn: Turn, request: string): Hold | undefined {
  return shownHolds(turn.task).find((hold) => requestOf(hold) === request);
}

/** Deals with an answer to a request that is not open: returns what to say if it is a repeat, and refuses any other. */
export async function answerClosed(turn: Turn, command: Answer): Promise<string> {
  const closed = /^req-\w+$/.test(command.request)
    ? await turn.db.verdicts.get(turn.host.task, command.request)
    : undefined;
  if (!closed) {
    const open = shownHolds(turn.task).flatMap((hold) => requestOf(hold) ?? []);
    const hint =
      open.length > 0 ? `Open: ${open.slice(0, 10).join(', ')}` : 'None is open, and an answer is not kept for later';
    throw new Refusal('unknown-request', `Task ${turn.host.task} has made no request ${command.request}. ${hint}.`);
  }
  const { message, outcome, at } = closed.verdict;
  if (closed.answer === answerOf(command)) return message;
  if (outcome === 'refused') throw new Refusal('request-changed', `${message} Look at the task again.`);
  throw new Refusal('already-decided', `Request ${command.request} was decided at ${at}. ${message}`);
}
