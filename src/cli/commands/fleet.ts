import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { InvalidArgumentError, Option, type Command } from 'commander';
import type { FleetClient, FleetReport, FleetStatus } from '../../client';
import { nameSome, safe } from '../../present/text';
import { HoldpointError, Refusal } from '../../protocol/errors';
import { EXIT } from '../exit';
import { duration, nonEmpty, repeated } from '../flags';
import { describeFleet, describeGate, listFleets, listMatches, progressOf, warningsOf } from '../fleet-text';
import { action, type Session } from '../session';

interface Common {
  reason?: string;
  wait: boolean;
  timeout?: number;
}
type PauseFlags = Common & { agent?: string; scope?: string; tag?: string[]; deadline?: number; dryRun?: boolean };
type ResumeFlags = Common & { rate?: number; report?: string };

function rate(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) >= 0.001) return Number(text);
  throw new InvalidArgumentError('Give a number of tasks a second above zero, such as 10 or 0.5.');
}

/** Shows the first status at once, and then at most one a second if it has changed, which suits a deploy's log too. */
function progress(session: Session): (status: FleetStatus) => void {
  let [last, shownAt] = ['', 0];
  return (status) => {
    const key = JSON.stringify([status.sealed, status.resumed, status.stragglers.slice(0, 5)]);
    const waiting = status.state === 'draining' || status.state === 'releasing';
    if (!waiting || Date.now() - shownAt < (key === last ? 10_000 : 1000)) return;
    [last, shownAt] = [key, Date.now()];
    session.note(progressOf(status));
  };
}

async function save(fleet: FleetClient, report: FleetReport, path: string | undefined): Promise<void> {
  if (path === undefined) return;
  const base = path.replace(/\.(md|json)$/, '');
  await mkdir(dirname(base), { recursive: true });
  await writeFile(`${base}.md`, fleet.markdown(report));
  await writeFile(`${base}.json`, `${JSON.stringify(report, null, 2)}\n`);
}

/** These checks fail only if a promise was broken, which a deploy script must not pass over. */
function failIfBroken(session: Session, { checks }: FleetReport): void {
  const failed = (['stepsAdmitted', 'effectsRepeated', 'stepsSkipped'] as const).filter((check) => !checks[check].ok);
  if (failed.length === 0) return;
  session.note(`These checks failed: ${failed.join(', ')}. The report names the tasks and steps.`);
  process.exitCode = EXIT.failed;
}

async function pause(session: Session, name: string, { tag: tags, dryRun, ...flags }: PauseFlags): Promise<void> {
  const { fleet } = await session.client();
  if (dryRun) {
    const matches = await fleet.preview(name, {
      agent: flags.agent,
      scope: flags.scope,
      tags,
      onDamaged: ({ problem }) => session.note(safe`Warning: ${problem}`),
    });
    return session.print(matches, () => listMatches(matches));
  }
  const status = await fleet.pause(name, { ...flags, tags, by: session.by, onProgress: progress(session) });
  if (session.json) for (const warning of warningsOf(status)) session.note(warning);
  const text = 'matches' in status ? describeGate(status) : describeFleet(status);
  session.print(status, `${text}\nTo go on: ${session.commandFor('fleet resume', name)}`);
}

async function resume(session: Session, name: string, { report: path, ...flags }: ResumeFlags): Promise<void> {
  const { fleet } = await session.client();
  const status = await fleet.resume(name, { ...flags, by: session.by, onProgress: progress(session) });
  if (!flags.wait) return session.print(status, () => describeFleet(status));
  const { saying } = require('../../client/answers') as typeof import('../../client/answers');
  const resumed = saying(`Fleet hold ${name} is released, and only its report failed.`, { tookEffect: 'yes' });
  const report = await fleet.report(name).catch(resumed);
  session.print({ ...status, report }, () => fleet.markdown(report).trimEnd());
  await save(fleet, report, path).catch(resumed);
  failIfBroken(session, report);

  const again = `\`${session.commandFor('fleet resume', name)}\``;
  const some = (tasks: { task: string }[]) => nameSome(tasks.map(({ task }) => task));
  const partly = (error: HoldpointError) => Object.assign(error, { tookEffect: 'yes' });
  const [refusal] = status.refused;
  if (refusal) {
    const problem = `These tasks are still paused, and the rest went on: ${some(status.refused)}`;
    throw partly(
      new Refusal(refusal.code as Refusal['code'], `${problem}. The report says why. Mend that, then run ${again}.`),
    );
  }
  if (status.stragglers.length > 0) {
    const problem = `The rest went on, but the workflows of these tasks were closed from outside: ${some(status.stragglers)}`;
    throw partly(new HoldpointError('task-closed', `${problem}. Run \`holdpoint restore ID\` for each.`));
  }
  const { held, resumed: gone, ended } = report.tasks;
  // Damage to a task that this hold never had is in the report, and must not fail every deploy.
  if (status.damaged && held > gone + ended) {
    const problem = `The rest went on, but these tasks cannot be read from the store: ${some(status.damaged)}`;
    throw partly(new HoldpointError('store-damaged', `${problem}. The report says why.`));
  }
}

export function register(program: Command): void {
  const fleet = program.command('fleet').description('pause and resume many tasks at once');
  fleet
    .command('pause <name>')
    .description('hold every matching task, later ones too; succeeds when all are sealed and nothing is in flight')
    .option('--agent <agent>', 'only tasks of this agent, and their children', nonEmpty)
    .option('--scope <scope>', 'only tasks of this scope', nonEmpty)
    .option('--tag <tag>', 'only tasks with this tag; repeat it to require several', repeated)
    .option('--reason <text>', 'why, for the report and the audit trail')
    .option('--deadline <duration>', 'abort steps that are still running after this long', duration)
    .option('--timeout <duration>', 'fail if the drain takes longer; the gate stays closed', duration)
    .option('--no-wait', 'return as soon as the gate is closed')
    .option('--dry-run', 'list the tasks that would be held, and change nothing')
    .action(action(pause));
  fleet
    .command('status [name]')
    .description('show a fleet hold and its stragglers, or list the holds in force')
    .action(
      action(async (session, name: string | undefined) => {
        const client = await session.client();
        if (name === undefined) {
          const holds = await client.fleet.list();
          return session.print(holds, () => listFleets(holds));
        }
        const status = await client.fleet.status(name);
        session.print(status, () => describeFleet(status));
      }),
    );
  fleet
    .command('resume <name>')
    .description('validate every checkpoint, let the tasks go on, and print the report')
    .option('--rate <number>', 'tasks a second, oldest first (default: all at once)', rate)
    .option('--reason <text>', 'why, for the report')
    .option('--report <path>', 'also write the report to <path>.md and <path>.json', nonEmpty)
    .option('--timeout <duration>', 'stop waiting after this long; the release goes on', duration)
    .addOption(new Option('--no-wait', 'return as soon as the release is stored').conflicts('report'))
    .action(action(resume));
  fleet
    .command('report <name>')
    .description('print the report on a fleet hold: who, why, how long, the slowest steps and the checks')
    .option('--out <path>', 'also write it to <path>.md and <path>.json', nonEmpty)
    .action(
      action(async (session, name: string, { out }: { out?: string }) => {
        const client = await session.client();
        const report = await client.fleet.report(name);
        session.print(report, () => client.fleet.markdown(report).trimEnd());
        await save(client.fleet, report, out);
        failIfBroken(session, report);
      }),
    );
}
