// A shop goes down. One command freezes every agent, with no worker running, and they come back ten a second.
// Run it with: npx tsx examples/incident/main.ts [--agents 30]
import assert from 'node:assert/strict';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { createClient } from 'holdpoint/client';
import { createWorker } from 'holdpoint/worker';
import { z } from 'zod';
import { startDevServer } from '../../src/dev-server';
import { startShop } from '../services/shop';
import { runStory, waitUntil } from '../services/story';
import { buyerAgent } from './agent';

const [RATE, LATE] = [10, 3];
const { values } = parseArgs({ options: { agents: { type: 'string', default: '30' } } });
const agents = z.coerce.number().int().positive().parse(values.agents);

runStory(async (onEnd) => {
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-incident-'));
  onEnd(() => rm(folder, { recursive: true }));
  const [{ environment, stop }, shop] = await Promise.all([startDevServer(), startShop()]);
  onEnd(() => Promise.all([stop(), shop.stop()]));
  const buyer = buyerAgent(shop.client);
  const store = join(folder, 'store.db');
  const client = createClient({ store, client: environment.client });
  onEnd(() => client.close());

  async function startWorker() {
    const temporal = { connection: environment.nativeConnection, namespace: 'default' };
    const worker = await createWorker({ store, agents: [buyer], temporal });
    void worker.run();
    onEnd(() => worker.shutdown());
    return worker;
  }
  const startTasks = (kind: string, length: number) =>
    Promise.all(
      Array.from({ length }, (_, n) => client.start(buyer, { id: `${kind}-${n}`, input: { sku: `${kind}-${n}` } })),
    );

  const mendShop = shop.hooks.on('before', () => ({ status: 503 }));
  const worker = await startWorker();
  const early = await startTasks('early', agents);
  await waitUntil(
    () => new Set(shop.calls().map(({ sku }) => sku)).size === agents && shop.calls().length >= 2 * agents,
  );
  await worker.shutdown();
  const calls = shop.calls().length;
  console.log(`The shop is down, and ${agents} agents have called it ${calls} times. Now their worker is down too.`);

  await client.fleet.pause('incident', { by: 'operator', reason: 'The shop answers 503.', wait: false });
  console.log(`The gate is closed, with no worker running. ${LATE} more tasks are started, and a worker comes back.`);
  const tasks = [...early, ...(await startTasks('late', LATE))];
  await startWorker();
  await waitUntil(async () => (await client.fleet.status('incident')).sealed === tasks.length);
  assert.equal(shop.calls().length, calls);
  console.log(`All ${tasks.length} tasks are sealed. The shop has had no call since the freeze.`);

  mendShop();
  const arrivals: number[] = [];
  shop.hooks.on('before', ({ kind }) => void (kind === 'quote' && arrivals.push(Date.now())));
  const resumedAt = Date.now();
  await client.fleet.resume('incident', { by: 'operator', reason: 'The shop is back.', rate: RATE });
  await Promise.all(tasks.map((task) => task.result()));
  const seconds = ((Math.max(...arrivals) - resumedAt) / 1000).toFixed(1);
  console.log(`The shop is back. At ${RATE} a second, the tasks returned over ${seconds} s.`);
  assert.deepEqual(
    shop
      .charges()
      .map(({ sku }) => sku)
      .sort(),
    tasks.map(({ id }) => id).sort(),
  );
  console.log(`Each of the ${tasks.length} tasks was charged once.\n`);
  console.log(client.fleet.markdown(await client.fleet.report('incident')));
});
