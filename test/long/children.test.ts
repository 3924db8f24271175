import { defineAgent, effect, steps, tool, type Agent, type Budget } from 'holdpoint';
import { toolLoop } from 'holdpoint/ai';
import { z } from 'zod';
import { startShop } from '../../examples/services/shop';
import { Order } from '../../examples/services/shop-client';
import { scriptedModel } from '../../src/testing/scripted-model';
import { heldFor, onEnd, rig, STORES, uniqueId, until, type RigOptions } from '../support/rig';

function delegating(name: string, child: Agent<Order>) {
  return defineAgent({
    name,
    version: 1,
    input: Order,
    tools: { child },
    plan: steps((flow) => flow.step('delegate', 'child', ({ input }) => input).done(({ results }) => results.delegate)),
  });
}

/** A parent whose descendant, `depth` levels down, gets a quote and then buys. */
async function family({
  depth = 1,
  approval = false,
  ...options
}: RigOptions & { depth?: number; approval?: boolean } = {}) {
  const shop = await startShop();
  onEnd(shop.stop);
  const quote = tool({ input: Order, run: ({ sku }) => shop.client.quote(sku) });
  const buy = effect({
    input: Order,
    approval,
    cost: ({ cents }) => ({ cents }),
    run: (order, { idempotencyKey }) => shop.client.buy(order, idempotencyKey),
  });
  const child = defineAgent({
    name: 'child',
    version: 1,
    input: Order,
    tools: { quote, buy },
    plan: steps((flow) =>
      flow
        .step('price', 'quote', ({ input }) => input)
        .step('order', 'buy', ({ input }) => input)
        .done(({ results }) => results.order.id),
    ),
  });
  let parent: Agent<Order> = child;
  for (let level = depth; level > 0; level--) parent = delegating(`level-${level}`, parent);
  const on = await rig({ ...options, agents: [parent] });
  const start = (budget?: Budget, id = uniqueId()) =>
    on.client.start(parent, { id, input: { sku: 'tea', cents: 2_00 }, budget });
  const buyer = async () => on.client.task((await on.client.list({ agent: 'child' }))[0]!.task);
  return { ...on, shop, child, parent, start, buyer };
}

test.each(STORES)("a grandchild's request shows from the top, and is answered there once (%s)", async (kind) => {
  const { start, shop, buyer, worker, startWorker, parent } = await family({ kind, depth: 2, approval: true });
  const task = await start();
  const hold = await heldFor(task, 'approval');
  expect(hold).toMatchObject({ task: (await buyer()).id, step: 'order' });
  await expect(task.resume()).rejects.toMatchObject({ code: 'still-held' });
  await worker!.shutdown();
  await startWorker([parent]);
  const charging = shop.hooks.hold('before', { kind: 'charge' });
  onEnd(() => charging.release());
  expect(await task.approve(hold.request, { by: 'reviewer' })).toMatchObject({ outcome: 'accepted' });
  await until(task, ({ status }) => status === 'running');
  expect(await task.approve(hold.request, { by: 'reviewer' })).toMatchObject({ outcome: 'duplicate' });
  await expect(task.reject(hold.request, { by: 'operator' })).rejects.toMatchObject({ code: 'already-decided' });
  charging.release();
  expect(await task.result()).toBe('charge-1');
  expect(shop.charges()).toHaveLength(1);
});

test('a pause drains the descendants, and only the paused task can lift it', async () => {
  const { start, shop, buyer } = await family({ depth: 2 });
  const quoting = shop.hooks.hold('before', { kind: 'quote' });
  const task = await start();
  await quoting.reached;
  await task.pause({ wait: false });
  expect((await task.checkpoint()).status).toBe('draining');
  quoting.release();
  expect((await task.settled()).status).toBe('paused');
  const child = await buyer();
  expect(await child.checkpoint()).toMatchObject({ status: 'paused', holds: [{ from: task.id }] });
  await expect(child.resume()).rejects.toMatchObject({ code: 'still-held' });
  expect(shop.charges()).toHaveLength(0);
  await task.resume();
  expect(await task.result()).toBe('charge-1');
});

test('an approval does not get a child past the pause of its parent, nor a resume past its own', async () => {
  const { start, shop, buyer } = await family({ approval: true });
  const task = await start();
  const { request } = await heldFor(task, 'approval');
  const child = await buyer();
  await task.pause();
  await task.approve(request, { by: 'reviewer' });
  await child.pause({ by: 'operator' });
  await task.resume();
  await until(task, ({ holds }) => holds.length === 1 && holds[0]!.kind === 'operator' && holds[0]!.task === child.id);
  expect(shop.charges()).toHaveLength(0);
  await child.resume();
  expect(await task.result()).toBe('charge-1');
});

test("a cancel lets a descendant's effect finish, and ends them all", async () => {
  const { start, shop, client, buyer } = await family({ depth: 2 });
  const charging = shop.hooks.hold('after', { kind: 'charge' });
  const task = await start();
  await charging.reached;
  await task.cancel({ wait: false });
  charging.release();
  await expect(task.result()).rejects.toMatchObject({ code: 'task-cancelled' });
  expect((await client.list()).map(({ status }) => status)).toEqual(['cancelled', 'cancelled', 'cancelled']);
  expect((await (await buyer()).checkpoint()).completed.at(-1)).toMatchObject({ result: { id: 'charge-1' } });
});

test('a cancel ends a child that waits for approval', async () => {
  const { start, shop, buyer } = await family({ approval: true });
  const task = await start();
  await heldFor(task, 'approval');
  await task.cancel();
  await expect((await buyer()).result()).rejects.toMatchObject({ code: 'task-cancelled' });
  expect(shop.charges()).toHaveLength(0);
});

test('a child cancelled by itself holds its parent for a person', async () => {
  const { start, buyer } = await family({ approval: true });
  const task = await start();
  await heldFor(task, 'approval');
  await (await buyer()).cancel();
  const { request, reason } = await heldFor(task, 'failure');
  expect(reason).toMatch(/was cancelled/);
  await task.reject(request, { by: 'operator' });
  await expect(task.result()).rejects.toMatchObject({ code: 'task-failed' });
});

test('a child cancelled in doubt tells the person, and then the plan, what may have been applied', async () => {
  const { shop, start, buyer } = await family();
  shop.hooks.dropReply({ kind: 'charge' });
  const task = await start();
  const { key } = await heldFor(task, 'in-doubt');
  await (await buyer()).cancel();
  const { request, reason } = await heldFor(task, 'failure');
  expect(reason).toMatch(new RegExp(`was cancelled with .* may have been applied: .*${key}`));
  await task.reject(request, { by: 'operator' });
  await expect(task.result()).rejects.toThrow('may have been applied');
  expect(shop.charges()).toHaveLength(1);
});

test("a fleet hold on the parent's agent reaches the child", async () => {
  const { start, shop, client, buyer } = await family();
  const quoting = shop.hooks.hold('before', { kind: 'quote' });
  const task = await start();
  await quoting.reached;
  const name = uniqueId('freeze');
  await client.fleet.pause(name, { agent: 'level-1', wait: false });
  quoting.release();
  await heldFor(await buyer(), 'fleet');
  await heldFor(task, 'fleet');
  expect(shop.charges()).toHaveLength(0);
  await client.fleet.resume(name);
  expect(await task.result()).toBe('charge-1');
});

test("a child cannot spend past its parent's limit, and its spend is counted once", async () => {
  const { start, shop } = await family({ depth: 2 });
  const task = await start({ cents: 1_00 });
  expect(await heldFor(task, 'budget')).toMatchObject({ name: task.id, limit: 'micros', need: 2_000_000 });
  expect(shop.charges()).toHaveLength(0);
  await task.budget({ cents: 2_00 });
  expect(await task.result()).toBe('charge-1');
  expect((await task.checkpoint()).spend.micros).toBe(2_000_000);
});

test("a model's children run side by side: their cost holds the parent, and a failure is a result", async () => {
  const child = defineAgent({
    name: 'child',
    version: 1,
    input: z.string(),
    tools: {},
    plan: ({ input, spend }) => (input === 'fail' ? { fail: 'no luck' } : (spend({ cents: 2_00 }), { done: input })),
  });
  const calls = ['fail', 'found'].map((input) => ({ tool: 'child', input: { input } }));
  const model = scriptedModel([{ calls }, ({ results }) => results.map(({ value }) => value).join('|')]);
  const plan = toolLoop({ model, prices: { input: 0, output: 0 } });
  const parent = defineAgent({ name: 'parent', version: 1, input: z.string(), tools: { child }, plan });
  const { client } = await rig({ agents: [parent] });
  const task = await client.start(parent, { id: uniqueId(), input: 'Go.', budget: { cents: 1_00 } });
  expect(await heldFor(task, 'budget')).toMatchObject({ used: 2_000_000 });
  await task.budget({ cents: 3_00 });
  expect(await task.result()).toMatch(/failed: no luck\|found$/);
  expect((await task.checkpoint()).spend.micros).toBe(2_000_000);
});

test.each([
  ['it applied an effect', 'buy'],
  ['its own child applied an effect', 'child'],
] as const)('a child that fails after %s holds the parent, and its model is warned', async (_, via) => {
  const { shop, child, client, startWorker, worker } = await family();
  const buy = effect({ input: Order, run: (order, { idempotencyKey }) => shop.client.buy(order, idempotencyKey) });
  const failing = defineAgent({
    name: 'failing',
    version: 1,
    input: Order,
    tools: { buy, child },
    plan: ({ input, results }) =>
      results.order ? { fail: 'no luck' } : { steps: [{ name: 'order', tool: via, input }] },
  });
  const calls = [{ tool: 'failing', input: { sku: 'tea', cents: 2_00 } }];
  const model = scriptedModel([{ calls }, ({ results }) => results.map(({ value }) => value).join()]);
  const plan = toolLoop({ model, prices: { input: 0, output: 0 } });
  const parent = defineAgent({ name: 'parent', version: 1, input: z.string(), tools: { failing }, plan });
  await worker!.shutdown();
  await startWorker([parent]);
  const task = await client.start(parent, { id: uniqueId(), input: 'Go.' });
  const { request, reason } = await heldFor(task, 'failure');
  expect(reason).toMatch(/failed \(no luck\) after an effect/);
  await task.reject(request, { by: 'operator' });
  expect(await task.result()).toMatch(/after an effect/);
  expect(shop.charges()).toHaveLength(1);
});

test('a child that fails with a step in doubt holds the parent', async () => {
  const { shop, start, buyer, temporal, openStore } = await family();
  shop.hooks.dropReply({ kind: 'charge' });
  const task = await start();
  await heldFor(task, 'in-doubt');
  const { id } = await buyer();
  await temporal.workflow.getHandle(id).terminate();
  await (
    await openStore()
  ).write({ gate: 'exclusive' }, async (db) => {
    const child = (await db.tasks.get(id))!;
    db.tasks.put({ ...child, ending: 'failed', head: { ...child.head, status: 'failed', holds: [] } });
  });
  await temporal.workflow.getHandle(task.id).signal('wake');
  expect((await heldFor(task, 'failure')).reason).toMatch(/failed .*with a step whose outcome is unknown/);
  expect(shop.charges()).toHaveLength(1);
});

test('a parent that is terminated and restored finds its child again', async () => {
  const { start, shop, client, temporal } = await family({ approval: true });
  const task = await start();
  const { request } = await heldFor(task, 'approval');
  await temporal.workflow.getHandle(task.id).terminate();
  await client.restore(task.id);
  await task.resume();
  await task.approve(request, { by: 'reviewer' });
  expect(await task.result()).toBe('charge-1');
  expect(await client.list()).toHaveLength(2);
  expect(shop.charges()).toHaveLength(1);
});

test('children nested past the limit are refused', async () => {
  const { start, shop } = await family({ depth: 17 });
  const task = await start();
  expect((await heldFor(task, 'failure')).reason).toMatch(/nest at most 16 levels/);
  expect(shop.calls()).toHaveLength(0);
  await task.cancel();
});
