// `npx tsx examples/researcher/main.ts`: pauses the researcher in the middle of a batch, kills its worker, and finishes.
// The shop and the mail server are local whichever model is used, so nothing is really bought or sent.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Checkpoint } from 'holdpoint';
import { createClient, type TaskHandle } from 'holdpoint/client';
import { startDevServer } from '../../src/dev-server';
import { startMailServer } from '../services/mail';
import { startShop } from '../services/shop';
import { researcherAgent } from './agent';
import { BRIEF, chooseModel } from './model';

const cleanUps: (() => unknown)[] = [];
const names = (steps: { name: string }[]) => steps.map(({ name }) => name).join(', ') || 'none';

async function setUp() {
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-researcher-'));
  cleanUps.push(() => rm(folder, { recursive: true, force: true }));
  const server = await startDevServer();
  cleanUps.push(server.stop);
  const [shop, mail] = await Promise.all([startShop({ prices: { tea: 8_00, coffee: 14_00 } }), startMailServer()]);
  const config = { store: join(folder, 'store.db'), taskQueue: 'researcher' };
  const client = createClient({ ...config, client: server.environment.client });
  cleanUps.push(shop.stop, mail.stop, () => client.close());

  /** Returns, once the worker is ready, what kills it. */
  async function startWorker(): Promise<() => Promise<unknown>> {
    const args = ['--require', require.resolve('tsx/cjs'), join(__dirname, 'worker.ts'), shop.url, mail.url];
    const env = {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^TEMPORAL_(?!CLI)/.test(name))),
      TEMPORAL_ADDRESS: server.address,
      HOLDPOINT_STORE: config.store,
      HOLDPOINT_TASK_QUEUE: config.taskQueue,
    };
    const worker = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'inherit'] });
    const exited = once(worker, 'exit');
    const kill = () => (worker.kill('SIGKILL'), exited);
    cleanUps.push(kill);
    worker.stdout.pipe(process.stdout, { end: false });
    const ready = await Promise.race([once(worker.stdout, 'data'), exited.then(() => undefined)]);
    if (!ready) throw new Error('The worker did not start.');
    return kill;
  }
  return { shop, mail, client, startWorker, agent: researcherAgent({ shop: shop.url, mail: mail.url }) };
}

/** Stands in for a reviewer, until the task ends or holds for something else. */
async function approveAll(task: TaskHandle): Promise<Checkpoint> {
  for (;;) {
    const checkpoint = await task.settled();
    const hold = checkpoint.holds.find((hold) => hold.kind === 'approval');
    if (!hold) return checkpoint;
    console.log(`The example approves ${hold.step}.`);
    await task.approve(hold.request, { by: 'reviewer' });
  }
}

async function story(): Promise<number> {
  console.log(`Model: ${chooseModel().label}`);
  const { shop, mail, client, startWorker, agent } = await setUp();
  const kill = await startWorker();
  const charging = shop.hooks.hold('after', { kind: 'charge' });
  const task = await client.start(agent, { id: 'research-1', input: BRIEF });

  // A real model may hold or finish before it buys anything.
  const settled = task.settled();
  if (await Promise.race([charging.reached, settled.then(() => false)])) {
    await task.pause({ by: 'operator', wait: false });
    charging.release();
    const { completed, pending } = await settled;
    console.log(`Paused in the middle of a batch. Completed: ${names(completed)}. Pending: ${names(pending)}.`);
    await kill();
    console.log('The worker was killed. Another takes over.');
    await startWorker();
    await task.resume({ by: 'operator' });
  }
  charging.release();

  const { status, result, holds, spend } = await approveAll(task);
  console.log(`The task is ${status}, after ${spend.tokens} tokens: ${JSON.stringify(result ?? holds)}`);
  const bought = shop.charges().map(({ sku }) => sku);
  console.log(`Charges at the shop: ${bought.sort().join(', ')}. Emails delivered: ${mail.messages().length}.`);
  return status === 'completed' ? 0 : 1;
}

async function main(): Promise<number> {
  const stopped = Promise.race(['SIGINT', 'SIGTERM'].map((signal) => once(process, signal))).then(() => 130);
  try {
    return await Promise.race([story(), stopped]);
  } catch (error) {
    console.error(error);
    return 1;
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}

void main().then((code) => process.exit(code));
