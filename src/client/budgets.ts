import { WorkflowNotFoundError } from '@temporalio/client';
import pLimit from 'p-limit';
import { budgetChangeSchema, invalidBudget, reviseBudget } from '../engine/gate/shared-budgets';
import { isWokenByBudget } from '../engine/task/wakes';
import { turnPeriod, type Budget, type Limits, type Spend } from '../protocol/budget';
import { messageOf } from '../protocol/errors';
import { isObject } from '../protocol/json';
import { WAKE_SIGNAL } from '../protocol/names';
import { nameSchema, parse } from '../protocol/parse';
import type { Selector } from '../protocol/selector';
import { iso, type Duration } from '../protocol/time';
import type { BudgetRecord } from '../store/records';
import type { Db, Store } from '../store/store';
import { liveTasks } from '../store/task-pages';
import { checkLegible, type DamagedTask } from '../store/tasks';
import { refuseScopeBesideRelease } from '../store/workers';
import { unsure } from './answers';
import { warnOfDamage } from './damage';
import { fleetStore } from './fleet/store';
import type { Link } from './link';

const WAKES_AT_ONCE = 50;

/** What is left out stays as it is. A new budget needs a `period` and a limit. */
export interface SharedBudgetOptions {
  /** Each is a total for one period; `null` removes a limit. */
  limits?: Omit<Budget, 'repeats'>;
  period?: Duration;
  /** Any moment at which a period begins, such as a midnight. When the budget was first set, unless given. */
  start?: Date | string;
  /** With `tags` and `scope`, the tasks that it covers, and their children. A new budget with none covers all. */
  agent?: string | null;
  scope?: string | null;
  tags?: string[];
  by?: string;
  reason?: string;
}

export interface SharedBudget {
  name: string;
  selector: Selector;
  limits: Limits;
  /** In the current period, which runs `from` one time `until` another. */
  spent: Spend;
  from: string;
  until: string;
  /** In milliseconds. */
  period: number;
  /** The tasks that it held when this was read. */
  held: string[];
  /** Live tasks whose records cannot be read, if there are any. It may hold those too. */
  damaged?: DamagedTask[];
  /** From `set`: the change is saved, but these tasks could not be woken. They look by themselves within 15 minutes. */
  unwoken?: { tasks: string[]; problem: string };
  changed: { at: string; by?: string; reason?: string };
}

export interface BudgetClient {
  /**
   * Creates or changes a shared budget, and wakes the tasks that it holds. It never forgets spend, and is safe to repeat.
   * Once the change is saved it returns, whether or not the tasks could be woken. It replaces a budget that is damaged.
   */
  set(name: string, options: SharedBudgetOptions): Promise<SharedBudget>;
  /** A budget that cannot be read is left out, and `onDamaged` is told. Unless that is set, it is a process warning. */
  list(options?: { onDamaged?: (budget: { name: string; problem: string }) => void }): Promise<SharedBudget[]>;
  /** Lets the tasks that it holds go on. Returns false if there was no such budget. */
  remove(name: string): Promise<boolean>;
}

type Held = Pick<SharedBudget, 'held' | 'damaged' | 'unwoken'>;

/** The live tasks under the hold of each of these shared budgets. */
async function heldTasks(store: Store, names: string[]): Promise<(name: string) => Held> {
  const held = new Map<string, string[]>(names.map((name) => [name, []]));
  const damaged: DamagedTask[] = [];
  for await (const task of liveTasks(store, (task) => damaged.push(task)))
    for (const [name, tasks] of held) if (isWokenByBudget(name, task)) tasks.push(task.head.task);
  return (name) => ({ held: held.get(name) ?? [], ...(damaged.length > 0 && { damaged }) });
}

/** The budgets, each with no `budget` if it cannot be read. */
async function readBudgets(db: Db, name?: string) {
  return (await db.budgets.scan({ name })).map(({ key, doc, damage }) => {
    const sound = isObject(doc) && [doc.selector, doc.limits, doc.spent, doc.changed].every(isObject);
    const problem =
      `Shared budget ${key.name} is damaged.${damage ? ` ${damage.message}` : ''} ` +
      'Remove it, or set it anew with its period, its limits and what it covers';
    return { name: String(key.name), budget: sound ? doc : undefined, problem };
  });
}

function describe(budget: BudgetRecord, held: Held, now: number): SharedBudget {
  const { from, until } = turnPeriod(budget, now);
  const { name, selector, limits, spent, period, changed } = budget;
  const times = { from: iso(from), until: iso(until), period };
  return { name, selector, limits, spent, ...times, ...held, changed: { ...changed, at: iso(changed.at) } };
}

/** Has the held tasks look at a change that is saved. It cannot fail, since they would look by themselves in the end. */
async function wakeHeld(link: Link, name: string): Promise<Held> {
  const wake = (task: string) =>
    link
      .ask(({ workflow }) => workflow.getHandle(task).signal(WAKE_SIGNAL))
      .catch((error: unknown) => {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
      });
  let found: Held = { held: [] };
  try {
    found = (await heldTasks(await link.store(), [name]))(name);
  } catch (error) {
    return { ...found, unwoken: { tasks: [], problem: messageOf(error) } };
  }
  let unwoken: Held['unwoken'];
  const limit = pLimit(WAKES_AT_ONCE);
  const tryToWake = async (task: string) => {
    // When so many have failed the server is down, and each further one would wait as long.
    if (unwoken && unwoken.tasks.length >= WAKES_AT_ONCE) unwoken.tasks.push(task);
    else
      await wake(task).catch((error: unknown) =>
        (unwoken ??= { tasks: [], problem: messageOf(error) }).tasks.push(task),
      );
  };
  await Promise.all(found.held.map((task) => limit(tryToWake, task)));
  return { ...found, ...(unwoken && { unwoken }) };
}

/** Makes a change with the gate closed, so that no admit can miss it. */
async function change<T>(
  link: Link,
  name: string,
  work: (db: Db, old?: Awaited<ReturnType<typeof readBudgets>>[0]) => T | Promise<T>,
) {
  parse(nameSchema, name, 'name', invalidBudget);
  const store = await fleetStore(link);
  const value = await store
    .write({ gate: 'exclusive', name: `budget:${name}` }, async (db) => work(db, (await readBudgets(db, name))[0]))
    .catch(unsure(`The change to shared budget ${name}`));
  return { value, ...(await wakeHeld(link, name)) };
}

export async function removeBudget(link: Link, name: string): Promise<Held & { removed: boolean }> {
  const { value: removed, ...held } = await change(link, name, (db, old) => {
    db.budgets.delete({ name });
    return old !== undefined;
  });
  return { removed, ...held };
}

export function budgetClient(link: Link): BudgetClient {
  return {
    async set(name, options) {
      const given = parse(budgetChangeSchema, options, 'options', invalidBudget);
      const { value: budget, ...held } = await change(link, name, async (db, old) => {
        await refuseScopeBesideRelease(db, given);
        if (old && !old.budget && given.period === undefined) throw invalidBudget(old.problem);
        const budget = reviseBudget(name, old?.budget, given, db.now);
        db.budgets.put(budget);
        return budget;
      });
      return describe(budget, held, budget.changed.at);
    },
    async list({ onDamaged = warnOfDamage } = {}) {
      const store = await link.store();
      const { rows, now } = await store.read(async (db) => {
        const rows = await readBudgets(db);
        if (rows.some(({ budget }) => !budget)) await checkLegible(db);
        return { rows, now: db.now };
      });
      if (rows.length === 0) return [];
      const names = rows.map(({ name }) => name);
      const heldBy = await heldTasks(store, names);
      for (const { name, budget, problem } of rows) if (!budget) onDamaged({ name, problem: `${problem}.` });
      return rows.flatMap(({ name, budget }) => (budget ? describe(budget, heldBy(name), now) : []));
    },
    remove: async (name) => (await removeBudget(link, name)).removed,
  };
}
