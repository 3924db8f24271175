import { InvalidArgumentError, Option, type Command } from 'commander';
import { safe } from '../../present/text';
import type { RehearsalOptions } from '../../rehearsal';
import { EXIT, UsageError } from '../exit';
import { duration, nonEmpty, repeated, wholeNumber } from '../flags';
import { readJson } from '../input';
import { action, type Session } from '../session';

interface Flags extends Pick<
  RehearsalOptions,
  'agent' | 'runRealEffects' | 'sample' | 'seed' | 'timeout' | 'report' | 'ending' | 'id'
> {
  input?: string;
  script?: string;
  standIn?: [string, string][];
  ignore?: string[];
  tag?: string[];
  scope?: string;
  staging?: boolean;
}

function standIn(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, result] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (!name || !result) throw new InvalidArgumentError(`Give an effect and its result, such as 'purchase={"id":"1"}'.`);
  return [...earlier, [name, result]];
}

async function stagingOf(session: Session, wanted = false): Promise<RehearsalOptions['staging']> {
  if (!wanted && session.options.store === undefined) return undefined;
  if (!wanted) throw new UsageError('A rehearsal makes a store of its own. To use --store, add --staging.');
  const store = (await session.config()).store ?? process.env.HOLDPOINT_STORE;
  if (!store) throw new UsageError('--staging needs a store. Give --store, or set HOLDPOINT_STORE.');
  const { findConfig } = require('../../load') as typeof import('../../load');
  return { store, config: findConfig(session.options.config) };
}

async function run(session: Session, module: string, flags: Flags): Promise<void> {
  const { agent, runRealEffects, sample, seed, timeout } = flags;
  const input = flags.input === undefined ? {} : await readJson(flags.input, '--input');
  const results = [];
  for (const [name, text] of flags.standIn ?? []) results.push([name, await readJson(text, `--stand-in ${name}`)]);
  const staging = await stagingOf(session, flags.staging);

  const { formatReport, rehearse } = require('../../rehearsal') as typeof import('../../rehearsal');
  const { reportFiles } = require('../../rehearsal/report') as typeof import('../../rehearsal/report');
  const { loadScript } = require('../../rehearsal/script') as typeof import('../../rehearsal/script');
  const script = flags.script === undefined ? {} : await loadScript(flags.script);
  const path = flags.report ?? `.holdpoint/rehearsals/${new Date().toISOString().slice(0, 23).replace(/[:.]/g, '-')}`;
  const stop = new AbortController();
  void session.stopRequested().then((signal) => stop.abort(new Error(`The rehearsal was stopped by ${signal}.`)));

  session.note(safe`Rehearsing ${agent ?? module}.`);
  const report = await rehearse({
    ...script,
    ...{ module, agent, input, runRealEffects, sample, seed, timeout, staging },
    standIns: { ...script.standIns, ...(Object.fromEntries(results) as RehearsalOptions['standIns']) },
    ignore: [...(script.ignore ?? []), ...(flags.ignore ?? [])],
    ending: flags.ending ?? script.ending,
    id: flags.id ?? script.id,
    scope: flags.scope ?? script.scope,
    tags: [...(script.tags ?? []), ...(flags.tag ?? [])],
    report: path,
    signal: stop.signal,
    onProgress: ({ name, passed }, { run, runs }) =>
      session.note(safe`[${run}/${runs}] ${passed ? 'pass' : 'FAIL'}  ${name}`),
  });
  session.print(report, () => `\n${formatReport(report)}`);
  const { markdown, json } = reportFiles(path);
  session.note(safe`The report is in ${markdown} and ${json}.`);
  if (!report.passed) process.exitCode = EXIT.failed;
}

export function register(program: Command): void {
  program
    .command('rehearse <module>')
    .description('prove that an agent ends the same when it is paused, killed and handed bad checkpoints')
    .option('--agent <name>', 'the agent, if the module has several', nonEmpty)
    .option('--input <json>', "the task's input: JSON, a file, or - for stdin (default: {})")
    .option('--id <id>', "the task's id, as the agent's code is given it", nonEmpty)
    .option('--scope <scope>', "the task's scope")
    .option('--tag <tag>', 'a tag for the task (repeatable)', repeated)
    .addOption(
      new Option('--ending <how>', 'how the task rightly ends (default: completed)').choices([
        'completed',
        'failed',
        'waiting',
      ]),
    )
    .option('--script <module>', 'a module that gives stand-ins, a witness, verdicts and messages', nonEmpty)
    .option('--stand-in <effect=json>', 'a result to give in the place of an effect (repeatable)', standIn)
    .option('--run-real-effects [effects...]', 'run these effects for real, many times each, or all with no stand-in')
    .option('--ignore <path>', 'a value that rightly varies, such as result.id (repeatable)', repeated)
    .option('--sample <count>', 'try only this many of the pauses and kills', wholeNumber)
    .option('--seed <number>', 'choose the same sample again', wholeNumber)
    .option('--timeout <duration>', 'for each run (default: 10m)', duration)
    .option('--staging', 'use the configured Temporal server and store, and not temporary ones')
    .option('--report <path>', 'write <path>.md and <path>.json (default: in .holdpoint/rehearsals)', nonEmpty)
    .action(action(run));
}
