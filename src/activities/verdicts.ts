import type { Actor } from '../protocol/audit';
import type { Hold, Verdict } from '../protocol/checkpoint';
import type { Refusal } from '../protocol/errors';
import { shellWord } from '../protocol/text';
import { remedyForBudget } from './budgets';
import { announceRefusal } from './notices';
import type { Turn } from './turn';

export type Outcome = Pick<Verdict, 'outcome' | 'message' | 'code' | 'to'>;

export const accepted = (message: string): Outcome => ({ outcome: 'accepted', message });
export const duplicate = (message: string): Outcome => ({
  outcome: 'duplicate',
  message: `Nothing changed. ${message}`,
});

export function remedyFor(hold: Hold): string {
  const where = hold.task ? ` in child task ${hold.task}` : '';
  switch (hold.kind) {
    case 'operator':
      return `task ${hold.task ?? hold.from} is held: resume that`;
    case 'fleet':
      return `fleet hold ${hold.name} covers it: run \`holdpoint fleet resume ${shellWord(hold.name)}\``;
    case 'budget':
      return remedyForBudget(hold);
    case 'approval':
      return `approve or reject request ${hold.request}${where}`;
    case 'in-doubt':
      return `resolve request ${hold.request}${where}`;
    case 'failure':
      return hold.task ? `resume child task ${hold.task}` : `resume the task, or reject request ${hold.request}`;
  }
}

/** Puts a refusal in the trail, and words it: what was refused, why, what to do, and what is now true. */
export function refused(turn: Turn, command: string, { code, message: cause }: Refusal, actor?: Actor): Outcome {
  const why = cause.replace(/^[A-Z](?=[a-z ])/, (letter) => letter.toLowerCase());
  const state = turn.head.status === 'paused' && !turn.verified ? 'The task is still paused.' : 'Nothing was changed.';
  const message = `${command.charAt(0).toUpperCase()}${command.slice(1)} refused (${code}): ${why} ${state}`;
  turn.audit({ type: 'refused', command, code, message }, actor);
  announceRefusal(turn, command, code, message);
  return { outcome: 'refused', code, message };
}
