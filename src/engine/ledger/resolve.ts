import type { Actor } from '../../protocol/audit';
import type { PendingStep } from '../../protocol/checkpoint';
import type { Command } from '../../protocol/commands';
import { digest } from '../../protocol/digest';
import { messageOf, Refusal } from '../../protocol/errors';
import { exact, type Json } from '../../protocol/json';
import { notesOf } from '../../protocol/notes';
import { iso } from '../../protocol/time';
import { missingResults } from '../../protocol/trail';
import type { EffectRecord } from '../../store/records';
import { completeFromLedger, doneFrom } from './doubts';
import { readEntry, saveEntry, clearIfSettled } from './entries';
import { ignoreDamage } from '../../store/encoding';
import { answerYes, settlesAt } from './rules';
import { complete } from '../task/outcomes';
import { resetTries } from '../task/retries';
import { closeRequest, recordClosing, type OpenRequest } from '../task/requests';
import { requireAuthentication } from '../approvals/reviewers';
import type { TaskTransaction } from '../task/transaction';

// A person's answer to a doubt.

async function requireEntry(
  tx: TaskTransaction,
  step: Pick<PendingStep, 'name' | 'key' | 'businessKey'>,
  actor: Actor,
) {
  const entry = await readEntry(tx, step).catch(ignoreDamage);
  if (!entry)
    throw new Refusal('ledger-mismatch', `The ledger has no entry for key ${step.key}. Restore it from a backup.`);
  // "It did not happen" runs the effect again, so it needs as much trust as the approval did.
  requireAuthentication(entry.authenticated, step, actor);
  return entry;
}

async function ruleOut(
  tx: TaskTransaction,
  entry: EffectRecord,
  claim: number,
  { at }: Command<'resolve'>,
): Promise<void> {
  const taken = await clearIfSettled(tx, entry, claim, Math.min(tx.now, at ? Date.parse(at) : Infinity));
  if (taken === 'cleared') return;
  throw new Refusal(
    'too-early',
    taken === 'still-running'
      ? 'The attempt has ignored its signal and is still running, so it could yet reach the provider. ' +
          'Wait for it to end, or restart its worker. Then look at the provider again, and resolve it.'
      : `The attempt could still reach the provider until ${iso(settlesAt(entry))}. ` +
          'Look at the provider again after that, and then resolve it.',
  );
}

/** A key has one supplied result, so that every step which was given it can be checked against the ledger. */
function supply({ applied }: EffectRecord, result: Json): void {
  if (!applied) return;
  if (applied.supplied === undefined) applied.supplied = result;
  if (digest(applied.supplied) === digest(result)) return;
  const given = messageOf(JSON.stringify(applied.supplied));
  throw new Refusal('already-decided', `Another task with this key was given the result ${given}. Give the same.`);
}

/** Settles a doubt, which holds the step either as itself or behind a failure that keeps it from recovering. */
export async function resolve(
  tx: TaskTransaction,
  { hold, step }: OpenRequest<'in-doubt' | 'failure'>,
  command: Command<'resolve'>,
  actor: Actor,
): Promise<string> {
  const { applied, by, reason, request } = command;
  const entry = await requireEntry(tx, step, actor);
  const claim = hold.kind === 'in-doubt' ? hold.claim : entry.claims;
  if (entry.applied && (!applied || command.result === undefined)) {
    const problem = `Step ${step.name} is known to have been applied`;
    throw new Refusal('invalid-command', `${problem}. Resolve it as applied, with a result.`);
  }
  if (applied && command.result === undefined && notesOf(step).order) {
    const problem = `Step ${step.name} has an undo, which is given its result`;
    throw new Refusal(
      'invalid-command',
      `${problem}. Resolve it with a result, which may be null if the undo needs none.`,
    );
  }
  const result = exact(command.result, 'result');
  // The hold is still open only because the ledger's own result cannot be stored with the step.
  const isReplacement = entry.applied?.result !== undefined;
  if (isReplacement) supply(entry, result);
  else if (applied) answerYes(entry, { at: tx.now, source: 'person', claim, request, result });
  else await ruleOut(tx, entry, claim, command);
  saveEntry(tx, entry);

  const retry = !applied && command.retry === false ? false : undefined;
  tx.audit({ type: 'resolved', request, step: step.name, key: entry.key, applied, reason, retry }, actor);
  const then = retry === false ? ', and is given up' : '';
  const message = `Step ${step.name} was resolved as ${applied ? 'applied' : 'not applied'} by ${by}${then}.`;
  closeRequest(tx, hold, { command, message }, actor);
  if (retry === false) {
    const error = `${step.error ?? 'It was not applied.'} (${by}: ${reason ?? 'not applied, and not to be tried again'})`;
    complete(tx, step, { outcome: 'failed', error }, {}, actor);
  } else if (isReplacement) {
    complete(
      tx,
      step,
      { ...doneFrom(tx, step, entry), outcome: 'done', result, suppliedBy: by },
      { source: 'person' },
      actor,
    );
  } else if (!completeFromLedger(tx, step, entry, actor)) {
    resetTries(step);
  }
  return message;
}

/** Gives its result to a step that was resolved as applied without one. Returns nothing if the command is no such thing. */
export async function supplyResult(
  tx: TaskTransaction,
  command: Command<'resolve'>,
  actor: Actor,
): Promise<string | undefined> {
  const { applied, by, reason, request } = command;
  if (!applied || command.result == null) return undefined;
  const { inventory, steps } = tx.log;
  const missing = missingResults(await tx.trail(), inventory.completed).filter((one) => one.request === request);
  const step = missing[0] && steps.get(missing[0].step);
  if (!step || tx.log.damaged) return undefined;

  const result = exact(command.result, 'result');
  const entry = await requireEntry(tx, step, actor);
  if (!entry.applied) return undefined;
  supply(entry, result);
  tx.db.effects.put(entry);
  const completed = inventory.completed.map((one) =>
    one.key === step.key && one.outcome === 'done' ? { ...one, result, suppliedBy: by } : one,
  );
  tx.change({ replace: { ...inventory, completed } });
  tx.audit({ type: 'resolved', request, step: step.name, key: entry.key, applied, reason, supplied: result }, actor);
  const message = `The result of step ${step.name} was supplied by ${by}.`;
  recordClosing(tx, request, { command, message });
  return tx.holds('failure').length > 0 ? `${message} Resume the task to go on.` : message;
}
