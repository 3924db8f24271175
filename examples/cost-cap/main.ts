// A runaway agent is stopped at its cost cap, and an operator is paged. Run it with: npx tsx examples/cost-cap/main.ts
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { createClient, Refusal } from 'holdpoint/client';
import { pagerDuty } from 'holdpoint/notify';
import { createWorker } from 'holdpoint/worker';
import { startDevServer } from '../../src/dev-server';
import { startPager } from '../services/pagerduty';
import { startShop } from '../services/shop';
import { shelfAgent } from './agent';

async function main(onEnd: (cleanUp: () => Promise<unknown>) => void): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-cost-cap-'));
  onEnd(() => rm(folder, { recursive: true }));
  const server = await startDevServer();
  onEnd(server.stop);
  const [shop, pager] = await Promise.all([startShop(), startPager()]);
  onEnd(() => Promise.all([shop.stop(), pager.stop()]));

  let countIsStuck = true;
  const agent = shelfAgent(shop.client, () => (countIsStuck ? 0 : shop.charges().length));
  const config = {
    store: join(folder, 'store.db'),
    notifiers: [pagerDuty({ routingKey: pager.routingKey, url: pager.url })],
  };
  const temporal = { connection: server.environment.nativeConnection, namespace: 'default' };
  const worker = await createWorker({ ...config, agents: [agent], temporal });
  const running = worker.run();
  onEnd(() => Promise.all([worker.shutdown(), running]));
  const client = createClient({ ...config, client: server.environment.client });
  onEnd(() => client.close());

  console.log('The agent buys tea at 12.00 until it counts 10. The count is stuck at 0, and the cap is 100.00.');
  const task = await client.start(agent, { id: 'shelf-1', input: { sku: 'tea', cents: 12_00, wanted: 10 } });

  const { payload } = await pager.alert('triggered');
  console.log(`\nPaged (${payload.severity}): ${payload.summary}\n  ${String(payload.custom_details?.Reason)}`);
  const { status, completed, pending } = await task.settled();
  console.log(`The task is ${status}, with ${completed.length} steps done and ${pending[0]?.name} pending.`);
  console.log(`The shop has made ${shop.charges().length} charges.`);

  await task.resume({ by: 'operator' }).catch((error: unknown) => {
    if (!(error instanceof Refusal)) throw error;
    console.log(`\n${error.message}`);
  });

  console.log('\nThe operator mends the count and raises the cap to 150.00.');
  countIsStuck = false;
  await task.budget({ cents: 150_00 }, { by: 'operator', reason: 'The stock count is mended.' });
  await pager.alert('resolved');
  console.log('The page is resolved.');
  const bought = await task.result();
  console.log(`The task is done: it bought ${bought}, and the shop has made ${shop.charges().length} charges.`);
}

Runtime.install({ logger: new DefaultLogger('ERROR') });
const cleanUps: (() => Promise<unknown>)[] = [];
void main((cleanUp) => cleanUps.unshift(cleanUp)).finally(async () => {
  for (const cleanUp of cleanUps) await cleanUp();
});
