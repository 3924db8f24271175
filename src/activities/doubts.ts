import type { Actor } from '../protocol/audit';
import type { PendingStep } from '../protocol/checkpoint';
import type { Command } from '../protocol/commands';
import { shortId } from '../protocol/digest';
import { Refusal } from '../protocol/errors';
import { exact } from '../protocol/json';
import { iso } from '../protocol/time';
import type { EffectRecord } from '../store/records';
import { refund } from './budgets';
import { answerNo, answerYes, settlesAt } from './ledger';
import { complete, resetTries } from './outcomes';
import { closeRequest, type OpenRequest } from './requests';
import { requireAuthentication } from './reviewers';
import type { Turn } from './turn';

export async function readEntry(
  { db }: Turn,
  step: Pick<PendingStep, 'key' | 'businessKey'>,
): Promise<EffectRecord | undefined> {
  if (!step.key) return undefined;
  // A step's own key is covered by its task's lock.
  if (step.businessKey) await db.lock(`key:${step.key}`);
  return db.effects.get(step.key);
}

/** Saves the entry, and wakes the other tasks that wait on it. */
export function saveEntry(turn: Turn, entry: EffectRecord): void {
  for (const waiter of entry.waiters) if (waiter !== turn.host.task) turn.wake(waiter);
  if (entry.applied ? entry.applied.result !== undefined : entry.open.length === 0) entry.waiters = [];
  turn.db.effects.put(entry);
}

/** Marks the step as one whose fate the ledger will decide. */
export function awaitLedger(turn: Turn, step: PendingStep, entry: EffectRecord): void {
  step.doubt = true;
  if (!entry.businessKey || entry.waiters.includes(turn.host.task)) return;
  entry.waiters.push(turn.host.task);
  turn.db.effects.put(entry);
}

export function holdInDoubt(turn: Turn, step: PendingStep, entry: EffectRecord): void {
  const { key, claims: claim, applied, open } = entry;
  awaitLedger(turn, step, entry);
  turn.hold({
    kind: 'in-doubt',
    request: shortId('req', turn.id, 'in-doubt', step.name, claim),
    step: step.name,
    tool: step.tool,
    key,
    claim,
    claimedAt: iso(open[0]?.at ?? applied?.at ?? turn.now),
    settlesAt: iso(Math.max(settlesAt(entry), applied?.at ?? 0)),
    reason: applied
      ? `The effect was applied, but its result could not be stored. Resolve it as applied, with a result. ${applied.problem}`
      : `Nobody knows whether the effect was applied. ${step.error ?? `Task ${open[0]?.task} attempted it under the same key.`}`,
  });
}

/** Several tasks may attempt one business key, and only one of them has spent the money. */
export function paysFor({ host }: Turn, step: PendingStep, { applied }: EffectRecord): boolean {
  return step.claimed === true && (applied?.task ?? host.task) === host.task;
}

/** Completes the step with the result that the ledger has for its key. Returns false if it has none. */
export function completeFromLedger(turn: Turn, step: PendingStep, entry: EffectRecord, actor?: Actor): boolean {
  const { result, source } = entry.applied ?? {};
  if (result === undefined) return false;
  if (!paysFor(turn, step, entry)) refund(turn, step);
  complete(turn, step, { outcome: 'done', result }, { source: source === 'call' ? 'ledger' : source }, actor);
  return true;
}

/** Applies to the pending steps what the ledger has learnt since: from a late attempt, or from another task. */
export async function followLedger(turn: Turn): Promise<void> {
  for (const step of turn.head.pending) {
    if (!(step.doubt ?? step.claimed) || turn.task.flights.some((flight) => flight.step === step.name)) continue;
    const entry = await readEntry(turn, step);
    // A step that was cleared is still followed: if its key is applied after all, it must not be given up as failed.
    if (!entry || !(step.doubt ?? entry.applied)) continue;
    const cleared = !entry.applied && entry.open.length === 0;
    const known = cleared || completeFromLedger(turn, step, entry);
    if (cleared) {
      delete step.doubt;
      delete step.retryAt;
      delete step.failedLookups;
      refund(turn, step);
    } else if (!known) {
      // The key may have been cleared, which forgets its waiters, and claimed again before this task looked.
      awaitLedger(turn, step, entry);
    }
    for (const hold of turn.head.holds) {
      if (hold.task !== undefined || !('step' in hold) || hold.step !== step.name) continue;
      const moot = hold.kind === 'in-doubt' ? known || hold.claim !== entry.claims : known && !cleared;
      if (moot) closeRequest(turn, hold, { withdrawn: 'the ledger has since learnt more about the effect' });
    }
  }
}

export async function resolve(
  turn: Turn,
  { hold, step }: OpenRequest<'in-doubt'>,
  command: Command<'resolve'>,
  actor: Actor,
) {
  const { applied, reason, request } = command;
  const entry = await readEntry(turn, step);
  if (!entry)
    throw new Refusal('ledger-mismatch', `The ledger has no entry for key ${hold.key}. Restore it from a backup.`);
  // "It did not happen" runs the effect again, so it needs as much trust as the approval did.
  requireAuthentication(entry.authenticated, step, actor);
  if (entry.applied && (!applied || command.result === undefined)) {
    throw new Refusal(
      'invalid-command',
      `Step ${step.name} is known to have been applied. Resolve it as applied, with a result.`,
    );
  }
  if (applied) {
    answerYes(entry, { at: turn.now, source: 'person', claim: hold.claim, result: exact(command.result, 'result') });
  } else if (
    answerNo(entry, hold.claim, Math.min(turn.now, command.at ? Date.parse(command.at) : Infinity)) !== 'cleared'
  ) {
    const problem = `The attempt could still reach the provider until ${hold.settlesAt}`;
    throw new Refusal('too-early', `${problem}. Look at the provider again after that, and then resolve it.`);
  }
  saveEntry(turn, entry);
  turn.audit({ type: 'resolved', request, step: step.name, key: hold.key, applied, reason }, actor);
  const message = `Step ${step.name} was resolved as ${applied ? 'applied' : 'not applied'} by ${command.by}.`;
  closeRequest(turn, hold, { command, message }, actor);
  if (!completeFromLedger(turn, step, entry, actor)) resetTries(step);
  return message;
}
