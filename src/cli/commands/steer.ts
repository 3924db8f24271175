import { Option, type Command } from 'commander';
import type { CommandOptions, TaskHandle } from '../../client';
import type { Standing } from '../../protocol/calls';
import type { Verdict } from '../../protocol/checkpoint';
import { VERDICT_QUERY } from '../../protocol/names';
import { line, safe } from '../../present/text';
import { UsageError } from '../exit';
import { duration, nonEmpty } from '../flags';
import { readCheckpoint, readJson } from '../input';
import { action, type Session } from '../session';

interface Flags {
  timeout?: number;
  commandId?: string;
  reason?: string;
}
type StopFlags = Flags & { wait: boolean; deadline?: number };
type AnswerFlags = Flags & { request: string };
type Send = (task: TaskHandle, common: CommandOptions & { by: string }) => Promise<Verdict>;

const CHECKPOINT = 'a saved checkpoint or its seal, to be checked too: a file, JSON, or - for stdin';
const optionalJson = (argument: string | undefined, flag: string) =>
  argument === undefined ? undefined : readJson(argument, flag);
const optionalCheckpoint = (argument?: string) => (argument === undefined ? undefined : readCheckpoint(argument));

async function verdictOf(session: Session, id: string, { timeout, commandId }: Flags, send: Send): Promise<Verdict> {
  const client = await session.client();
  return send(client.task(id), { by: session.by, timeout, id: commandId });
}

async function steer(session: Session, id: string, flags: Flags, send: Send): Promise<void> {
  const verdict = await verdictOf(session, id, flags, send);
  session.print({ task: id, ...verdict }, line(verdict.message));
}

/** Says where the task came to rest, which for a pause during its last step may be its end. */
async function stop(session: Session, id: string, flags: StopFlags, send: Send): Promise<void> {
  const { TaskWorkflow } = require('../../client/workflow') as typeof import('../../client/workflow');
  const verdict = await verdictOf(session, id, flags, send);
  const workflow = new TaskWorkflow(await session.link(), id);
  // The command has succeeded, whatever becomes of this question.
  const standing = await workflow.query<Standing>(VERDICT_QUERY, []).catch(() => undefined);
  const { status, known } = standing ?? {};
  const seal = status === 'running' || status === 'draining' ? undefined : known?.seal;
  const lines = [
    ...(seal && verdict.outcome === 'accepted' ? [] : [line(verdict.message)]),
    ...(seal ? [safe`Task ${id} is ${status}, and checkpoint ${seal.sequence} is sealed.`] : []),
    ...(status === 'paused' ? [`To go on: ${session.commandFor('resume', id)}`] : []),
  ];
  session.print({ task: id, ...verdict, status, seal }, lines.join('\n'));
}

const taskCommand = (program: Command, usage: string, description: string) =>
  program
    .command(usage)
    .description(description)
    .option('--timeout <duration>', 'stop waiting after this long; the command stays queued', duration)
    .option('--command-id <id>', 'a command sent again with the same id is applied once', nonEmpty);

export function register(program: Command): void {
  const command = (usage: string, description: string) => taskCommand(program, usage, description);
  const stopCommand = (usage: string, description: string) =>
    command(usage, description)
      .option('--reason <text>', 'why, for the audit trail')
      .option('--no-wait', 'return at the verdict, while steps may still be running');

  stopCommand('pause <task>', 'let running steps finish, seal a checkpoint, and hold the task')
    .option('--deadline <duration>', 'abort the steps that are still running after this long', duration)
    .action(
      action((session, id: string, flags: StopFlags) => {
        const { reason, deadline, wait } = flags;
        return stop(session, id, flags, (task, common) => task.pause({ ...common, reason, deadline, wait }));
      }),
    );

  command('resume <task>', 'validate the checkpoint, and lift a pause or retry a failure')
    .option('--checkpoint <file>', CHECKPOINT)
    .action(
      action(async (session, id: string, flags: Flags & { checkpoint?: string }) => {
        const checkpoint = await optionalCheckpoint(flags.checkpoint);
        await steer(session, id, flags, (task, common) => task.resume({ ...common, checkpoint }));
      }),
    );

  command('message <task> [text]', 'queue a message for the agent to read')
    .option('--body <json>', 'a message that is not plain text: JSON, a file, or - for stdin')
    .action(
      action(async (session, id: string, text: string | undefined, flags: Flags & { body?: string }) => {
        if ((text === undefined) === (flags.body === undefined))
          throw new UsageError('Give the message either as text or with --body.');
        const body = text ?? (await optionalJson(flags.body, '--body'));
        await steer(session, id, flags, (task, common) => task.message(body, common));
      }),
    );

  command('interrupt <task>', "end the agent's turn, and have it wait for a message").action(
    action((session, id: string, flags: Flags) => steer(session, id, flags, (task, common) => task.interrupt(common))),
  );

  stopCommand('cancel <task>', 'let running effects finish, undo those that have an undo, and end the task')
    .option('--no-undo', 'keep what was done')
    .action(
      action((session, id: string, flags: StopFlags & { undo: boolean }) => {
        const { reason, wait } = flags;
        return stop(session, id, flags, (task, common) =>
          task.cancel({ ...common, reason, wait, undo: flags.undo ? undefined : false }),
        );
      }),
    );

  program
    .command('restore <task>')
    .description('take up a task whose workflow was terminated or lost; it comes back paused')
    .option('--checkpoint <file>', CHECKPOINT)
    .option('--timeout <duration>', 'stop waiting after this long; the restore stays queued', duration)
    .action(
      action(async (session, id: string, { timeout, ...flags }: Flags & { checkpoint?: string }) => {
        const checkpoint = await optionalCheckpoint(flags.checkpoint);
        const client = await session.client();
        const task = await client.restore(id, { by: session.by, timeout, checkpoint });
        const { printStatus } = require('../status') as typeof import('../status');
        await printStatus(session, await task.settled({ timeout }));
      }),
    );
}

export function registerAnswers(program: Command): void {
  const answerCommand = (usage: string, description: string) =>
    taskCommand(program, usage, description)
      .requiredOption('--request <id>', 'the request, as `holdpoint status` shows it', nonEmpty)
      .option('--reason <text>', 'why, for the audit trail');

  answerCommand('approve <task>', 'approve one call of an effect')
    .option('--input <json>', 'the whole edited input, if the effect allows the edit: JSON, a file, or - for stdin')
    .action(
      action(async (session, id: string, flags: AnswerFlags & { input?: string }) => {
        const { request, reason } = flags;
        const input = await optionalJson(flags.input, '--input');
        await steer(session, id, flags, (task, common) => task.approve(request, { ...common, reason, input }));
      }),
    );

  answerCommand('reject <task>', 'reject a call, or give up a failed step; the plan sees the reason').action(
    action((session, id: string, flags: AnswerFlags) =>
      steer(session, id, flags, (task, common) => task.reject(flags.request, { ...common, reason: flags.reason })),
    ),
  );

  answerCommand('resolve <task>', 'say whether an effect that is in doubt happened')
    .option('--applied', 'it happened, and is not run again')
    .option('--result <json>', "with --applied, the step's result: JSON, a file, or - for stdin (default: null)")
    .addOption(new Option('--not-applied', 'it did not happen, and is run again').conflicts(['applied', 'result']))
    .addOption(
      new Option('--no-retry', 'with --not-applied, do not run it again: the plan gets a failed step').conflicts(
        'applied',
      ),
    )
    .action(
      action(
        async (
          session,
          id: string,
          flags: AnswerFlags & { applied?: true; notApplied?: true; retry: boolean; result?: string },
        ) => {
          const { request, reason, applied = false, notApplied } = flags;
          if (!applied && !notApplied) throw new UsageError('Say what happened, with --applied or --not-applied.');
          const result = await optionalJson(flags.result, '--result');
          await steer(session, id, flags, (task, common) =>
            task.resolve(request, { ...common, reason, applied, result, retry: flags.retry ? undefined : false }),
          );
        },
      ),
    );
}
