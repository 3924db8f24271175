import { BRIEF, chooseModel } from '../../examples/researcher/model';
import { startMailServer } from '../../examples/services/mail';
import { startShop } from '../../examples/services/shop';
import { spawnEntry } from '../support/processes';
import { heldFor, onEnd, rig, uniqueId, until } from '../support/rig';

test('paused in the middle of a batch and killed, the researcher repeats no effect and no model call', async () => {
  const [shop, mail] = await Promise.all([startShop({ prices: { tea: 8_00, coffee: 14_00 } }), startMailServer()]);
  onEnd(() => Promise.all([shop.stop(), mail.stop()]));
  const { client, env } = await rig();
  const startWorker = () => spawnEntry('examples/researcher/worker.ts', [shop.url, mail.url], { env });
  const first = startWorker();
  await first.waitForLine('is ready');

  const coffee = shop.hooks.hold('after', { kind: 'charge', sku: 'coffee' });
  const task = await client.start('researcher', { id: uniqueId(), input: BRIEF });
  await coffee.reached;
  await until(task, ({ completed }) => completed.some(({ name }) => name === 'purchase-2.1'));
  await task.pause({ wait: false });
  expect(await task.checkpoint()).toMatchObject({ status: 'draining', running: ['purchase-2.2'] });
  coffee.release();
  const checkpoint = await task.settled();
  expect(checkpoint.pending).toMatchObject([{ name: 'purchase-2.3', input: { sku: 'grinder' } }]);
  await first.stop('SIGKILL');

  const second = startWorker();
  await second.waitForLine('is ready');
  await task.resume({ checkpoint });
  for (const step of ['purchase-2.3', 'email-3.1'])
    await task.approve((await heldFor(task, 'approval', step)).request, { by: 'reviewer' });
  expect(await task.result()).toEqual({ summary: expect.any(String) });

  const bought = shop.charges().map(({ sku }) => sku);
  expect(bought.sort()).toEqual(['coffee', 'grinder', 'tea']);
  expect(shop.calls()).toHaveLength(6);
  expect(mail.messages()).toHaveLength(1);
  await second.stop('SIGKILL');
  expect([first, second].map((worker) => worker.stdout().match(/reply \d/g))).toEqual([
    ['reply 1', 'reply 2'],
    ['reply 3', 'reply 4'],
  ]);
});

test('a key chooses a real model, but never under test', () => {
  expect(chooseModel({ ANTHROPIC_API_KEY: 'key' }).model).toMatchObject({ provider: 'anthropic.messages' });
  expect(chooseModel({ OPENAI_API_KEY: 'key' }).model).toMatchObject({ provider: 'openai.chat' });
  expect(chooseModel({}).label).toMatch(/^SCRIPTED/);
  expect(chooseModel({ ...process.env, ANTHROPIC_API_KEY: 'key' }).label).toMatch(/^SCRIPTED/);
});
