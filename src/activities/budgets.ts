import { addSpend, METERS, noSpend, type Limits, type Spend } from '../protocol/budget';
import type { HoldOf, PendingStep } from '../protocol/checkpoint';
import { iso } from '../protocol/time';
import type { Turn } from './turn';

/** Limits, and the spend that counts against them since `from`. */
interface Account {
  scope: 'task' | 'fleet';
  name: string;
  limits: Limits;
  spent: Spend;
  from: number;
  until?: string;
  save(): void;
}
type Overrun = Omit<HoldOf<'budget'>, 'since'>;

/** A task spends from its own budget, its ancestors' and every shared one that covers it. */
function accountsOf({ db, now, task, around }: Turn): Account[] {
  const family = [task, ...around.ancestors].map((member): Account => {
    const { task: name, budget: limits } = member.head;
    return { scope: 'task', name, limits, spent: member.meter, from: 0, save: () => db.tasks.put(member) };
  });
  const shared = around.budgets.map((budget): Account => {
    const { name, limits, start, period } = budget;
    const window = Math.floor((now - start) / period);
    if (window > budget.window) Object.assign(budget, { window, spent: noSpend() });
    const from = start + budget.window * period;
    return {
      scope: 'fleet',
      name,
      limits,
      spent: budget.spent,
      from,
      until: iso(from + period),
      save: () => db.budgets.put(budget),
    };
  });
  return [...family, ...shared];
}

function overrunOf(
  { scope, name, limits, spent, until }: Account,
  limit: keyof Spend,
  need: number,
): Overrun | undefined {
  const [max, used] = [limits[limit], spent[limit]];
  if (max === undefined || used + need <= max) return undefined;
  const reason = `${scope === 'task' ? 'Task' : 'Shared budget'} ${name} has used ${used} of its limit of ${max} ${limit === 'time' ? 'ms' : limit}`;
  return {
    kind: 'budget',
    scope,
    name,
    limit,
    max,
    used,
    need,
    until,
    reason: `${reason}${need ? `, and needs ${need} more` : ''}.`,
  };
}

function loopOf({ head }: Turn, repeat = 0): Overrun | undefined {
  const max = head.budget.repeats;
  if (max === undefined || repeat < max) return undefined;
  const reason = `The same tool was asked for with the same input ${repeat} times running, which looks like a loop.`;
  return { kind: 'budget', scope: 'task', name: head.task, limit: 'repeats', max, used: repeat, need: 0, reason };
}

/** Whether one more call that costs `cost` fits every budget. If it does not, the task holds. */
export function affords(turn: Turn, cost: Partial<Spend>, step?: PendingStep): boolean {
  const need = { ...cost, steps: 1 };
  const overruns = accountsOf(turn).flatMap((account) =>
    METERS.map((meter) => overrunOf(account, meter, need[meter] ?? 0)),
  );
  const overrun = overruns.find(Boolean) ?? loopOf(turn, step?.repeat);
  if (overrun) turn.hold(overrun);
  return !overrun;
}

/** Adds to the spend. A refund is a negative `cost`, with the time of the charge that it undoes. */
export function charge(turn: Turn, cost: Partial<Spend>, chargedAt = turn.now): void {
  for (const account of accountsOf(turn)) {
    const { scope, name, limits, spent } = account;
    if (chargedAt < account.from) continue;
    const before = { ...spent };
    addSpend(spent, cost);
    account.save();
    for (const limit of METERS) {
      const max = limits[limit];
      if (max === undefined || limits.warnAt === undefined) continue;
      if (before[limit] >= max * limits.warnAt || spent[limit] < max * limits.warnAt) continue;
      turn.notify(`warning:${name}:${limit}`, { type: 'budget-warning', scope, name, limit, used: spent[limit], max });
    }
  }
}

/** Gives back what a step reserved: all of it, or the units in which `actual` now says what it really cost. */
export function refund(turn: Turn, step: PendingStep, actual?: Partial<Spend>): void {
  if (!step.reserved) return;
  const { cost, at } = step.reserved;
  const meters = METERS.filter((meter) => !actual || actual[meter] !== undefined);
  charge(turn, Object.fromEntries(meters.map((meter) => [meter, -(cost[meter] ?? 0)])), at);
  delete step.reserved;
}

/** Lifts each budget hold whose limit has been raised far enough, or whose period has ended. */
export function reviewBudgetHolds(turn: Turn): void {
  for (const hold of turn.holds('budget')) {
    const account = accountsOf(turn).find(({ scope, name }) => scope === hold.scope && name === hold.name);
    const overrun =
      hold.limit === 'repeats' ? loopOf(turn, hold.used) : account && overrunOf(account, hold.limit, hold.need);
    if (overrun?.max === hold.max && overrun.until === hold.until) continue;
    turn.lift(hold);
    if (overrun) turn.hold(overrun);
  }
}

export function tightestLimits(turn: Turn): Limits {
  const tightest = { ...turn.head.budget };
  for (const { limits } of accountsOf(turn)) {
    for (const meter of METERS) {
      const max = limits[meter];
      if (max !== undefined) tightest[meter] = Math.min(tightest[meter] ?? max, max);
    }
  }
  return tightest;
}
