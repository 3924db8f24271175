import type { Notice } from 'holdpoint';
import { timerOf } from '../../src/engine/task/wakes';
import { heldFor } from '../../src/testing/held-for';
import { DECLINED, Market } from './support/market';
import { latch, scenario, START } from './support/scenario';
import { buy, scripted } from './support/scripted';

async function market(workers = 1) {
  const shop = new Market();
  const agent = scripted({ purchase: shop.purchase() });
  const parts = await scenario({ agents: [agent], workers });
  return {
    ...parts,
    shop,
    start: (cents: number, tags?: string[]) => parts.start(agent, [[buy(cents)]], { tags }),
    heard: (type: Notice['type']) => parts.notices.filter((notice) => notice.type === type),
  };
}

test('tasks on two workers cannot overshoot a shared cap, and page once', async () => {
  const { client, shop, start, heard } = await market(2);
  await client.budgets.set('daily', { limits: { cents: 100_00 }, period: '1d' });
  const till = latch();
  shop.hooks.on('before', till.pass);
  const tasks = await Promise.all(Array.from({ length: 10 }, () => start(30_00)));
  expect(shop.calls).toHaveLength(3);
  till.open();
  await Promise.all(tasks.map((task) => task.settled()));

  expect(shop.takings).toBe(90_00);
  const [budget] = await client.budgets.list();
  expect(budget).toMatchObject({ spent: { micros: 90_000_000 }, held: { length: 7 } });
  await expect(client.task(budget!.held[0]!).resume()).rejects.toMatchObject({
    code: 'over-budget',
    message: expect.stringContaining('--shared daily --cents N'),
  });

  await client.budgets.set('daily', { limits: { cents: 1000_00 } });
  expect(await Promise.all(tasks.map((task) => task.result()))).toEqual(Array(10).fill(1));
  expect(shop.takings).toBe(300_00);
  expect(heard('lifted')).toHaveLength(1);
  expect(heard('held')).toHaveLength(1);
  expect(heard('budget-warning')).toMatchObject([{ scope: 'fleet', name: 'daily' }]);
});

test('a budget covers only the tasks that it selects, and removing it lets them go on', async () => {
  const { client, start } = await market();
  await client.budgets.set('other-agent', { agent: 'other', limits: { steps: 0 }, period: '1d' });
  await client.budgets.set('trial', { agent: 'scripted', tags: ['trial'], limits: { cents: 0 }, period: '1d' });
  const [covered, free] = await Promise.all([start(1, ['trial', 'eu']), start(1, ['eu'])]);
  expect(await free.result()).toBe(1);
  expect(await heldFor(covered, 'budget')).toMatchObject({ scope: 'fleet', name: 'trial' });
  expect(await client.budgets.remove('trial')).toBe(true);
  expect(await covered.result()).toBe(1);
  expect(await client.budgets.remove('trial')).toBe(false);
});

test('a held task goes on by itself when the period ends', async () => {
  const { client, start, shop, advance, now } = await market();
  await client.budgets.set('hourly', { limits: { cents: 100 }, period: '1h' });
  await (await start(100)).result();
  const task = await start(100);
  await heldFor(task, 'budget');
  await advance('10m');
  expect(await client.budgets.set('hourly', { start: '2020-01-01', period: '3650d' })).toMatchObject({
    from: '2029-12-29T00:00:00.000Z',
    spent: { micros: 1_000_000 },
  });
  const { until } = await client.budgets.set('hourly', { period: '2h' });
  expect(until).toBe('2030-01-01T02:00:00.000Z');
  await advance(Date.parse(until) - now() - 1);
  expect(shop.takings).toBe(100);
  await advance(1);
  expect(await task.result()).toBe(1);
  expect(shop.takings).toBe(200);
});

test("one task's refund wakes another that waits for the room", async () => {
  const { client, start, shop } = await market();
  await client.budgets.set('daily', { limits: { cents: 100_00 }, period: '1d' });
  const paying = shop.hooks.hold('before');
  const declined = await start(60_00);
  await paying.reached;
  const waiting = await start(60_00);
  await heldFor(waiting, 'budget');
  paying.release(DECLINED);
  expect(await Promise.all([declined.result(), waiting.result()])).toEqual([0, 1]);
  expect(await client.budgets.list()).toMatchObject([{ spent: { micros: 60_000_000 }, held: [] }]);
});

test('a refund of what a budget never counted makes no room in it', async () => {
  const { client, start, shop, advance } = await market();
  const paying = shop.hooks.hold('before');
  const declined = await start(60_00);
  await paying.reached;
  await advance(1);
  await client.budgets.set('daily', { limits: { cents: 100_00 }, period: '1d', start: new Date(START - 60_000) });
  await (await start(70_00)).result();
  paying.release(DECLINED);
  await declined.result();
  expect(await client.budgets.list()).toMatchObject([{ spent: { micros: 70_000_000 } }]);
});

test('when the task that paged is cancelled, one that is still held pages in its place', async () => {
  const { client, start, heard, idle } = await market();
  await client.budgets.set('daily', { limits: { cents: 0 }, period: '1d' });
  const [first, second] = [await start(1), await start(1)];
  await heldFor(second, 'budget');
  expect(heard('held')).toMatchObject([{ task: first.id }]);
  await first.cancel();
  await idle();
  expect(heard('lifted')).toMatchObject([{ task: first.id }]);
  expect(heard('held')).toMatchObject([{ task: first.id }, { task: second.id }]);
  await client.budgets.remove('daily');
  await idle();
  expect(heard('lifted')).toMatchObject([{ task: first.id }, { task: second.id }]);
});

test('a task that was never woken looks again within a quarter of an hour, or as the period ends', () => {
  const at = (minutes: number) => new Date(minutes * 60_000).toISOString();
  const review = (now: number) =>
    at(timerOf({ kind: 'budget', since: at(0), until: at(100) } as never, now * 60_000)[0]! / 60_000);
  expect([0, 4, 60, 95].map(review)).toEqual([1, 8, 75, 100].map(at));
});

/** Tasks that each buy once, on a budget with room for `room` of them in each period. */
async function queue(size: number, { room = 5, period = '10s' } = {}) {
  const made = await market();
  await made.client.budgets.set('shared', { limits: { cents: room * 100 }, period });
  const tasks = [];
  for (let n = 0; n < size; n++) tasks.push(await made.start(100));
  const ended = async () =>
    (await made.read((db) => db.tasks.find({ status: 'completed' }))).map(({ head }) => head.task).sort();
  return { ...made, tasks, ended };
}

test('a task that waits is sealed and woken as often in a long queue as in a short one', async () => {
  async function costs(size: number) {
    const { advance, read, shop } = await queue(size);
    await advance((size / 5 - 1) * 10_000);
    expect(shop.takings).toBe(size * 100);
    const tasks = await read((db) => db.tasks.find({}));
    const mean = (counts: number[]) => counts.reduce((sum, count) => sum + count) / size;
    return {
      seals: mean(tasks.map(({ head }) => head.sequence)),
      transactions: mean(tasks.map(({ revision }) => revision)),
    };
  }
  const [short, long] = [await costs(10), await costs(100)];
  expect([short.seals, long.seals]).toEqual([1.5, 1.95]);
  expect(long.transactions / short.transactions).toBeLessThan(1.5);
});

test('those who wait go on in the order in which they came, and an alert stands until the last has', async () => {
  const { tasks, advance, ended, heard } = await queue(6, { room: 1, period: '1h' });
  const { seal } = await tasks[5]!.checkpoint();
  for (let period = 1; period < 5; period++) {
    await advance('1h');
    expect(await ended()).toEqual(tasks.slice(0, period + 1).map(({ id }) => id));
    expect(heard('held').length - heard('lifted').length).toBe(1);
  }
  expect(await tasks[5]!.checkpoint()).toMatchObject({ seal });
  await expect(tasks[5]!.resume()).rejects.toThrow('wait for its turn in a period from 2030-01-01T01:00:00.000Z on');
  await advance('1h');
  expect(await ended()).toHaveLength(6);
  expect([heard('held').length, heard('lifted').length]).toEqual([2, 2]);
});

test('a task moves up when one ahead of it is cancelled', async () => {
  const { tasks, advance, shop } = await queue(5, { room: 1 });
  await tasks[1]!.cancel();
  await tasks[2]!.cancel();
  await advance('10s');
  expect(shop.takings).toBe(200);
  await advance('10s');
  expect(shop.takings).toBe(300);
});

test('a task that never takes its turn loses it, and goes on when it is restored', async () => {
  const { client, tasks, advance, terminate, ended } = await queue(4, { room: 1, period: '1d' });
  await terminate(tasks[1]!);
  await advance('1d');
  await advance('16m');
  expect(await ended()).toEqual(['task-1', 'task-3']);
  await client.restore('task-2');
  await advance('1d');
  await client.task('task-2').resume();
  await advance('1d');
  expect(await ended()).toHaveLength(4);
});

test('a task that is paused by hand leaves its turn to the next', async () => {
  const { tasks, advance, ended } = await queue(3, { room: 1 });
  await tasks[1]!.pause();
  await advance('10s');
  expect(await ended()).toEqual(['task-1', 'task-3']);
});

test('a call that no period has room for holds up nobody', async () => {
  const { start, advance, ended } = await queue(1, { room: 1 });
  const [large] = [await start(500), await start(100), await start(100)];
  await advance('20s');
  expect(await ended()).toEqual(['task-1', 'task-3', 'task-4']);
  expect(await heldFor(large, 'budget')).toMatchObject({ until: '2030-01-01T00:00:30.000Z' });
});

test('a budget that makes no sense is refused, and changes nothing', async () => {
  const { client } = await market();
  const good = { limits: { cents: 1 }, period: '1d' };
  for (const [options, problem] of [
    [{ limits: { cents: 1 } }, /needs a period/],
    [{ period: '1d' }, /no limit/],
    [{ ...good, period: 0 }, /at least one second/],
    [{ ...good, limits: { cents: 1.5 } }, /limits\.cents/],
    [{ ...good, limits: { cents: 1, repeats: 3 } }, /limit of one task/],
    [{ ...good, start: 'midnight' }, /expected a time/],
    [{ ...good, tag: 'eu' }, /"tag"/],
  ] as const) {
    await expect(client.budgets.set('daily', options as never)).rejects.toThrow(problem);
  }
  expect(await client.budgets.list()).toEqual([]);
});
