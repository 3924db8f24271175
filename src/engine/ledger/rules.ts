import type { Effect } from '../../agent/tool';
import type { Claim, EffectRecord } from '../../store/records';

// The rules by which one key is applied at most once. The numbers are those of the rules in docs/reference/effects.md.

export type Course =
  | { do: 'claim' | 'replay' | 'lookup' | 'ask' | 'conflict' }
  /** Another task's attempt is under way. */
  | { do: 'wait'; until: number };

/** What an attempt that finds `entry` may do. `mayRetry` is false once the step is out of attempts. */
export function courseOf(
  entry: EffectRecord,
  fingerprint: string,
  effect: Effect,
  now: number,
  mayRetry: boolean,
): Course {
  if (entry.fingerprint !== fingerprint) return { do: 'conflict' };
  if (entry.applied) return { do: entry.applied.result === undefined ? 'ask' : 'replay' };
  if (entry.open.length === 0) return { do: 'claim' };

  const live = entry.open.find(({ abandoned, deadline }) => !abandoned && deadline > now);
  if (live) return { do: 'wait', until: live.deadline };
  // Rules 5 and 6: the whole retry must fit in the window of every attempt that may have landed.
  const lands = now + effect.timeout + effect.settle;
  const declared = effect.recover?.retryWithin ?? 0;
  if (mayRetry && entry.open.every(({ at, window = 0 }) => lands <= at + Math.min(window, declared)))
    return { do: 'claim' };
  return { do: effect.recover?.lookup ? 'lookup' : 'ask' };
}

export function claim(entry: EffectRecord, by: { task: string; step: string }, effect: Effect, now: number): Claim {
  const deadline = now + effect.timeout;
  const made = {
    n: ++entry.claims,
    ...by,
    at: now,
    deadline,
    settles: deadline + effect.settle,
    window: effect.recover?.retryWithin,
  };
  entry.open.push(made);
  return made;
}

export function abandon(entry: EffectRecord, n: number): void {
  for (const open of entry.open) if (open.n === n) open.abandoned = true;
}

/** Notes that an aborted attempt is still running on `worker`. With no worker it has just ended, so its settling time starts again. */
export function noteRunning(entry: EffectRecord, n: number, worker: string | undefined, now: number): void {
  const open = entry.open.find((open) => open.n === n);
  if (!open) return;
  if (open.runningOn && !worker) open.settles = Math.max(open.settles, now + open.settles - open.deadline);
  open.runningOn = worker;
}

/** Rules 3 and 4: an attempt that applied nothing clears its own claim, and no other. */
export function release(entry: EffectRecord, n: number): void {
  entry.open = entry.open.filter((open) => open.n !== n);
}

/** The time from which no open claim can still land. */
export function settlesAt(entry: EffectRecord): number {
  return Math.max(0, ...entry.open.map(({ settles }) => settles));
}

/** Takes a "no" from someone who looked at the provider at time `asked`, when the latest claim was number `seen`. It clears the open claims if rules 2, 7 and 8 let it count. */
export function answerNo(
  entry: EffectRecord,
  seen: number,
  asked: number,
  liveWorkers: string[],
): 'cleared' | 'too-early' | 'still-running' | 'outdated' {
  if (entry.applied !== undefined || entry.claims !== seen) return 'outdated';
  if (asked < settlesAt(entry)) return 'too-early';
  if (entry.open.some(({ runningOn }) => runningOn && liveWorkers.includes(runningOn))) return 'still-running';
  entry.open = [];
  return 'cleared';
}

/** Rule 9: the first result settles the key. A later one is evidence, and overwrites nothing. */
export function answerYes(entry: EffectRecord, applied: NonNullable<EffectRecord['applied']>): void {
  const { at, claim: n, result, source } = applied;
  if (source === 'call') {
    const recorded =
      (entry.applied?.source === 'call' && entry.applied.claim === n) ||
      entry.evidence.some(({ claim }) => claim === n);
    if (recorded) return;
    const contradicts = !entry.open.some((open) => open.n === n);
    if (entry.applied ?? contradicts) entry.evidence.push({ at, claim: n, contradicts, result });
    release(entry, n);
  }
  if (!entry.applied) entry.applied = { task: entry.open.at(-1)?.task, step: entry.open.at(-1)?.step, ...applied };
  else if (entry.applied.result === undefined && result !== undefined)
    Object.assign(entry.applied, { result, request: applied.request, kept: undefined });
}
