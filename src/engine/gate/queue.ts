import type { Limits, Meter, Spend, Waiter } from '../../protocol/budget';

// Those who wait on a shared budget go on in the order in which they came. Each sleeps until the period that has room for it.

/** A shared budget's `spent` starts again at `until`, and after each `period` from then. */
export interface Fund {
  limits: Limits;
  spent: Spend;
  until?: string;
  period?: number;
}

/** How long room is kept for a waiter whose turn has come. Its workflow may have been terminated, or have no worker. */
const GRACE = 30_000;

export const graceOf = ({ period = Infinity }: Fund) => Math.min(GRACE, period);

/** A waiter that has missed its turn takes up no room. It has its place again when it comes back. */
export function isAbsent(account: Fund, { turn = Infinity }: Waiter, now: number): boolean {
  return now >= turn + graceOf(account);
}

/**
 * When there will be room for each waiter that is held, if nobody else spends: `now`, or the start of a later period.
 * One that no period has room for has no turn, and is in nobody's way. `present` is the task that asks.
 */
export function turnsOf(account: Fund, waiters: Waiter[], now: number, present: string): Map<string, number> {
  const { limits, until, period } = account;
  const counted = waiters.filter((waiter) => waiter.task === present || !isAbsent(account, waiter, now));
  const used = { ...account.spent };
  for (const { going, limit, need } of counted) if (going) used[limit] += need;

  const turns = new Map<string, number>();
  const last: Partial<Record<Meter, { from: number; used: number }>> = {};
  for (const { task, limit, need } of counted.filter(({ going }) => !going)) {
    const max = limits[limit] ?? Infinity;
    if (used[limit] + need <= max) {
      // A task's own budget has no periods, and so no queue: all for whom there is room look again.
      if (period !== undefined) used[limit] += need;
      turns.set(task, now);
    } else if (until !== undefined && period !== undefined && need <= max) {
      const later = (last[limit] ??= { from: Date.parse(until), used: 0 });
      if (later.used + need > max) Object.assign(later, { from: later.from + period, used: 0 });
      later.used += need;
      turns.set(task, later.from);
    }
  }
  return turns;
}
