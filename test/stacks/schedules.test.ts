import { scheduleRestock } from '../../examples/nightly';
import { restockAgent } from '../../examples/restock';
import { startMailServer } from '../../examples/services/mail';
import { startShop } from '../../examples/services/shop';
import { eventually, heldFor, onEnd, rig, uniqueId } from '../support/rig';

test('each night of a schedule is a task of its own, though earlier ones wait, and a night run again buys nothing', async () => {
  const [shop, mail] = await Promise.all([startShop(), startMailServer()]);
  onEnd(() => Promise.all([shop.stop(), mail.stop()]));
  const { client, temporal, config } = await rig({ agents: [restockAgent({ shop: shop.url, mail: mail.url })] });
  const id = uniqueId('restock');
  const schedule = await scheduleRestock(temporal, id, { sku: 'tea', notify: 'stock@example.com' }, config.taskQueue);
  onEnd(() => schedule.delete());
  // So that the test can run at 02:00 too. A backfill goes by the schedule's own overlap policy.
  await schedule.pause();
  async function night(day: number) {
    const taken = async () => (await schedule.describe()).info.numActionsTaken;
    const before = await taken();
    await schedule.backfill({ start: new Date(`2026-03-0${day}T00:00Z`), end: new Date(`2026-03-0${day}T12:00Z`) });
    await eventually(taken, (now) => now > before);
    return client.task(`${id}-2026-03-0${day}T02:00:00Z`);
  }

  const first = await night(1);
  await heldFor(first, 'approval');
  const second = await night(2);
  for (const task of [second, first]) {
    for (const step of ['buy', 'tell'])
      await task.approve((await heldFor(task, 'approval', step)).request, { by: 'ann' });
    await task.result();
  }
  expect(await client.list({ tags: ['nightly'], status: 'completed' })).toHaveLength(2);

  expect(await (await night(1)).result()).toMatchObject({ id: 'charge-2' });
  expect(shop.charges()).toHaveLength(2);
});
