import {
  addSpend,
  describeUse,
  formatAmount,
  METERS,
  turnPeriod,
  type Meter,
  type Spend,
  type Tab,
  type Waiter,
} from '../../protocol/budget';
import type { HoldOf } from '../../protocol/checkpoint';
import { iso } from '../../protocol/time';
import type { BudgetRecord } from '../../store/records';
import type { Transaction } from '../transaction';
import { graceOf, isAbsent, turnsOf, type Fund } from './queue';

// The rules of one budget, whoever spends from it.

/** Limits, and the spend that counts against them since `from`. */
export interface Account extends Fund {
  scope: 'task' | 'fleet';
  name: string;
  tab: Tab;
  from: number;
  save(): void;
}
export type Overrun = Omit<HoldOf<'budget'>, 'since'>;

export function sharedAccount({ db, now }: Transaction, budget: BudgetRecord): Account {
  const { from, until } = turnPeriod(budget, now);
  const { name, limits, spent, since } = budget;
  const period = { from: Math.max(from, since), until: iso(until), period: budget.period };
  return { scope: 'fleet', name, limits, spent, tab: budget, ...period, save: () => db.budgets.put(budget) };
}

/** Whether the hold is about this account. */
export function isAbout(account: Account, hold: Overrun): boolean {
  return account.scope === hold.scope && account.name === hold.name;
}

export function overrunOf(
  { scope, name, limits, spent, until }: Account,
  limit: Meter,
  need: number,
): Overrun | undefined {
  const [max, used] = [limits[limit], spent[limit]];
  if (max === undefined || used + need <= max) return undefined;
  const use = { scope, name, limit, max, used };
  const reason = `${describeUse(use)}${need ? `, and the next call needs ${formatAmount(limit, need)}` : ''}.`;
  return { kind: 'budget', ...use, need, until, reason };
}

/** The first limit that `need` would take the spend past. */
export function firstOverrun(accounts: Account[], need: Partial<Spend>): Overrun | undefined {
  return accounts
    .flatMap((account) => METERS.map((meter) => overrunOf(account, meter, need[meter] ?? 0)))
    .find(Boolean);
}

const placeOf = ({ owner }: Transaction, { tab }: Account) => tab.waiters?.find(({ task }) => task === owner.id);

/** Warns once for each limit and period, however often refunds take the spend back under the threshold. */
function warn(tx: Transaction, { scope, name, limits, spent, tab, until }: Account, limit: Meter): void {
  const [max, used] = [limits[limit], spent[limit]];
  const about = `${until ?? ''}:${max}`;
  if (!max || used / max < (limits.warnAt ?? Infinity) || tab.warned?.[limit] === about) return;
  tab.warned = { ...tab.warned, [limit]: about };
  tx.notify(`warning:${scope}:${name}:${limit}`, { type: 'budget-warning', scope, name, limit, used, max });
}

/** Adds to the spend. A refund is a negative `cost`, with the time of the charge that it `undoes`. */
export function chargeAccount(tx: Transaction, account: Account, cost: Partial<Spend>, undoes?: number): void {
  // A charge from an earlier period is no longer in the spend, so there is nothing to give back.
  if (undoes !== undefined && undoes < account.from) return;
  addSpend(account.spent, cost);
  const own = placeOf(tx, account);
  if (own?.going && (cost[own.limit] ?? 0) > 0) own.need = 0;
  account.save();
  for (const meter of METERS) if ((cost[meter] ?? 0) > 0) warn(tx, account, meter);
}

/** Whether the owner's hold stays as it was sealed, though its period may have ended, because others come first. */
export function awaitsTurn(tx: Transaction, account: Account, hold: Overrun): boolean {
  const { limits, tab, until } = account;
  if (!hold.until || hold.limit === 'repeats' || limits[hold.limit] !== hold.max) return false;
  if (hold.until !== until && Date.parse(hold.until) > tx.now) return false;
  return (turnsOf(account, tab.waiters ?? [], tx.now, tx.owner.id).get(tx.owner.id) ?? tx.now) > tx.now;
}

/** Keeps room for the owner, whose hold is lifted. Its call is admitted by a later transaction. */
export function keepRoom(tx: Transaction, account: Account): void {
  const own = placeOf(tx, account);
  // `woken` keeps a worker of 0.1.0 from waking it.
  if (own && account.period !== undefined) Object.assign(own, { going: true, woken: true, turn: tx.now });
}

/** The account's waiters, with the owner in its old place, at the back, or gone. */
function requeue(tx: Transaction, account: Account, hold: Overrun | undefined, isRunning: boolean): Waiter[] {
  const [before, own] = [account.tab.waiters ?? [], placeOf(tx, account)];
  const stays = (waiter: Waiter) =>
    waiter.going ? waiter.need > 0 && !isAbsent(account, waiter, tx.now) : waiter !== own;
  if (!hold || hold.limit === 'repeats')
    return before.filter((waiter) => stays(waiter) && (waiter !== own || isRunning));
  const waiter = { task: tx.owner.id, limit: hold.limit, need: hold.need, paged: own?.paged };
  const hasHadTurn = !own || (own.going && own.need === 0);
  return hasHadTurn
    ? [...before.filter(stays), waiter]
    : before.flatMap((other) => (other === own ? waiter : stays(other) ? other : []));
}

/**
 * Keeps the account's list of those who wait for room, given the owner's own `hold` on it, and wakes those whose turn has
 * moved up. Gives when the owner is to look again, if that is not at the hold's `until`.
 */
export function updateWaiters(
  tx: Transaction,
  account: Account,
  hold: Overrun | undefined,
  isRunning: boolean,
): number | undefined {
  const { now, owner } = tx;
  const [before, own] = [account.tab.waiters ?? [], placeOf(tx, account)];
  if (before.length === 0 && !hold) return undefined;
  const waiters = requeue(tx, account, hold, isRunning);
  const turns = turnsOf(account, waiters, now, owner.id);
  const ends = account.until === undefined ? undefined : Date.parse(account.until);
  const asleep = waiters.filter(({ task, woken }) => task !== owner.id && !woken);

  // One whose turn is further off is woken when it comes near, so that a change at the front does not wake them all.
  const woken = asleep.filter(({ task, turn: expected = ends ?? Infinity }) => {
    const turn = turns.get(task) ?? Infinity;
    return turn < expected && turn <= (ends ?? now);
  });
  for (const waiter of ends === undefined ? [] : woken) waiter.turn = turns.get(waiter.task);
  if (own?.paged && !hold) {
    // Only one waiting task alerts the operator. If that task is no longer held, another must: the last stays longest.
    const successor = asleep.findLast((waiter) => turns.get(waiter.task) !== now && !isAbsent(account, waiter, now));
    if (successor && !woken.includes(successor)) woken.push(successor);
    delete own.paged;
  }
  for (const waiter of woken) waiter.woken = true;
  if (woken.length > 0) tx.emit({ type: 'budget-changed', waiters: woken.map(({ task }) => task) });
  if (!own && !hold && woken.length === 0 && waiters.length === before.length) return undefined;
  account.tab.waiters = waiters;
  account.save();

  const place = placeOf(tx, account);
  if (!hold?.until || !place) return undefined;
  const turn = (place.turn = turns.get(owner.id) ?? Date.parse(hold.until));
  // There is room, which is kept for those ahead. They may never take it.
  if (!overrunOf(account, place.limit, place.need)) return Math.min(turn, now + graceOf(account));
  return turn === Date.parse(hold.until) ? undefined : turn;
}

/** Whether this owner is the one to alert people. When many tasks reach the same limit, they get one alert. */
export function takeAlert(tx: Transaction, account: Account, hold: Overrun): boolean {
  const own = placeOf(tx, account);
  if (!own) return true;
  const limit = `:${hold.limit}:${hold.max}`;
  const overrun = `${hold.until ?? ''}${limit}`;
  // An alert from an earlier period stands for as long as its task is in the queue.
  const hasAlerted = (waiter: Waiter) =>
    waiter.paged === overrun || (waiter.paged?.endsWith(limit) && (waiter.turn ?? 0) > tx.now);
  if (account.tab.waiters?.some((waiter) => waiter !== own && hasAlerted(waiter))) return false;
  own.paged = overrun;
  account.save();
  return true;
}
