import { heldFor, STORES, until } from '../support/rig';
import { answerNo, TEA } from './buyer';
import { goingAstray, shopping } from './shopping';

const key = ({ sku }) => sku;

describe.each(STORES)('on %s', (kind) => {
  test('tasks that race for one key wait on the live claim, share its result and pay once', async () => {
    const { shop, start, attempts } = await shopping(
      { key, timeout: '1h', cost: ({ cents }) => ({ cents }) },
      { kind },
    );
    const charging = shop.hooks.hold('before');
    const tasks = await Promise.all([start(), start(), start(), start()]);
    await charging.reached;
    await Promise.all(tasks.map((task) => until(task, ({ running, pending }) => running ?? pending[0]?.retryAt)));
    charging.release();

    for (const task of [...tasks, await start()]) expect(await task.result()).toMatchObject({ id: 'charge-1' });
    expect(attempts()).toHaveLength(1);
    const spent = await Promise.all(tasks.map(async (task) => (await task.checkpoint()).spend.micros));
    expect(spent.sort()).toEqual([0, 0, 0, 5_000_000]);
  });

  test('a doubt holds every task that shares the key, and one answer frees them all', async () => {
    const { shop, start } = await shopping((shop) => ({ key, ...goingAstray(shop) }), { kind });
    const first = await start();
    await heldFor(first, 'in-doubt');
    const second = await start();
    const hold = await heldFor(second, 'in-doubt');
    expect(hold.reason).toContain(first.id);
    await answerNo(second, hold);

    expect(await first.result()).toEqual(await second.result());
    expect(shop.charges()).toHaveLength(1);
  });

  test('two people who say no at once, each in their own task, cause one charge', async () => {
    const { shop, start } = await shopping((shop) => ({ key, ...goingAstray(shop) }), { kind });
    const skus = ['a', 'b', 'c'];
    const tasks = await Promise.all([...skus, ...skus].map((sku) => start({ sku, cents: 1 })));
    const holds = await Promise.all(tasks.map((task) => heldFor(task, 'in-doubt')));
    // The slower of each pair may be refused, since its question has been answered.
    await Promise.allSettled(tasks.map((task, index) => answerNo(task, holds[index]!)));

    await Promise.all(tasks.map((task) => task.result()));
    expect(shop.charges().map(key).sort()).toEqual(skus);
  });
});

test('a task that waits on a claim takes the key when that attempt applies nothing', async () => {
  const { shop, start } = await shopping({ key, timeout: '1h' });
  const charging = shop.hooks.hold('before');
  const declined = await start();
  await charging.reached;
  const waiting = await start();
  await until(waiting, ({ pending }) => pending[0]?.retryAt);
  charging.release({ status: 402 });

  expect(await waiting.result()).toMatchObject(TEA);
  expect(await declined.result()).toHaveProperty('failed');
  expect(shop.charges()).toHaveLength(1);
});

test('the same key with another input is refused', async () => {
  const { shop, start } = await shopping({ key });
  const first = await start();
  await first.result();
  const second = await start({ ...TEA, cents: 900 });
  expect(await second.result()).toEqual({ failed: expect.stringContaining(`task ${first.id} with another input`) });
  expect(shop.charges()).toHaveLength(1);
});
