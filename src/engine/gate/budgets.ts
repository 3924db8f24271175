import { beyond, METERS, type Limits, type Spend } from '../../protocol/budget';
import type { PendingStep } from '../../protocol/checkpoint';
import type { TaskTransaction } from '../task/transaction';
import {
  awaitsTurn,
  chargeAccount,
  firstOverrun,
  isAbout,
  keepRoom,
  overrunOf,
  sharedAccount,
  updateWaiters,
  type Account,
  type Overrun,
} from './accounts';

/** A task spends from its own budget, its ancestors' and every shared one that covers it. */
export function accountsOf(tx: TaskTransaction): Account[] {
  const { db, task, surroundings } = tx;
  const family = [task, ...surroundings.ancestors].map((member): Account => {
    const { task: name, budget: limits } = member.head;
    return { scope: 'task', name, limits, spent: member.meter, tab: member, from: 0, save: () => db.tasks.put(member) };
  });
  return [...family, ...surroundings.budgets.map((budget) => sharedAccount(tx, budget))];
}

function loopOf({ head }: TaskTransaction, repeat = 0): Overrun | undefined {
  const max = head.budget.repeats;
  if (max === undefined || repeat < max) return undefined;
  const reason = `The same tool was asked for with the same input ${repeat} times running, which looks like a loop.`;
  return { kind: 'budget', scope: 'task', name: head.task, limit: 'repeats', max, used: repeat, need: 0, reason };
}

/** Whether one more call that costs `cost` fits every budget. If it does not, the task holds. */
export function affords(tx: TaskTransaction, cost: Partial<Spend>, step?: PendingStep): boolean {
  // A runaway that has spent its budget is the task that most needs undoing.
  if (step?.undoes ?? tx.task.unwinding) return true;
  const overrun = firstOverrun(accountsOf(tx), { ...cost, steps: 1 }) ?? loopOf(tx, step?.repeat);
  if (overrun) tx.hold(overrun);
  return !overrun;
}

/** Adds to the spend. A refund is a negative `cost`, with the time of the charge that it undoes. */
export function charge(tx: TaskTransaction, cost: Partial<Spend>, undoes?: number): void {
  for (const account of accountsOf(tx)) chargeAccount(tx, account, cost, undoes);
  for (const { budget } of undoes === undefined ? tx.surroundings.damaged : [])
    if (budget !== undefined) (tx.task.uncounted ??= []).push({ budget, cost });
}

/** Charges what was spent while a shared budget could not be read, once it can be, and if it covers the task. */
export function chargeUncounted(tx: TaskTransaction): void {
  const { task, surroundings } = tx;
  if (!task.uncounted || surroundings.damaged.length > 0) return;
  for (const { budget: name, cost } of task.uncounted) {
    const budget = surroundings.budgets.find((budget) => budget.name === name);
    if (budget) chargeAccount(tx, sharedAccount(tx, budget), cost);
  }
  delete task.uncounted;
}

/** Counts an attempt against the budget, and reserves the step's declared `cost` unless it already has. */
export function reserve(tx: TaskTransaction, step: PendingStep, cost: Partial<Spend>): void {
  charge(tx, { ...(step.reserved ? {} : cost), steps: 1 });
  if (Object.keys(cost).length > 0) step.reserved ??= { cost, at: tx.now };
}

/** Gives back what a step reserved: all of it, or the units in which `actual` now says what it really cost. */
export function refund(tx: TaskTransaction, step: PendingStep, actual?: Partial<Spend>): void {
  if (!step.reserved) return;
  const { cost, at } = step.reserved;
  const meters = METERS.filter((meter) => !actual || actual[meter] !== undefined);
  charge(tx, Object.fromEntries(meters.map((meter) => [meter, -(cost[meter] ?? 0)])), at);
  delete step.reserved;
}

/** Gives back as much of a reservation as `reported` now accounts for. The rest waits for the outcome to be known. */
export function drawDown(tx: TaskTransaction, { reserved }: PendingStep, reported: Partial<Spend>): void {
  if (!reserved) return;
  const left = beyond(reserved.cost, reported);
  charge(
    tx,
    Object.fromEntries(METERS.map((meter) => [meter, (left[meter] ?? 0) - (reserved.cost[meter] ?? 0)])),
    reserved.at,
  );
  reserved.cost = left;
}

/** Lifts each budget hold for which there is room now: after a raise, a refund, or the end of a period. */
export function reviewBudgetHolds(tx: TaskTransaction): void {
  for (const hold of tx.holds('budget')) {
    const account = accountsOf(tx).find((account) => isAbout(account, hold));
    if (account && awaitsTurn(tx, account, hold)) continue;
    const overrun =
      hold.limit === 'repeats' ? loopOf(tx, hold.used) : account && overrunOf(account, hold.limit, hold.need);
    if (overrun?.max === hold.max && overrun.until === hold.until) continue;
    tx.lift(hold);
    if (overrun) tx.hold(overrun);
    else if (account) keepRoom(tx, account);
  }
}

/** Keeps the task's place among those who wait on each of its budgets, and notes when its turn is. */
export function updateQueues(tx: TaskTransaction): void {
  delete tx.task.turn;
  for (const account of accountsOf(tx)) {
    const hold = tx.holds('budget').find((hold) => isAbout(account, hold));
    const turn = updateWaiters(tx, account, hold, tx.head.status === 'running');
    if (turn !== undefined) tx.task.turn = Math.min(turn, tx.task.turn ?? turn);
  }
}

export function tightestLimits(tx: TaskTransaction): Limits {
  const tightest = { ...tx.head.budget };
  for (const { limits } of accountsOf(tx)) {
    for (const meter of METERS) {
      const max = limits[meter];
      if (max !== undefined) tightest[meter] = Math.min(tightest[meter] ?? max, max);
    }
  }
  return tightest;
}
