import { once } from 'node:events';
import { defineAgent, steps, tool } from 'holdpoint';
import { z } from 'zod';
import { heldFor, latch, rig, uniqueId, until } from '../support/rig';
import { lookupAt, TEA } from './buyer';
import { shopping } from './shopping';

test('an interrupted tool goes back to pending at no cost, and goes on from the progress that it saved', async () => {
  const halfway = latch();
  const read: number[] = [];
  const crawl = tool({
    input: z.null(),
    retry: { attempts: 1 },
    async run(_, { progress, saveProgress, signal }) {
      for (let page = Number(progress ?? 0) + 1; page <= 4; page++) {
        read.push(page);
        if (page === 1) await saveProgress(page);
        if (page !== 2) continue;
        void halfway.pass();
        await once(signal, 'abort');
        await saveProgress(page);
        signal.throwIfAborted();
      }
      return 'read';
    },
  });
  const crawler = defineAgent({
    name: 'crawler',
    version: 1,
    input: z.null(),
    tools: { crawl },
    plan: steps((flow) => flow.step('crawl', 'crawl', () => null).done(({ results }) => results.crawl)),
  });
  const { client } = await rig({ agents: [crawler] });
  const task = await client.start(crawler, { id: uniqueId(), input: null });
  await halfway.reached;
  expect(await task.checkpoint()).toMatchObject({ pending: [{ progress: 1 }] });

  await task.pause({ deadline: 50 });
  expect(await task.checkpoint()).toMatchObject({
    status: 'paused',
    pending: [{ name: 'crawl', interrupted: true, attempts: 0, progress: 2 }],
  });
  await task.resume();
  expect(await task.result()).toBe('read');
  expect(read).toEqual([1, 2, 3, 4]);
});

test('an interrupted effect is in doubt, and a resume does not run it again', async () => {
  const { shop, start, attempts } = await shopping();
  const charged = shop.hooks.hold('after');
  const task = await start();
  await charged.reached;
  await task.pause({ deadline: 0 });
  expect(await task.checkpoint()).toMatchObject({
    holds: [{ kind: 'operator' }, { kind: 'in-doubt' }],
    pending: [{ interrupted: true, doubt: true }],
  });

  await task.resume();
  await task.resolve((await heldFor(task, 'in-doubt')).request, { by: 'operator', applied: true, result: 'paid' });
  expect(await task.result()).toBe('paid');
  expect(attempts()).toHaveLength(1);
});

test('an interrupted effect that can recover does so on resume, and not while paused', async () => {
  const { shop, start, attempts, lookups } = await shopping(({ url }) => ({ recover: lookupAt(url) }));
  const charged = shop.hooks.hold('after');
  const task = await start();
  await charged.reached;
  await task.pause({ deadline: 0 });
  expect(await task.checkpoint()).toMatchObject({ holds: [{ kind: 'operator' }], pending: [{ doubt: true }] });
  expect(lookups()).toEqual([]);

  await task.resume();
  expect(await task.result()).toMatchObject({ id: 'charge-1' });
  expect(attempts()).toHaveLength(1);
});

test('an effect that ends before the deadline is not disturbed', async () => {
  const { shop, start } = await shopping();
  const charged = shop.hooks.hold('after');
  const task = await start();
  await charged.reached;
  await task.pause({ deadline: '1h', wait: false });
  charged.release();
  expect(await until(task, ({ status }) => status === 'paused')).toMatchObject({ completed: [{ result: TEA }] });
  await task.resume();
  expect(await task.result()).toMatchObject(TEA);
  expect(shop.charges()).toHaveLength(1);
});
