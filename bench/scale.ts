// Runs the commands and the review page's routes on a large store, each under a 256 MB heap, and checks what they give.
// Usage: npx tsx bench/scale.ts [--postgres] [--ended 100000] [--parked 5000]
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual, parseArgs } from 'node:util';
import { createClient } from 'holdpoint/client';
import { createWorker } from 'holdpoint/worker';
import { runStory, waitUntil, type OnEnd } from '../examples/services/story';
import { linkOf } from '../src/client/link';
import { isLabelled } from '../src/store/labels';
import { startPostgres } from '../test/support/postgres';
import { spawnEntry, type Exit } from '../test/support/processes';
import { refunder } from './scale/agents';
import { addCopies } from './scale/fill';
import { startStockServer } from './server';

const { values } = parseArgs({
  options: { postgres: { type: 'boolean' }, ended: { type: 'string' }, parked: { type: 'string' } },
});
const [ENDED, PARKED] = [Number(values.ended ?? 100_000), Number(values.parked ?? 5000)];
const ROUNDS = 5;
const AGENTS = 'bench/scale/agents.ts';
const LETTER = 'Dear customer, we are sorry. '.repeat(35);
const NODE_ARGS = ['--max-old-space-size=256', '--require', join(__dirname, 'scale/peak.cjs')];

/** In megabytes, of the whole process. */
const peakOf = ({ stderr }: Exit) => Number(/^peak (\d+)$/m.exec(stderr)?.[1]) / 1024;

function show(name: string, milliseconds?: number, megabytes?: number, problem?: string): void {
  const time = milliseconds === undefined ? '' : `${(milliseconds / 1000).toFixed(2)} s`;
  const memory = megabytes ? `${megabytes.toFixed(0)} MB` : '';
  console.log(`${name.padEnd(72)}${time.padStart(9)}${memory.padStart(8)}${problem ? `  WRONG: ${problem}` : ''}`);
  if (problem) process.exitCode = 1;
}

/** Picks from an output what is compared, and gives what that should be. */
type Check = [pick: (output: string) => unknown, expected: unknown];

const lines = (count: number): Check => [(output) => output.trimEnd().split('\n').length, count];
const has = (text: string): Check => [(output) => output.includes(text) || output.slice(0, 300), true];
const field = (path: string, expected: unknown): Check => [
  (output) =>
    path
      .split('.')
      .reduce<unknown>((value, key) => (Object(value) as Record<string, unknown>)[key], JSON.parse(output)),
  expected,
];

function problemIn(output: string, [pick, expected]: Check): string | undefined {
  const found = pick(output);
  return isDeepStrictEqual(found, expected) ? undefined : `${JSON.stringify(found)}, not ${JSON.stringify(expected)}`;
}

/** A store with one real task that has ended and one that awaits approval, and copies of both. */
async function deployment(ended: number, onEnd: OnEnd) {
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-bench-'));
  onEnd(() => rm(folder, { recursive: true }));
  const server = await startStockServer();
  onEnd(server.stop);
  const postgres = values.postgres && (await startPostgres());
  if (postgres) onEnd(() => postgres.stop());
  const location = postgres ? postgres.url : join(folder, 'store.db');
  const env = { TEMPORAL_ADDRESS: server.address, HOLDPOINT_STORE: location };
  Object.assign(process.env, env);

  const client = createClient();
  onEnd(() => client.close());
  const worker = await createWorker({ agents: [refunder] });
  const running = worker.run();
  for (const [id, cents] of Object.entries({ 'real-ended': 10_00, 'real-parked': 80_00 })) {
    const task = await client.start(refunder, { id, input: { cents, letter: LETTER }, tags: ['real'], scope: 'acme' });
    await task.settled();
  }
  await client.fleet.pause('earlier');
  await client.fleet.resume('earlier');
  await Promise.all([worker.shutdown(), running]);
  const store = await linkOf(client).store();
  await addCopies(store, 'real-ended', 'ended', ended - 1);
  await addCopies(store, 'real-parked', 'parked', PARKED - 1);

  function spawn(command: string) {
    const child = spawnEntry('src/cli/main.ts', command.split(' '), { env, nodeArgs: NODE_ARGS });
    onEnd(() => child.stop('SIGKILL'));
    return child;
  }

  async function measure(command: string, check: Check) {
    const began = performance.now();
    const exit = await spawn(command).exited;
    const time = performance.now() - began;
    const failure = `exit ${exit.code ?? exit.signal}: ${exit.stderr.slice(0, 300)}${exit.stdout.slice(0, 600)}`;
    return { time, peak: peakOf(exit), problem: exit.code === 0 ? problemIn(exit.stdout, check) : failure };
  }

  return {
    client,
    spawn,
    measure,
    run: async (command: string, check: Check, note = '') => {
      const { time, peak, problem } = await measure(command, check);
      show(command + note, time, peak, problem);
    },
    async startWorker() {
      const began = performance.now();
      const child = spawn(`worker ${AGENTS}`);
      await Promise.race([
        waitUntil(() => store.read(isLabelled)),
        child.exited.then(({ stderr }) => Promise.reject(new Error(`The worker stopped: ${stderr}`))),
      ]);
      show(`worker, until it has labelled ${ended + PARKED} tasks`, performance.now() - began);
      return child;
    },
  };
}

type Deployment = Awaited<ReturnType<typeof deployment>>;

async function readTasks({ run }: Deployment): Promise<void> {
  await run('list', lines(ENDED + PARKED + 1));
  await run('list --json', field('length', ENDED + PARKED));
  await run('list --limit 50', lines(51));
  await run('list --limit 50 --after ended-100 --status completed --json', field('0.task', 'ended-99'));
  await run('list --limit 50 --tag batch-7 --tag parked', has('parked-'));
  await run('list --limit 50 --scope acme --agent refunder', lines(51));
  await run('list --status paused --scope acme', lines(PARKED + 1));
  await run('list --tag real', lines(3));
  await run('list --hold in-doubt', has('No tasks.'));
  await run('list --agent nobody', has('No tasks.'));
  await run('status real-parked', has('approval'));
  await run('checkpoint real-parked', field('status', 'paused'));
  await run('checkpoints real-parked --json', field('0.status', 'paused'));
  await run('audit real-ended --verify --json', field('intact', true));
  await run(`replay real-parked ${AGENTS}`, has('refund'));
  await run('result real-ended', has('1000'));
  await run('watch real-ended', has('refund'));
  await run('setup', has('is ready'));
  await run('doctor --json', field('ok', true));
  await run(`check ${AGENTS} --json`, field('tasks.length', PARKED));
}

/** Only the real task can answer a fleet hold, but each command reads all that are live. */
async function steerFleet({ run }: Deployment): Promise<void> {
  await run('budget daily --shared --steps 1000 --period 1d --json', field('limits.steps', 1000));
  await run('budget --json', field('length', 1));
  await run('fleet report earlier --json', field('tasks.resumed', PARKED));
  await run('fleet pause all --dry-run --json', field('length', PARKED));
  await run('fleet pause real --tag real --json', field('sealed', 1));
  await run('fleet resume real', has('real'));
  await run('fleet pause all --no-wait --json', field('matches', true));
  await run('fleet status all --json', field('tasks', PARKED));
  await run('fleet status --json', field('0.tasks', PARKED));
  await run('fleet resume all --no-wait --json', field('name', 'all'));
}

async function readPage({ spawn }: Deployment): Promise<void> {
  const server = spawn('console --port 0 --json');
  const { url, token } = JSON.parse(await server.waitForLine(/^\{/)) as { url: string; token: string };
  const views: Record<string, Check> = {
    inbox: field('counts.all', PARKED),
    'inbox&limit=2000': field('items.length', Math.min(PARKED, 2000)),
    'inbox&search=real-parked': field('counts.all', 1),
    'task&id=real-parked': field('checkpoint.status', 'paused'),
    'queued&id=real-parked': field('length', 0),
    change: has('"'),
    fleets: field('holds.length', 3),
    'report&id=earlier': field('tasks.resumed', PARKED),
    health: field('worker', true),
  };
  for (const [view, check] of Object.entries(views)) {
    const began = performance.now();
    const response = await fetch(`${url}?view=${view}`, { headers: { 'x-holdpoint-token': token } });
    const body = await response.text();
    show(`  ?view=${view}`, performance.now() - began, undefined, response.ok ? problemIn(body, check) : body);
  }
  show('console', undefined, peakOf(await server.stop()));
}

async function steerTask({ run, client }: Deployment): Promise<void> {
  const hold = (await client.task('real-parked').checkpoint()).holds.find((hold) => hold.kind === 'approval');
  await run('pause real-parked', has('real-parked'));
  await run('resume real-parked', has('is lifted'));
  await run(`approve real-parked --request ${hold?.request}`, has('was approved'));
  await run('start refunder --id new --input {"cents":9000,"letter":""} --json', field('checked', true));
  await run('cancel new', has('new'));
}

/** In turns, so that whatever else the machine does falls on both. */
async function compare(small: Deployment, large: Deployment): Promise<void> {
  const command = 'list --hold approval';
  const sides = [small, large].map((on) => ({ on, runs: [] as Awaited<ReturnType<Deployment['measure']>>[] }));
  for (let n = 0; n < ROUNDS; n++)
    for (const { on, runs } of sides) runs.push(await on.measure(command, lines(PARKED + 1)));
  const [few, many] = sides.map(({ on, runs }) => {
    const median = (of: 'time' | 'peak') => runs.map((run) => run[of]).sort((a, b) => a - b)[ROUNDS >> 1] ?? NaN;
    const [time, peak, ended] = [median('time'), median('peak'), on === small ? ENDED / 10 : ENDED];
    show(`${command}, ${ended} ended, median of ${ROUNDS}`, time, peak, runs.find((run) => run.problem)?.problem);
    return { time, peak };
  });
  const ratio = (of: 'time' | 'peak') => (Number(many?.[of]) / Number(few?.[of])).toFixed(2);
  console.log(`At ten times the size it takes ${ratio('time')} times as long, and ${ratio('peak')} times the memory.`);
}

runStory(async (onEnd) => {
  console.log(`${values.postgres ? 'PostgreSQL' : 'SQLite'}, with ${ENDED} ended and ${PARKED} parked tasks.`);
  const small = await deployment(ENDED / 10, onEnd);
  await (await small.startWorker()).stop();
  const large = await deployment(ENDED, onEnd);
  await large.run('list --hold approval', lines(PARKED + 1), ', with no labels yet');
  const worker = await large.startWorker();
  await compare(small, large);
  for (const part of [readTasks, steerFleet, readPage, steerTask]) await part(large);
  show('worker', undefined, peakOf(await worker.stop()));
  await large.run('prune --older-than 0s --dry-run', has(`Would prune ${ENDED + 2} tasks`));
  await large.run('prune --older-than 0s --json', field('pruned.length', ENDED + 2));
});
