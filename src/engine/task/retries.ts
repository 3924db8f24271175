import ms from 'ms';
import type { RetryRule } from '../../agent/options';
import type { PendingStep, Tries } from '../../protocol/checkpoint';
import { iso } from '../../protocol/time';
import { holdFailure } from './outcomes';
import type { Failure } from './tickets';
import type { TaskTransaction } from './transaction';

/** How long code may go on asking for a wait before a person hears of it. */
const PATIENCE = { usual: ms('1d'), polling: ms('30d') };
/** What the shortest wait counts as, so that those add up too. */
const LEAST_WAIT = 100;

/** A wait that was asked for uses up no attempt, so nothing else would ever end a run of them. */
function countWait(tx: TaskTransaction, step: PendingStep | undefined, failure: Failure, usual: number): void {
  const { task } = tx;
  const { retryAfter = 0, patience = usual, error } = failure;
  const others = task.waited?.filter((wait) => wait.step !== step?.name) ?? [];
  const waited = task.waited?.find((wait) => wait.step === step?.name)?.for ?? 0;
  if (waited < patience)
    task.waited = [...others, { step: step?.name, for: waited + Math.max(retryAfter, LEAST_WAIT) }];
  else {
    task.waited = others;
    const problem = `It has been told to wait for ${ms(waited, { long: true })} in all, with no success`;
    holdFailure(tx, step, `${problem}. Mend the cause, or resume to go on waiting. The last answer: ${error}`);
  }
}

/** Counts a failed attempt at a step, or with none the plan, and sets the time of the next. Returns false if there is to be none. */
export function scheduleRetry(
  tx: TaskTransaction,
  step: PendingStep | undefined,
  { retry: rule, polling }: { retry: RetryRule; polling?: boolean },
  failure: Failure,
): boolean {
  const { retry, retryAfter } = failure;
  const tries: Tries = step ?? (tx.head.planning ??= { attempts: 0 });
  if (retryAfter === undefined || !retry) tries.attempts++;
  if (!retry || tries.attempts >= rule.attempts) return false;
  if (retryAfter !== undefined) countWait(tx, step, failure, polling ? PATIENCE.polling : PATIENCE.usual);
  const backoff = Math.min(rule.backoff * 2 ** Math.min(tries.attempts - 1, 40), rule.maxBackoff);
  tries.retryAt = iso(tx.now + (retryAfter ?? backoff));
  return true;
}

/** A person has asked for another go. */
export function resetTries(tries: Tries & Pick<PendingStep, 'failedLookups'>): void {
  tries.attempts = 0;
  delete tries.retryAt;
  delete tries.failedLookups;
}
