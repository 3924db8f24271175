// Whether a worker's memory levels off. It serves a steady stream of tasks: plans, functions, approvals and pauses.
// Usage: npx tsx bench/memory.ts [--minutes 20]
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { createClient, type HoldpointClient } from 'holdpoint/client';
import { createWorker } from 'holdpoint/worker';
import { startDevServer } from '../src/dev-server';
import { AGENTS, STEPPERS } from './speed/agents';

const MB = 1024 * 1024;
const TASKS_A_SECOND = 3;

async function serve(store: string): Promise<void> {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const worker = await createWorker({ store, agents: AGENTS });
  process.on('message', () => (globalThis.gc?.(), process.send?.(process.memoryUsage())));
  process.on('disconnect', () => void worker.shutdown());
  process.send?.('ready');
  await worker.run();
}

async function runTask(client: HoldpointClient, n: number): Promise<void> {
  const gated = n % 3 === 0;
  const input = gated ? { tool: 'gated' as const, steps: 1 } : { steps: 10, park: n % 5 === 0 };
  const task = await client.start(n % 2 ? STEPPERS.plan : STEPPERS.run, { id: randomUUID(), input });
  if (gated) await task.approve((await task.settled()).pending[0]?.approval?.request ?? '', { by: 'reviewer' });
  if (!('park' in input && input.park)) return void (await task.result());
  await task.pause();
  await task.resume();
  await task.cancel();
}

async function main(minutes: number): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'holdpoint-bench-'));
  const store = join(folder, 'store.db');
  const { address, environment, stop } = await startDevServer();
  const env = { ...process.env, TEMPORAL_ADDRESS: address };
  const worker = fork(__filename, ['--serve', store], { env, execArgv: [...process.execArgv, '--expose-gc'] });
  await once(worker, 'message');
  const client = createClient({ store, client: environment.client });
  const samples: NodeJS.MemoryUsage[] = [];
  const began = Date.now();
  for (let tasks = 0; samples.length < minutes;) {
    await Promise.all([sleep(1000), ...Array.from({ length: TASKS_A_SECOND }, () => runTask(client, tasks++))]);
    if (Date.now() - began < (samples.length + 1) * 60_000) continue;
    worker.send('measure');
    const [usage] = (await once(worker, 'message')) as [NodeJS.MemoryUsage];
    samples.push(usage);
    console.log(
      `Minute ${samples.length}, ${tasks} tasks: heap ${(usage.heapUsed / MB).toFixed(1)} MB, resident ${Math.round(usage.rss / MB)} MB`,
    );
  }
  for (const kind of ['heapUsed', 'rss'] as const) {
    const ratio = (samples.at(-1)?.[kind] ?? NaN) / (samples[Math.floor(minutes / 2) - 1]?.[kind] ?? NaN);
    console.log(`${kind} at the end, against half-way: ${ratio.toFixed(2)}`);
  }
  worker.disconnect();
  await Promise.all([once(worker, 'exit'), client.close()]);
  await stop();
  rmSync(folder, { recursive: true });
}

const { values } = parseArgs({ options: { serve: { type: 'string' }, minutes: { type: 'string', default: '20' } } });
void (values.serve ? serve(values.serve) : main(Number(values.minutes)));
