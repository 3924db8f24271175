import { mkdir, writeFile } from 'node:fs/promises';
import { parseArgs } from 'node:util';
import { appliesToPlain, BLOWS, diceOf, nameOf, type Blow } from './faults';
import { runChaos, type Report, type Script } from './run';
import { stretchTimes, type Subject } from './terms';

const USAGE = 'Usage: npm run chaos -- [--seed TEXT] [--short] [--only sqlite,postgres,plain,guarded] [--json]';
const EVIDENCE = '.holdpoint/chaos.json';
/** How many times each store meets each blow in the full run. */
const PASSES = 7;

function scriptsOf(seed: string, short: boolean): Script[] {
  const dice = diceOf(seed);
  const shuffled = (pass: string) => BLOWS.toSorted((a, b) => dice(pass, nameOf(a)) - dice(pass, nameOf(b)));
  const deck = (subject: Subject, passes: number) =>
    Array.from({ length: passes }, (_, pass) => shuffled(`${subject} ${pass}`)).flat();
  // The short run deals each blow once, to one store or the other.
  const hand = (side: number) => BLOWS.filter((_, index) => (index + side + (dice('side') < 0.5 ? 0 : 1)) % 2 === 0);
  const blows: Record<Exclude<Subject, 'guarded'>, Blow[]> = short
    ? {
        sqlite: hand(0),
        postgres: hand(1),
        plain: Array<Blow>(4).fill({ signal: 'SIGKILL', point: 'after the provider acted' }),
      }
    : { sqlite: deck('sqlite', PASSES), postgres: deck('postgres', PASSES), plain: deck('plain', 2) };
  blows.plain = blows.plain.filter(appliesToPlain);
  const subjects = ['sqlite', 'postgres', 'plain', 'guarded'] as const;
  return subjects.map((subject) => ({
    subject,
    seed,
    blows: blows[subject === 'guarded' ? 'plain' : subject],
    tasksPerRound: short ? 2 : 3,
  }));
}

/** 1 on a machine with a core to spare, and more the smaller the share of one that a busy loop gets. */
function crowding(): number {
  const [began, used] = [performance.now(), process.cpuUsage()];
  for (let spent = process.cpuUsage(used); spent.user + spent.system < 200_000;) spent = process.cpuUsage(used);
  return Math.min(Math.ceil((performance.now() - began) / 600), 6);
}

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

function problemsOf({ subject, duplicates, lost, unsquared, stuck, crashes, unreplayable }: Report): string[] {
  if (subject === 'plain') return duplicates.length > 0 ? [] : ['plain: no duplicate, so the run proves nothing'];
  return Object.entries({ duplicates, lost, unsquared, stuck, crashes, unreplayable })
    .filter(([, found]) => found.length > 0)
    .map(([kind, found]) => `${subject}: ${kind}: ${found.join(', ')}`);
}

function tableOf(reports: Report[]): string {
  const row = (name: string, cell: (report: Report) => string | number) =>
    name.padEnd(44) + reports.map((report) => String(cell(report)).padStart(12)).join('');
  const namesIn = (part: 'faults' | 'effects' | 'sources') =>
    [...new Set(reports.flatMap((report) => Object.keys(report[part])))].sort();
  return [
    row('', ({ subject }) => subject),
    row('tasks', ({ tasks }) => tasks),
    row('effects', ({ effects }) => sum(Object.values(effects))),
    row('refunds', ({ refunds }) => sum(Object.values(refunds))),
    row('faults (steps caught at the point)', ({ faults }) => sum(Object.values(faults).map(({ count }) => count))),
    ...namesIn('faults').map((name) =>
      row(`  ${name}`, ({ faults: { [name]: fault } }) =>
        fault?.steps ? `${fault.count} (${fault.steps})` : (fault?.count ?? '-'),
      ),
    ),
    ...namesIn('sources').map((name) => row(`results from: ${name}`, ({ sources }) => sources[name] ?? '-')),
    row('effects or refunds applied more than once', ({ duplicates }) => duplicates.length),
    row('lost steps', ({ lost }) => lost.length),
    row('refunds missing, or not due', ({ unsquared }) => unsquared.length),
    row('stuck tasks', ({ stuck }) => stuck.length),
    row('histories replayed', ({ replayed }) => replayed),
    row('  that failed to', ({ unreplayable }) => unreplayable.length),
  ].join('\n');
}

function readArguments() {
  const [string, boolean] = [{ type: 'string' }, { type: 'boolean' }] as const;
  try {
    const { values } = parseArgs({ options: { seed: string, only: string, short: boolean, json: boolean } });
    const { seed = '1', only, short = false, json } = values;
    const scripts = scriptsOf(seed, short).filter(({ subject }) => only?.split(',').includes(subject) ?? true);
    if (scripts.length === 0) throw new Error(`There is no subject ${only}.`);
    return { seed, scripts, json };
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`);
    process.exit(2);
  }
}

async function main(): Promise<void> {
  const { seed, scripts, json } = readArguments();
  const stretch = crowding();
  if (stretch > 1) console.error(`The machine is busy, so every timeout is ${stretch} times as long.`);
  stretchTimes(stretch);
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort(new Error('Interrupted.')));
  // Every run must have stopped its servers before a failure ends the process.
  const runs = scripts.map((script) => runChaos(script, console.error, stop.signal));
  await Promise.allSettled(runs.map((run) => run.catch((error: unknown) => stop.abort(error))));
  stop.signal.throwIfAborted();
  const reports = await Promise.all(runs);

  const problems = reports.flatMap(problemsOf);
  console.log(json ? JSON.stringify(reports) : `\nSeed ${seed}\n${tableOf(reports)}`);
  if (problems.length === 0) return;
  await mkdir('.holdpoint', { recursive: true });
  await writeFile(EVIDENCE, JSON.stringify(reports, null, 1));
  console.error(`\n${problems.join('\n')}\nThe records and audit trails of those tasks are in ${EVIDENCE}.`);
  process.exitCode = 1;
}

main().catch((error: unknown) => {
  console.error(error);
  process.exitCode = 1;
});
