import type { CommandName } from '../protocol/names';
import { amountInWords, limitName, type Limit } from './amounts';
import { say, type Phrase } from './phrase';

/** A command that Temporal has taken, and that no worker has judged. It may yet be refused. */
export interface QueuedCommand {
  command: Exclude<CommandName, 'message'>;
  at: string;
  by?: string;
  request?: string;
  applied?: boolean;
  edited?: boolean;
  /** What a `budget` command sets, in the units in which it is stored. `null` removes a limit. */
  limits?: Partial<Record<Limit, number | null>>;
}

const NOUNS = {
  approve: 'An approval',
  reject: 'A rejection',
  resolve: 'An answer',
  pause: 'A pause',
  resume: 'A resume',
  budget: 'A change of limits',
  cancel: 'A cancel',
  interrupt: 'An interrupt',
};

const LIMITS: Limit[] = ['micros', 'tokens', 'steps', 'time', 'repeats'];

function describeChanges(limits: QueuedCommand['limits'] = {}): Phrase {
  const changes = LIMITS.flatMap((limit) => {
    const to = limits[limit];
    return to === undefined ? [] : `${limitName(limit)} to ${to === null ? 'no limit' : amountInWords(limit, to)}`;
  });
  return changes.length > 0 ? [` (${changes.join(', ')})`] : [];
}

export function describeQueued({ command, at, by, applied, edited, limits }: QueuedCommand): Phrase {
  const answer = applied !== undefined && [applied ? ' that it happened' : ' that it did not happen'];
  const what = say`${[NOUNS[command]]}${edited && say` of an edited input`}${answer}${describeChanges(limits)}`;
  return say`${what}${by && say` by ${by}`} is queued, since ${{ time: at }}.`;
}

/** What an answer will lead to. That can be promised only when no other is known to be ahead of it. */
export function outlookOf(consequence: Phrase, ahead: QueuedCommand[], unread: boolean): Phrase {
  const refused = 'If it decides the request, yours is refused.';
  if (ahead.length > 0) return [`An earlier answer is queued, and is judged first. ${refused}`];
  return unread ? [`An earlier answer may be queued, and would be judged first. ${refused}`] : consequence;
}

export const QUEUE_UNREAD = 'The queue cannot be read, so commands may be waiting that are not shown here.';

export const QUEUE_ORDER =
  'Queued commands are judged in order, and cannot be taken back. Once one decides a request, later answers are refused. ' +
  'A pause that is sent before a worker is back stops anything new from running.';
