import type { Command } from 'commander';
import type { Budget } from '../../protocol/budget';
import type { Hold, Status } from '../../protocol/checkpoint';
import { HOLD_KINDS, STATUSES } from '../../protocol/status';
import type { Tenant } from '../../protocol/tenant';
import { safe } from '../../present/text';
import { duration, nonEmpty, repeated, someOf, wholeNumber } from '../flags';
import { readJson } from '../input';
import { action, type Session } from '../session';

interface StartFlags {
  id: string;
  input: string;
  tag?: string[];
  budget?: string;
  scope?: string;
  context?: string;
}

async function start(session: Session, agent: string, { id, tag: tags, scope, ...flags }: StartFlags): Promise<void> {
  const input = await readJson(flags.input, '--input');
  const budget = flags.budget === undefined ? undefined : ((await readJson(flags.budget, '--budget')) as Budget);
  const context =
    flags.context === undefined ? undefined : ((await readJson(flags.context, '--context')) as Tenant['context']);
  const client = await session.client();
  const { checked } = await client.start(agent, { id, input, by: session.by, tags, budget, scope, context });
  if (!checked) {
    const { taskQueue } = await session.link();
    session.note(
      safe`Warning: no worker on task queue ${taskQueue} has taken the task, so its agent and input are not checked yet. ` +
        `It waits for one: ${session.commandLine('worker', 'MODULE')}`,
    );
  }
  session.print(
    { task: id, agent, checked },
    safe`Task ${id} of agent ${agent} is started.` + `\nTo follow it: ${session.commandFor('status', id)}`,
  );
}

async function status(session: Session, id: string): Promise<void> {
  const { printStatus } = require('../status') as typeof import('../status');
  await printStatus(session, await (await session.client()).task(id).checkpoint());
}

async function checkpoint(session: Session, id: string): Promise<void> {
  const whole = await (await session.client()).task(id).checkpoint();
  if (whole.omitted?.length) {
    session.note("Warning: parts did not fit in a query. Set HOLDPOINT_STORE to the workers' store to get the whole.");
  } else if (!whole.seal) {
    session.note(`Warning: the task is ${whole.status}, so this checkpoint is not sealed and cannot be resumed from.`);
  }
  session.print(whole);
}

interface ListFlags {
  agent?: string;
  status?: Status[];
  hold?: Hold['kind'][];
  tag?: string[];
  scope?: string;
  limit?: number;
  after?: string;
}

export function register(program: Command): void {
  program
    .command('start <agent>')
    .description('start a task; safe to repeat')
    .requiredOption('--id <task>', 'names this one job for good', nonEmpty)
    .option('--input <json>', "the task's input: JSON, a file, or - for stdin", '{}')
    .option('--tag <tag>', 'a tag for lists, fleet holds and shared budgets; repeat it for more', repeated)
    .option('--scope <scope>', 'the customer that it works for', nonEmpty)
    .option('--context <json>', 'an object with what else its code must know of them')
    .option('--budget <json>', `limits in place of the agent's, such as '{"cents": 5000, "steps": 50}'`)
    .action(action(start));

  program
    .command('status <task>')
    .description('show a task, its holds, and the command that lifts each')
    .action(action(status));

  program
    .command('checkpoint <task>')
    .description("print a task's whole checkpoint, as JSON")
    .action(action(checkpoint));

  program
    .command('result <task>')
    .description('wait for a task to end, and print its result')
    .option('--timeout <duration>', 'stop waiting after this long', duration)
    .action(
      action(async (session, id: string, { timeout }: { timeout?: number }) => {
        const { awaitResult } = require('../result') as typeof import('../result');
        const result = await awaitResult(session, id, timeout);
        session.print(result, typeof result === 'string' ? result : undefined);
      }),
    );

  program
    .command('watch <task>')
    .description("print a task's events as they happen, until it ends; with --json, one on each line")
    .option('--after <cursor>', 'go on after the event that had this cursor', nonEmpty)
    .action(
      action((session, id: string, { after }: { after?: string }) =>
        (require('../watch') as typeof import('../watch')).watch(session, id, after),
      ),
    );

  program
    .command('list')
    .description('list tasks, newest first')
    .option('--agent <name>', 'only tasks of this agent', nonEmpty)
    .option('--status <statuses>', `any of ${STATUSES.join(', ')}`, someOf(STATUSES))
    .option('--hold <kinds>', `any of ${HOLD_KINDS.join(', ')}`, someOf(HOLD_KINDS))
    .option('--tag <tag>', 'only tasks with this tag; repeat it to require more', repeated)
    .option('--scope <scope>', 'only tasks of this scope', nonEmpty)
    .option('--limit <count>', 'at most this many', wholeNumber)
    .option('--after <task>', 'go on after this task, the last of the page before', nonEmpty)
    .action(
      action((session, { agent, status, hold, tag: tags, scope, limit, after }: ListFlags) =>
        (require('../list') as typeof import('../list')).list(session, {
          agent,
          status,
          hold,
          tags,
          scope,
          limit,
          after,
        }),
      ),
    );
}
