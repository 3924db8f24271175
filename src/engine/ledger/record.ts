import { beyond, type Spend } from '../../protocol/budget';
import type { PendingStep } from '../../protocol/checkpoint';
import type { EffectRecord } from '../../store/records';
import { charge, drawDown, refund } from '../gate/budgets';
import { complete, giveUp, noteFailure } from '../task/outcomes';
import { scheduleRetry } from '../task/retries';
import { failureOf, type Report, type Ticket } from '../task/tickets';
import type { TaskTransaction } from '../task/transaction';
import { awaitLedger, completeWith, doneFrom, holdInDoubt, paysFor } from './doubts';
import { enterOutcome, type KnownOutcome } from './entries';

// Promise 1 (never twice), after the call: what an attempt at an effect reports goes into the ledger before anything else hears of it.

function outcomeOf(report: Report): KnownOutcome {
  if (report.how === 'returned') return { applied: true, result: report.result };
  if (report.how === 'unusable') return { applied: true, problem: report.problem, kept: report.kept };
  if (report.how === 'unstarted' || failureOf(report).notApplied) return { applied: false };
  return { applied: 'unknown', stillRunning: report.stillRunning };
}

function lateSuccess({ evidence }: EffectRecord, n: number) {
  return evidence.find(({ claim }) => claim === n);
}

/** What claim `n` reported. If the provider only replayed a purchase that another attempt has reported, its money is left out. */
function ownCost(entry: EffectRecord, n: number, cost: Partial<Spend>): Partial<Spend> {
  const { micros, ...rest } = cost;
  const replayed = entry.applied?.source === 'call' && lateSuccess(entry, n)?.contradicts === false;
  return replayed && micros ? rest : cost;
}

/** Records the report of an attempt that its step still waits for. */
export async function recordEffect(
  tx: TaskTransaction,
  step: PendingStep,
  ticket: Ticket<'effect'>,
  report: Report,
): Promise<void> {
  const { code } = ticket;
  const entry = await enterOutcome(tx, ticket.entry, outcomeOf(report));
  const cost = ownCost(entry, ticket.entry.claims, report.cost);
  if (entry.applied) refund(tx, step, paysFor(tx, step, entry) ? cost : undefined);
  else drawDown(tx, step, cost);
  charge(tx, cost);
  const done = doneFrom(tx, step, entry);
  if (done) return completeWith(tx, entry, step, done, { cost: { ...ticket.cost, ...cost } });
  if (entry.applied) return holdInDoubt(tx, step, entry);

  const failure = failureOf(report);
  noteFailure(tx, step, report, failure, failure.notApplied ? 'failed' : 'unknown');
  if (entry.open.length > 0 && !code.recover) return holdInDoubt(tx, step, entry);
  const again = report.interrupted || scheduleRetry(tx, step, code, failure);
  if (entry.open.length > 0) {
    // Out of attempts, a lookup may still answer. If nothing can, the next admit asks a person.
    if (!again) step.attempts = Math.max(step.attempts, code.retry.attempts);
    return awaitLedger(tx, step, entry);
  }
  delete step.doubt;
  refund(tx, step);
  // A team's own workflow hears of an error that applied nothing, as it did before its activity was guarded.
  if (!again && tx.task.caller) complete(tx, step, { outcome: 'failed', error: failure.error });
  else if (!again) giveUp(tx, step, failure.error);
}

/**
 * Rule 9: records the report of an attempt that its step has stopped waiting for. The step follows the ledger when it next looks.
 * Returns what is left to charge for it, beyond what was `billed` before.
 */
export async function recordLateEffect(
  tx: TaskTransaction,
  ticket: Ticket<'effect'>,
  report: Report,
  billed: Partial<Spend> = {},
): Promise<Partial<Spend>> {
  const { name } = ticket.step;
  const { key, claims: n } = ticket.entry;
  const outcome = outcomeOf(report);
  const entry = await enterOutcome(tx, ticket.entry, outcome);
  // A sealed checkpoint must not change.
  const step = tx.head.status === 'running' || tx.head.status === 'draining' ? tx.step(name) : undefined;
  if (step && (entry.applied ?? entry.open.length > 0)) step.doubt = true;

  const contradicts = (outcome.applied === true && lateSuccess(entry, n)?.contradicts) || undefined;
  if (outcome.applied !== 'unknown')
    tx.audit({ type: 'evidence', step: name, key, claim: n, applied: outcome.applied, contradicts });
  if (contradicts)
    tx.execution.warn(`Claim ${n} on key ${key} succeeded after it was ruled out. Check the provider for a duplicate.`);

  const cost = ownCost(entry, n, report.cost);
  // A "no" gives the reservation back, whether it was right or wrong.
  const reserved = contradicts || outcome.applied === false ? {} : ticket.cost;
  return beyond(contradicts ? { ...ticket.cost, ...cost } : cost, billed, reserved);
}
