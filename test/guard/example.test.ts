import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startShop } from '../../examples/services/shop';
import { projectRoot, spawnEntry } from '../support/processes';
import { eventually, onEnd, rig, uniqueId } from '../support/rig';

const EXAMPLE = 'examples/own-workflow/worker.ts';
const read = (path: string) => readFileSync(join(projectRoot, path), 'utf8');

test("the manual's example asks, recovers a lost reply, and hears of a declined card", async () => {
  expect(read('docs/guides/guard-an-activity.md')).toContain(read(EXAMPLE));
  const shop = await startShop();
  onEnd(() => shop.stop());
  const { client, temporal, env } = await rig();
  const worker = spawnEntry(EXAMPLE, [], { env: { ...env, SHOP_URL: shop.url } });
  const checkout = (id: string, cents: number) =>
    temporal.workflow.execute('checkout', { workflowId: id, taskQueue: 'orders', args: [{ id, sku: 'tea', cents }] });

  shop.hooks.dropReply({ kind: 'charge' });
  const paying = checkout(uniqueId('order'), 120_00);
  const { task, holds } = await eventually(async () => (await client.list({ hold: 'approval' }))[0]);
  await client.task(task).approve((holds[0] as { request: string }).request, { by: 'ann' });
  expect(await paying).toBe('Paid with charge-1.');
  shop.hooks.refuse(402);
  expect(await checkout(uniqueId('order'), 5)).toBe('Not paid: The card was declined.');
  expect(shop.charges()).toHaveLength(1);
  expect((await worker.stop()).code).toBe(0);
});
