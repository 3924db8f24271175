import { WorkflowNotFoundError } from '@temporalio/client';
import { z } from 'zod';
import {
  budgetSchema,
  changeLimits,
  DEFAULT_LIMITS,
  METERS,
  noSpend,
  turnPeriod,
  type Budget,
  type Limits,
  type Spend,
} from '../protocol/budget';
import { digest } from '../protocol/digest';
import { Refusal } from '../protocol/errors';
import { WAKE_SIGNAL } from '../protocol/names';
import { durationSchema, nameSchema, parse } from '../protocol/parse';
import type { Selector } from '../protocol/selector';
import { iso, type Duration } from '../protocol/time';
import type { BudgetRecord } from '../store/records';
import type { Db } from '../store/store';
import { LIVE } from '../store/tasks';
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
  /** With `tags`, the tasks that it covers, and their children. A new budget with neither covers all. */
  agent?: string | null;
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
  changed: { at: string; by?: string; reason?: string };
}

export interface BudgetClient {
  /** Creates or changes a shared budget, and wakes the tasks that it holds. It never forgets spend, and is safe to repeat. */
  set(name: string, options: SharedBudgetOptions): Promise<SharedBudget>;
  list(): Promise<SharedBudget[]>;
  /** Lets the tasks that it holds go on. Returns false if there was no such budget. */
  remove(name: string): Promise<boolean>;
}

const optionsSchema = z.strictObject({
  limits: budgetSchema.refine(({ repeats }) => repeats === undefined, 'repeats is a limit of one task').optional(),
  period: durationSchema.refine((millis) => millis >= 1000, 'expected at least one second').optional(),
  start: z
    .union([z.date(), z.iso.datetime({ offset: true }), z.iso.date()], 'expected a time such as "2030-01-01T00:00:00Z"')
    .transform((time) => new Date(time).getTime())
    .optional(),
  agent: nameSchema.nullish(),
  tags: z.array(nameSchema).max(50).optional(),
  by: nameSchema.optional(),
  reason: z.string().max(4000).optional(),
});

const invalid = (problem: string) => new Refusal('invalid-command', `${problem}. Nothing was changed.`);

function revise(name: string, old: BudgetRecord | undefined, given: z.output<typeof optionsSchema>, now: number) {
  const { period = old?.period, agent = old?.selector.agent, tags = old?.selector.tags, by, reason } = given;
  if (period === undefined)
    throw invalid(`There is no shared budget ${name}, and a new one needs a period, such as "1d"`);
  const limits = changeLimits(old?.limits ?? { warnAt: DEFAULT_LIMITS.warnAt }, given.limits);
  if (METERS.every((meter) => limits[meter] === undefined))
    throw invalid(`Shared budget ${name} would have no limit. Give it cents, tokens, steps or time, or remove it`);

  const selector = { ...(agent && { agent }), ...(tags?.length && { tags }) };
  const from = old ? turnPeriod(old, now).from : now;
  const anchor = given.start ?? from;
  return {
    spent: noSpend(),
    ...old,
    name,
    selector,
    limits,
    period,
    start: anchor + Math.floor((now - anchor) / period) * period,
    window: 0,
    since: old && digest(old.selector) === digest(selector) ? Math.max(old.since, from) : now,
    changed: { at: now, by, reason },
  } satisfies BudgetRecord;
}

/** The live tasks under each shared budget's hold. */
async function heldTasks(db: Db): Promise<(name: string) => string[]> {
  const tasks = (await db.tasks.scan({ status: LIVE })).flatMap(({ doc }) => doc?.head ?? []);
  return (name) =>
    tasks
      .filter(({ holds }) =>
        holds.some((hold) => hold.kind === 'budget' && hold.scope === 'fleet' && hold.name === name && !hold.task),
      )
      .map(({ task }) => task);
}

function describe(budget: BudgetRecord, held: string[], now: number): SharedBudget {
  const { from, until } = turnPeriod(budget, now);
  const { name, selector, limits, spent, period, changed } = budget;
  const times = { from: iso(from), until: iso(until), period };
  return { name, selector, limits, spent, ...times, held, changed: { ...changed, at: iso(changed.at) } };
}

export function budgetClient(link: Link): BudgetClient {
  /** Makes a change with the gate closed, so that no admit can miss it, and then has the held tasks look at it. */
  async function change<T>(name: string, work: (db: Db, old: BudgetRecord | undefined) => T) {
    parse(nameSchema, name, 'name', invalid);
    const store = await fleetStore(link);
    const locks = { gate: 'exclusive', name: `budget:${name}` } as const;
    const value = await store.write(locks, async (db) => work(db, await db.budgets.get(name)));
    const held = (await store.read(heldTasks))(name);
    for (let first = 0; first < held.length; first += WAKES_AT_ONCE)
      await Promise.all(held.slice(first, first + WAKES_AT_ONCE).map(wake));
    return { value, held };
  }

  const wake = (task: string) =>
    link
      .ask(({ workflow }) => workflow.getHandle(task).signal(WAKE_SIGNAL))
      .catch((error: unknown) => {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
      });

  return {
    async set(name, options) {
      const given = parse(optionsSchema, options, 'options', invalid);
      const { value: budget, held } = await change(name, (db, old) => {
        const budget = revise(name, old, given, db.now);
        db.budgets.put(budget);
        return budget;
      });
      return describe(budget, held, budget.changed.at);
    },
    async list() {
      return (await link.store()).read(async (db) => {
        const budgets = await db.budgets.find();
        if (budgets.length === 0) return [];
        const heldBy = await heldTasks(db);
        return budgets.map((budget) => describe(budget, heldBy(budget.name), db.now));
      });
    },
    async remove(name) {
      const { value } = await change(name, (db, old) => {
        db.budgets.delete({ name });
        return old !== undefined;
      });
      return value;
    },
  };
}
