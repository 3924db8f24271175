import type { Actor } from '../../protocol/audit';
import { meterName } from '../../protocol/budget';
import type { Hold, HoldOf, Verdict } from '../../protocol/checkpoint';
import type { Refusal } from '../../protocol/errors';
import { failedValidation } from '../../protocol/notice';
import { shellWord } from '../../present/text';
import { announceRefusal } from './notices';
import type { TaskTransaction } from './transaction';

export type Outcome = Pick<Verdict, 'outcome' | 'message' | 'code' | 'to'>;

export const accepted = (message: string): Outcome => ({ outcome: 'accepted', message });
export const duplicate = (message: string): Outcome => ({
  outcome: 'duplicate',
  message: `Nothing changed. ${message}`,
});

function remedyForBudget({ scope, name, limit, until }: HoldOf<'budget'>): string {
  const command = `holdpoint budget ${scope === 'fleet' ? '--shared ' : ''}${shellWord(name)} --${limit === 'micros' ? 'cents' : limit} N`;
  return `raise the ${meterName(limit)} limit with \`${command}\`${until ? `, or wait for its turn in a period from ${until} on` : ''}`;
}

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
export function refused(
  tx: TaskTransaction,
  command: string,
  { code, message: cause }: Refusal,
  actor?: Actor,
): Outcome {
  const why = cause.replace(/^[A-Z](?=[a-z ])/, (first) => first.toLowerCase());
  const state =
    tx.head.status === 'paused' && failedValidation(code) ? 'The task is still paused.' : 'Nothing was changed.';
  const message = `${command.charAt(0).toUpperCase()}${command.slice(1)} refused (${code}): ${why} ${state}`;
  tx.audit({ type: 'refused', command, code, message }, actor);
  announceRefusal(tx, command, code, message);
  return { outcome: 'refused', code, message };
}
