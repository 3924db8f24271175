// A fleet pause beside Temporal's batch signal, and how its cost grows with the fleet.
// npx tsx bench/fleet.ts [--tasks 200] [--sizes 20,200,2000] [--step 2000] [--postgres] [--workers 1] [--json]
// With one size it measures only that fleet, as in: --postgres --workers 2 --sizes 10000
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm, stat } from 'node:fs/promises';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import type { Client } from '@temporalio/client';
import { createClient, type HoldpointClient } from 'holdpoint/client';
import { Client as Postgres } from 'pg';
import { z } from 'zod';
import { linkOf } from '../src/client/link';
import { table } from '../src/present/text';
import { liveTasks } from '../src/store/task-pages';
import { startPostgres } from '../test/support/postgres';
import { startStockServer } from './server';
import type { Seen, Settings } from './fleet/worker';

const GATE_SAMPLES = 9;
const STARTS_AT_ONCE = 20;

const { values: flags } = parseArgs({
  options: {
    tasks: { type: 'string', default: '200' },
    sizes: { type: 'string', default: '20,200,2000' },
    step: { type: 'string', default: '2000' },
    workers: { type: 'string', default: '1' },
    postgres: { type: 'boolean' },
    json: { type: 'boolean' },
  },
});
const whole = z.coerce.number().int().positive();
const [tasks, step, workers] = [whole.parse(flags.tasks), whole.parse(flags.step), whole.parse(flags.workers)];
const sizes = z.array(whole).parse(flags.sizes.split(','));

interface Bench {
  temporal: Client;
  client: HoldpointClient;
  /** Asks the workers what they have seen until that, taken together, passes `check`. */
  seen: (check?: (seen: Together) => boolean) => Promise<Together>;
  storeBytes: () => Promise<number>;
}

type Together = Pick<Seen, 'steps' | 'waiting'> & { each: Seen[] };

function forkWorker(settings: Settings) {
  const worker = fork(require.resolve('./fleet/worker'), [JSON.stringify(settings)], {
    execArgv: ['--require', require.resolve('tsx/cjs')],
  });
  const exited = once(worker, 'exit');
  const message = () =>
    Promise.race([once(worker, 'message'), exited.then(() => Promise.reject(new Error('A worker has stopped.')))]);
  return {
    ready: message(),
    async seen() {
      worker.send('seen');
      return ((await message()) as [Seen])[0];
    },
    stop() {
      worker.kill('SIGKILL');
      return exited;
    },
  };
}

/** Tables and indexes, with the space that dead rows take up. */
async function sizeOf(store: string): Promise<number> {
  if (!flags.postgres) {
    const files = await Promise.all([stat(store), stat(`${store}-wal`)]);
    return files.reduce((sum, { size }) => sum + size, 0);
  }
  const db = new Postgres(store);
  await db.connect();
  const { rows } = await db
    .query<{ bytes: string }>(
      "SELECT sum(pg_total_relation_size(relid)) AS bytes FROM pg_stat_user_tables WHERE schemaname = 'holdpoint'",
    )
    .finally(() => db.end());
  return Number(rows[0]?.bytes);
}

/** Each measurement has a server, a store and workers of its own. */
async function fresh<T>(kind: Settings['kind'], measure: (bench: Bench) => Promise<T>): Promise<T> {
  const [server, folder, postgres] = await Promise.all([
    startStockServer(),
    mkdtemp(join(tmpdir(), 'holdpoint-bench-')),
    flags.postgres ? startPostgres() : undefined,
  ]);
  const store = postgres?.url ?? join(folder, 'store.db');
  const forked = Array.from({ length: workers }, () => forkWorker({ kind, address: server.address, store, step }));
  async function seen(check: (seen: Together) => boolean = () => true): Promise<Together> {
    for (; ; await sleep(50)) {
      const each = await Promise.all(forked.map((worker) => worker.seen()));
      const waiting = each.reduce((sum, { waiting }) => sum + waiting, 0);
      const together = { each, waiting, steps: each.flatMap(({ steps }) => steps) };
      if (check(together)) return together;
    }
  }
  const temporal = server.environment.client;
  const client = createClient({ store, taskQueue: 'bench', client: temporal });
  try {
    await Promise.all(forked.map(({ ready }) => ready));
    return await measure({ temporal, client, seen, storeBytes: () => sizeOf(store) });
  } finally {
    await Promise.all([...forked.map((worker) => worker.stop()), client.close()]);
    await Promise.all([server.stop(), postgres?.stop(), rm(folder, { recursive: true })]);
  }
}

async function startAll({ workflow }: Client, count: number, agent?: string): Promise<void> {
  const [type, args] = agent ? ['agentTask', [{ agent, input: null }]] : ['plainLoop', []];
  let next = 0;
  const starter = async () => {
    while (next < count) await workflow.start(type, { workflowId: `task-${next++}`, taskQueue: 'bench', args });
  };
  await Promise.all(Array.from({ length: STARTS_AT_ONCE }, starter));
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** Lets the tasks spread out over their steps, gives `command`, and times it until the fleet is known to be at rest. */
async function drain({ seen }: Bench, command: () => Promise<unknown>) {
  await seen(({ steps }) => steps.length >= 2 * tasks);
  const at = Date.now();
  const took = await timed(command);
  const { steps } = await seen();
  const late = steps.filter(({ began }) => began > at);
  const flying = steps.filter(({ began, ended = Infinity }) => began <= at && ended > at);
  const longest = Math.max(...flying.map(({ began, ended = Infinity }) => ended - began));
  const lastBegan = Math.max(0, ...late.map(({ began }) => began - at));
  return { began: late.length, lastBegan, took, longest, ratio: took / longest };
}

async function batchSignal(bench: Bench) {
  const { workflowService: service, options } = bench.temporal;
  const job = { namespace: options.namespace, jobId: randomUUID() };
  await startAll(bench.temporal, tasks);
  return drain(bench, async () => {
    await service.startBatchOperation({
      ...job,
      reason: 'benchmark',
      visibilityQuery: "WorkflowType = 'plainLoop'",
      signalOperation: { signal: 'pause', identity: 'benchmark' },
    });
    while (Number((await service.describeBatchOperation(job)).completeOperationCount) < tasks) await sleep(100);
    await bench.seen(({ steps }) => steps.every(({ ended }) => ended !== undefined));
  });
}

async function fleetPause(bench: Bench) {
  await startAll(bench.temporal, tasks, 'looper');
  const drained = await drain(bench, () => bench.client.fleet.pause('bench'));
  return { ...drained, admitted: (await bench.client.fleet.report('bench')).checks.stepsAdmitted.failures.length };
}

async function scale({ temporal, client, seen, storeBytes }: Bench, size: number) {
  const { fleet } = client;
  const start = await timed(() =>
    startAll(temporal, size, 'sleeper').then(() => seen(({ waiting }) => waiting >= size)),
  );
  // The gate costs the same whatever its selector, and one that matches nothing leaves the tasks as they are.
  const gates = [];
  for (let sample = 0; sample < GATE_SAMPLES; sample++) {
    await fleet.pause('sample', { tags: ['none'] });
    await fleet.resume('sample');
    gates.push((await fleet.report('sample')).times.freeze);
  }
  const gate = gates.sort((a, b) => a - b)[GATE_SAMPLES >> 1] ?? NaN;
  const freeze = await timed(() => fleet.pause('bench', { wait: false }));
  const drain = await timed(() => fleet.pause('bench'));
  const resume = await timed(async () => {
    const { resumed } = await fleet.resume('bench');
    if (resumed !== size) throw new Error(`Only ${resumed} of ${size} tasks were resumed.`);
  });
  const { each } = await seen();
  const bytesEach = (await storeBytes()) / size;
  const running = await countRunning(client);
  if (running !== size) throw new Error(`Only ${running} of ${size} tasks are running again.`);
  const workerMB = each.map(({ peakBytes }) => Math.round(peakBytes / 2 ** 20));
  return { size, gate, start, freeze, drain, resume, workerMB, wakes: each.map(({ wakes }) => wakes), bytesEach };
}

/** By the tasks' own records, and not the hold's account of them. */
async function countRunning(client: HoldpointClient): Promise<number> {
  let count = 0;
  for await (const { head } of liveTasks(await linkOf(client).store()))
    if (head.status === 'running' && head.sequence > 0 && head.holds.length === 0) count++;
  return count;
}

const seconds = (millis: number) => `${(millis / 1000).toFixed(2)} s`;

async function besideBatch() {
  return { batch: await fresh('plain', batchSignal), pause: await fresh('holdpoint', fleetPause) };
}

function printBesideBatch({ batch, pause }: Awaited<ReturnType<typeof besideBatch>>): void {
  console.log(
    table([
      [`${tasks} tasks, steps of ${step / 1000} to ${(3 * step) / 1000} s`, 'Batch signal', 'Fleet pause', 'Target'],
      ['Steps that began after the command', batch.began, pause.began],
      ['The last of them began after', seconds(batch.lastBegan), seconds(pause.lastBegan)],
      ['Steps admitted after the gate closed', 'no gate', pause.admitted, '0'],
      ['Until known to be at rest', seconds(batch.took), seconds(pause.took)],
      ['Longest step in flight', seconds(batch.longest), seconds(pause.longest)],
      ['Ratio of the two', batch.ratio.toFixed(2), pause.ratio.toFixed(2), 'at most 1.25'],
    ]),
  );
}

function printScales(scales: Awaited<ReturnType<typeof scale>>[]): void {
  type Run = (typeof scales)[number];
  const [smallest, middle, largest] = [scales.at(-2) && scales[0], scales.at(-2), scales.at(-1)];
  const row = (label: string, cell: (run: Run) => string, ...rest: string[]) => [label, ...scales.map(cell), ...rest];
  const ratio = (of: (run: Run) => number, base?: Run) =>
    base && largest ? `${(of(largest) / of(base)).toFixed(2)}, ${largest.size} against ${base.size}` : '';
  const phases = (['start', 'freeze', 'drain', 'resume'] as const).map((phase) => {
    const rate = (run: Run) => (phase === 'freeze' ? '' : ` (${Math.round((1000 * run.size) / run[phase])} tasks/s)`);
    const growth = ratio((run) => run[phase] / run.size, middle);
    return row(`Time to ${phase}`, (run) => seconds(run[phase]) + rate(run), growth, 'at most 1.5 a task');
  });
  function shares({ wakes }: Run): string {
    const all = wakes.reduce((sum, count) => sum + count, 0);
    return `${wakes.map((count) => `${Math.round((100 * count) / all)}%`).join(', ')} of ${all}`;
  }
  const gateRatio = ratio(({ gate }) => gate, smallest);
  console.log(
    `\n${table([
      ['Idle tasks', ...sizes, 'Ratio', 'Target'],
      row(`Gate closes (median of ${GATE_SAMPLES})`, ({ gate }) => `${gate} ms`, gateRatio, 'about 1'),
      ...phases,
      row("Each worker's share of the wakes", shares),
      row("Each worker's peak memory", ({ workerMB }) => `${workerMB.join(', ')} MB`, '', 'under 1024 MB'),
      row('Store size for each task', ({ bytesEach }) => `${(bytesEach / 1000).toFixed(1)} kB`),
    ])}`,
  );
}

async function main(): Promise<void> {
  const beside = sizes.length > 1 ? await besideBatch() : undefined;
  const scales: Awaited<ReturnType<typeof scale>>[] = [];
  for (const size of sizes) scales.push(await fresh('holdpoint', (bench) => scale(bench, size)));
  if (flags.json) return console.log(JSON.stringify({ tasks, step, ...beside, scales }, null, 2));

  const setup = `${flags.postgres ? 'PostgreSQL' : 'SQLite'}, ${workers} worker${workers > 1 ? 's' : ''}`;
  console.log(`${availableParallelism()} cores, Node ${process.version}, in-memory dev server, ${setup}, one run.\n`);
  if (beside) printBesideBatch(beside);
  printScales(scales);
}

void main();
