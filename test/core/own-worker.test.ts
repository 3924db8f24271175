import { join } from 'node:path';
import { startShop } from '../../examples/services/shop';
import { spawnEntry } from '../support/processes';
import { onEnd, rig, uniqueId } from '../support/rig';

test('holdpoint runs beside a worker’s own workflows, and SIGTERM lets its step finish even with no grace time', async () => {
  const shop = await startShop();
  onEnd(() => shop.stop());
  const { client, temporal, config, env } = await rig();
  const startWorker = () => spawnEntry(join(__dirname, 'own-worker/main.ts'), [shop.url], { env });
  const worker = startWorker();
  const greeting = { workflowId: uniqueId(), taskQueue: config.taskQueue, args: ['world'] };
  expect(await temporal.workflow.execute('greeting', greeting)).toBe('hello, world');

  const charging = shop.hooks.hold('after', { kind: 'charge' });
  const task = await client.start('buyer', { id: uniqueId(), input: { sku: 'tea', cents: 5 } });
  await charging.reached;
  worker.signal('SIGTERM');
  await worker.waitForLine(/DRAINING/);
  charging.release();
  expect((await worker.exited).code).toBe(0);

  startWorker();
  expect(await task.result()).toBe(5);
  expect(shop.charges()).toHaveLength(1);
});
