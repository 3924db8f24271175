import {
  addSpend,
  beyond,
  describeUse,
  formatAmount,
  METERS,
  meterName,
  turnPeriod,
  type Limits,
  type Meter,
  type Spend,
  type Tab,
} from '../protocol/budget';
import type { HoldOf, PendingStep } from '../protocol/checkpoint';
import { iso } from '../protocol/time';
import { shellWord } from '../protocol/text';
import type { Attempt } from './attempt';
import type { Turn } from './turn';
import type { JobContext } from './work';

const REVIEW = { soonest: 60_000, latest: 15 * 60_000 };

/** Limits, and the spend that counts against them since `from`. */
interface Account {
  scope: 'task' | 'fleet';
  name: string;
  limits: Limits;
  spent: Spend;
  tab: Tab;
  from: number;
  until?: string;
  save(): void;
}
type Overrun = Omit<HoldOf<'budget'>, 'since'>;

/** A task spends from its own budget, its ancestors' and every shared one that covers it. */
function accountsOf({ db, now, task, around }: Turn): Account[] {
  const family = [task, ...around.ancestors].map((member): Account => {
    const { task: name, budget: limits } = member.head;
    return { scope: 'task', name, limits, spent: member.meter, tab: member, from: 0, save: () => db.tasks.put(member) };
  });
  const shared = around.budgets.map((budget): Account => {
    const { from, until } = turnPeriod(budget, now);
    const { name, limits, spent, since } = budget;
    const counts = { from: Math.max(from, since), until: iso(until) };
    return { scope: 'fleet', name, limits, spent, tab: budget, ...counts, save: () => db.budgets.put(budget) };
  });
  return [...family, ...shared];
}

function isBehind(account: Account, hold: Overrun): boolean {
  return account.scope === hold.scope && account.name === hold.name;
}

function overrunOf({ scope, name, limits, spent, until }: Account, limit: Meter, need: number): Overrun | undefined {
  const [max, used] = [limits[limit], spent[limit]];
  if (max === undefined || used + need <= max) return undefined;
  const use = { scope, name, limit, max, used };
  const reason = `${describeUse(use)}${need ? `, and the next call needs ${formatAmount(limit, need)}` : ''}.`;
  return { kind: 'budget', ...use, need, until, reason };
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

/** Warns once for each limit and period, however often refunds take the spend back under the threshold. */
function warn(turn: Turn, { scope, name, limits, spent, tab, until }: Account, limit: Meter): void {
  const [max, used] = [limits[limit], spent[limit]];
  const about = `${until ?? ''}:${max}`;
  if (!max || used / max < (limits.warnAt ?? Infinity) || tab.warned?.[limit] === about) return;
  tab.warned = { ...tab.warned, [limit]: about };
  turn.notify(`warning:${scope}:${name}:${limit}`, { type: 'budget-warning', scope, name, limit, used, max });
}

/** Adds to the spend. A refund is a negative `cost`, with the time of the charge that it undoes. */
export function charge(turn: Turn, cost: Partial<Spend>, undoes?: number): void {
  for (const account of accountsOf(turn)) {
    // Only a refund is ever left out. A charge that waited for its lock while the period turned counts in the new one.
    if (undoes !== undefined && undoes < account.from) continue;
    addSpend(account.spent, cost);
    account.save();
    for (const meter of METERS) if ((cost[meter] ?? 0) > 0) warn(turn, account, meter);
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

/** Gives back as much of a reservation as `reported` now accounts for. The rest waits for the outcome to be known. */
export function drawDown(turn: Turn, { reserved }: PendingStep, reported: Partial<Spend>): void {
  if (!reserved) return;
  const left = beyond(reserved.cost, reported);
  charge(
    turn,
    Object.fromEntries(METERS.map((meter) => [meter, (left[meter] ?? 0) - (reserved.cost[meter] ?? 0)])),
    reserved.at,
  );
  reserved.cost = left;
}

/** For a tool or a plan that outlived its abort: charges what it went on to report, beyond what has been counted. */
export function chargeLate(
  { late, cost: early }: Attempt,
  { recordLate }: JobContext,
  declared: Partial<Spend> = {},
): void {
  void late?.then(({ cost }) => {
    const rest = beyond(cost, early, declared);
    if (Object.keys(rest).length > 0) recordLate((turn, unbilled) => Promise.resolve(charge(turn, unbilled(rest))));
  });
}

/** Lifts each budget hold for which there is room now: after a raise, a refund, or the end of a period. */
export function reviewBudgetHolds(turn: Turn): void {
  for (const hold of turn.holds('budget')) {
    const account = accountsOf(turn).find((account) => isBehind(account, hold));
    const overrun =
      hold.limit === 'repeats' ? loopOf(turn, hold.used) : account && overrunOf(account, hold.limit, hold.need);
    if (overrun?.max === hold.max && overrun.until === hold.until) continue;
    turn.lift(hold);
    if (overrun) turn.hold(overrun);
  }
}

/** Keeps each budget's list of the tasks that it holds, and wakes those for which this turn has made room. */
export function tendWaiters(turn: Turn): void {
  const { task } = turn.host;
  for (const account of accountsOf(turn)) {
    const before = account.tab.waiters ?? [];
    const own = before.find((waiter) => waiter.task === task);
    const waiters = before.filter((waiter) => waiter !== own);
    const hold = turn.holds('budget').find((hold) => isBehind(account, hold));
    // The page went with the task that sent it, so another that is still held must send the next.
    const heir = own?.paged && !hold ? waiters.find(({ woken }) => !woken) : undefined;
    const due = waiters.filter(
      (waiter) => waiter === heir || (!waiter.woken && !overrunOf(account, waiter.limit, waiter.need)),
    );
    for (const waiter of due) {
      waiter.woken = true;
      turn.wake(waiter.task);
    }
    if (hold && hold.limit !== 'repeats') waiters.push({ task, limit: hold.limit, need: hold.need, paged: own?.paged });
    if (!own && !hold && due.length === 0) continue;
    account.tab.waiters = waiters;
    account.save();
  }
}

/** Whether this task is the one to page about its hold. All the tasks under a budget run into it, and one page is enough. */
export function takePage(turn: Turn, hold: HoldOf<'budget'>): boolean {
  const account = accountsOf(turn).find((account) => isBehind(account, hold));
  const waiters = account?.tab.waiters ?? [];
  const own = waiters.find(({ task }) => task === turn.host.task);
  if (!account || !own) return true;
  const overrun = `${hold.until ?? ''}:${hold.limit}:${hold.max}`;
  if (waiters.some((waiter) => waiter !== own && waiter.paged === overrun)) return false;
  own.paged = overrun;
  account.save();
  return true;
}

/** When a task looks at a shared budget unasked: as its period ends, and now and then in case a raise died before waking it. */
export function nextReview({ since, until }: HoldOf<'budget'>, now: number): string | undefined {
  if (until === undefined) return undefined;
  const wait = Math.min(Math.max(now - Date.parse(since), REVIEW.soonest), REVIEW.latest);
  return iso(Math.min(Date.parse(until), now + wait));
}

export function remedyForBudget({ scope, name, limit, until }: HoldOf<'budget'>): string {
  const command = `holdpoint budget ${scope === 'fleet' ? '--shared ' : ''}${shellWord(name)} --${limit === 'micros' ? 'cents' : limit} N`;
  return `raise the ${meterName(limit)} limit with \`${command}\`${until ? `, or wait until ${until}` : ''}`;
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
