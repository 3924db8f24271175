import type { Effect } from '../../agent/tool';
import type { PendingStep } from '../../protocol/checkpoint';
import { isObject } from '../../protocol/json';
import { iso } from '../../protocol/time';
import type { EffectRecord } from '../../store/records';
import { returned, runCode, type Run, type RunContext } from '../task/run-code';
import type { Ending, PreparedStep, Report, Ticket, Work } from '../task/tickets';
import type { TaskTransaction } from '../task/transaction';
import { awaitLedger, completeFromLedger, holdInDoubt } from './doubts';
import { readEntry, saveEntry, clearIfSettled } from './entries';
import { answerYes, settlesAt } from './rules';

// Asking the provider whether an effect was applied.

const LOOKUP_ATTEMPTS = 3;
/** How long past its settling time an attempt may go on running before a person is told. */
const OVERRUN = 10 * 60_000;

function awaitAttempt(tx: TaskTransaction, step: PendingStep, entry: EffectRecord): void {
  const overrun = tx.now - settlesAt(entry);
  step.error = 'The attempt has ignored its signal, and is still running.';
  if (overrun >= OVERRUN) holdInDoubt(tx, step, entry);
  else step.retryAt = iso(tx.now + Math.max(overrun, 1000));
}

export function admitLookup(
  tx: TaskTransaction,
  prepared: PreparedStep<Effect>,
  entry: EffectRecord,
): Work | undefined {
  const { step } = prepared;
  if ((step.failedLookups ?? 0) >= LOOKUP_ATTEMPTS) return void holdInDoubt(tx, step, entry);
  awaitLedger(tx, step, entry);
  return { kind: 'lookup', entry, asked: tx.now, ...prepared };
}

/** Anything but a plain true or false is "cannot tell". */
function read(answer: unknown): Ending {
  if (isObject(answer) && answer.applied === true) return returned(answer.result);
  return { how: isObject(answer) && answer.applied === false ? 'not-found' : 'unclear' };
}

export function runLookup(
  { step: { name: step }, code, input, entry }: Ticket<'lookup'>,
  { execution, tenant }: RunContext,
): Promise<Run> {
  return runCode(execution, { step, timeout: code.timeout, signal: execution.abandon, read }, ({ signal }) =>
    code.recover?.lookup?.(input, { ...tenant, idempotencyKey: entry.key, signal, task: execution.task, step }),
  );
}

export async function recordLookup(
  tx: TaskTransaction,
  step: PendingStep,
  ticket: Ticket<'lookup'>,
  report: Report,
): Promise<void> {
  const { key, claims: seen } = ticket.entry;
  const failure = report.how === 'threw' ? report.failure : undefined;
  const entry = await readEntry(tx, step);
  if (!entry || (failure && report.interrupted)) return;
  const about = { type: 'lookup', step: step.name, key } as const;

  if (report.how === 'returned' || report.how === 'unusable') {
    tx.audit({ ...about, answer: 'applied' });
    const found =
      report.how === 'returned' ? { result: report.result } : { problem: report.problem, kept: report.kept };
    answerYes(entry, { at: tx.now, source: 'lookup', claim: seen, ...found });
    saveEntry(tx, entry);
    if (!completeFromLedger(tx, step, entry)) holdInDoubt(tx, step, entry);
  } else if (report.how === 'not-found') {
    tx.audit({ ...about, answer: 'not-applied' });
    const taken = await clearIfSettled(tx, entry, seen, ticket.asked);
    if (taken === 'cleared') saveEntry(tx, entry);
    if (taken === 'too-early') step.retryAt = iso(settlesAt(entry));
    if (taken === 'still-running') awaitAttempt(tx, step, entry);
  } else {
    tx.audit({ ...about, answer: 'unknown', thrown: failure?.thrown });
    if (entry.claims !== seen) return;
    step.failedLookups = (step.failedLookups ?? 0) + 1;
    step.error = failure ? `The lookup failed: ${failure.error}` : 'The lookup could not tell.';
    if (!failure || step.failedLookups >= LOOKUP_ATTEMPTS) holdInDoubt(tx, step, entry);
    else step.retryAt = iso(tx.now + ticket.code.retry.backoff * step.failedLookups);
  }
}
