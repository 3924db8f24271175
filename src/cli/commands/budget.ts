import { InvalidArgumentError, Option, type Command } from 'commander';
import type { SharedBudget, SharedBudgetOptions } from '../../client';
import type { Budget, Limits, Spend } from '../../protocol/budget';
import { HoldpointError, Refusal } from '../../protocol/errors';
import { count, indent, nameSome, safe, table } from '../../present/text';
import { UsageError } from '../exit';
import { duration, nonEmpty, repeated, wholeNumber } from '../flags';
import { damageLines } from '../fleet-text';
import { termsOf } from '../../protocol/selector';
import { action, type Session } from '../session';

const LIMIT_FLAGS = ['cents', 'micros', 'tokens', 'steps', 'time', 'repeats', 'warnAt'] as const;
const SHARED_FLAGS = ['period', 'start', 'agent', 'tag', 'scope', 'remove'] as const;

type LimitFlags = Partial<Record<(typeof LIMIT_FLAGS)[number], number | 'none'>>;
type Options = LimitFlags &
  Pick<SharedBudgetOptions, 'period' | 'start' | 'agent' | 'scope' | 'reason'> & {
    shared?: boolean;
    tag?: string[];
    remove?: boolean;
  };

function percent(text: string): number {
  const share = /^\d+(\.\d+)?%$/.test(text) ? parseFloat(text) / 100 : NaN;
  if (share > 0 && share <= 1) return share;
  throw new InvalidArgumentError('Give a share of the limit, such as 80%.');
}

const orNone = (parse: (text: string) => number) => (text: string) => (text === 'none' ? text : parse(text));

function limitsOf(options: LimitFlags): Budget | undefined {
  const given = LIMIT_FLAGS.filter((flag) => options[flag] !== undefined);
  const limits = given.map((flag) => [flag, options[flag] === 'none' ? null : options[flag]] as const);
  return given.length > 0 ? Object.fromEntries(limits) : undefined;
}

function usage(limits: Limits, spent: Spend): string {
  const { formatAmount, METERS, meterName } =
    require('../../protocol/budget') as typeof import('../../protocol/budget');
  const rows = METERS.map((meter) => {
    const max = limits[meter];
    return [meterName(meter), formatAmount(meter, spent[meter]), max === undefined ? 'none' : formatAmount(meter, max)];
  });
  const repeats = limits.repeats === undefined ? [] : [['repeats', '', limits.repeats]];
  return indent(table([['', 'USED', 'LIMIT'], ...rows, ...repeats]));
}

function describe({ name, selector, limits, spent, until, held }: SharedBudget): string {
  const covers = termsOf(selector).join(' and ');
  const holds = held.length > 0 ? ` It holds ${count(held.length, 'task')}.` : '';
  const heading = safe`Shared budget ${name} covers ${covers || 'every task'}. This period ends at ${until}.${holds}`;
  return `${heading}\n${usage(limits, spent)}`;
}

function warn(session: Session, { damaged, unwoken }: Pick<SharedBudget, 'damaged' | 'unwoken'>): void {
  for (const warning of damageLines(damaged)) session.note(warning);
  if (!unwoken) return;
  session.note(
    safe`Warning: the change is saved, but ${nameSome(unwoken.tasks) || 'the tasks that it holds'} could not be woken. ` +
      safe`They go on by themselves within 15 minutes of when they can. ${unwoken.problem}`,
  );
}

async function taskBudget(session: Session, id: string, options: Options): Promise<void> {
  const stray = SHARED_FLAGS.find((flag) => options[flag] !== undefined);
  if (stray) throw new UsageError(`--${stray} is for a shared budget. Add --shared.`);
  const task = (await session.client()).task(id);
  const limits = limitsOf(options);
  if (limits) {
    const verdict = await task.budget(limits, { by: session.by, reason: options.reason });
    return session.print({ task: id, ...verdict }, safe`${verdict.message}`);
  }
  const { budget, spend, holds } = await task.checkpoint();
  const overruns = holds.filter(({ kind }) => kind === 'budget');
  const lines = [safe`Task ${id}`, usage(budget, spend), ...overruns.map(({ reason }) => safe`Held: ${reason}`)];
  session.print({ task: id, limits: budget, spent: spend, holds: overruns }, lines.join('\n'));
}

async function sharedBudget(session: Session, name: string, options: Options): Promise<void> {
  const { budgets } = await session.client();
  const { period, start, agent, scope, tag: tags, reason, remove } = options;
  const changes = { limits: limitsOf(options), period, start, agent, scope, tags };
  const unknown = () =>
    new Refusal('unknown-budget', `There is no shared budget ${name}. Run \`holdpoint budget\` to list them.`);

  if (Object.values(changes).some((change) => change !== undefined)) {
    const budget = await budgets.set(name, { ...changes, by: session.by, reason });
    const awake = budget.held.length - (budget.unwoken?.tasks.length ?? 0);
    const woken = awake > 0 ? `\nWoke ${count(awake, 'task')}. Those that now fit go on.` : '';
    session.print(budget, describe({ ...budget, held: [] }) + woken);
    warn(session, budget);
  } else if (remove) {
    const { removeBudget } = require('../../client/budgets') as typeof import('../../client/budgets');
    const { removed, damaged, unwoken } = await removeBudget(await session.link(), name);
    if (!removed) throw unknown();
    session.print(
      { name, removed, damaged, unwoken },
      safe`Removed shared budget ${name}. The tasks that it held go on.`,
    );
    warn(session, { damaged, unwoken });
  } else {
    const problems = new Map<string, string>();
    const all = await budgets.list({ onDamaged: (damaged) => problems.set(damaged.name, damaged.problem) });
    const [budget, problem] = [all.find((budget) => budget.name === name), problems.get(name)];
    if (!budget) throw problem ? new HoldpointError('store-damaged', problem) : unknown();
    session.print(budget, describe(budget));
    warn(session, budget);
  }
}

async function listBudgets(session: Session, options: Options): Promise<void> {
  if (limitsOf(options) || SHARED_FLAGS.some((flag) => options[flag] !== undefined))
    throw new UsageError('Name a task, or with --shared a shared budget.');
  const damaged: { problem: string }[] = [];
  const budgets = await (await session.client()).budgets.list({ onDamaged: (budget) => damaged.push(budget) });
  const none = 'There is no shared budget. Set one with `holdpoint budget NAME --shared --cents N --period 1d`.';
  session.print(
    budgets,
    budgets.map(describe).join('\n\n') || (damaged.length > 0 ? 'No shared budget can be read.' : none),
  );
  for (const warning of damageLines([...damaged, ...(budgets[0]?.damaged ?? [])])) session.note(warning);
}

export function register(program: Command): void {
  const whole = orNone(wholeNumber);
  program
    .command('budget')
    .description("show or change a task's limits or a shared budget; with no name, list the shared budgets")
    .argument('[name]', "a task's id, or with --shared a shared budget's name", nonEmpty)
    .addOption(new Option('--cents <n>', 'money, in hundredths').argParser(whole).conflicts('micros'))
    .option('--micros <n>', 'money, in millionths', whole)
    .option('--tokens <n>', "a model's tokens", whole)
    .option('--steps <n>', 'attempts at steps, and planning calls', whole)
    .option('--time <duration>', 'time spent in steps and planning calls', orNone(duration))
    .option('--repeats <n>', 'hold when the same call is asked for this many times running', whole)
    .option('--warn-at <percent>', 'send a warning at this share of a limit, such as 80%', orNone(percent))
    .option('--reason <text>', 'why, for the record')
    .option('--shared', 'the name is that of a budget that many tasks share')
    .option('--period <duration>', 'shared: how often its spend goes back to zero', duration)
    .option('--start <time>', 'shared: a time at which a period begins, such as 2030-01-01T00:00:00Z')
    .option('--agent <name>', "shared: cover only this agent's tasks", nonEmpty)
    .option('--scope <scope>', 'shared: cover only tasks of this scope', nonEmpty)
    .option('--tag <tag>', 'shared: cover only tasks with this tag (repeatable)', repeated)
    .addOption(new Option('--remove', 'shared: remove it').conflicts([...LIMIT_FLAGS, ...SHARED_FLAGS.slice(0, -1)]))
    .addHelpText('after', '\nEach limit is a new total, not an increase. "none" removes it.')
    .action(
      action((session, name: string | undefined, options: Options) => {
        if (name === undefined) return listBudgets(session, options);
        return (options.shared ? sharedBudget : taskBudget)(session, name, options);
      }),
    );
}
