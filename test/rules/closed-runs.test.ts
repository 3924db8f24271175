import { defineAgent } from 'holdpoint';
import { z } from 'zod';
import { restocking, TEA_RESTOCKED } from './support/restocking';
import { scenario, type Scenario } from './support/scenario';

/** Restores the task twice. The first run is closed with its call to take the task still on its way, until `open()`. */
async function withLateCall({ client, at, terminate }: Scenario, id: string) {
  await terminate(id);
  const late = at('call', { task: id, call: 'open' }).hold();
  void client.restore(id).catch(() => undefined);
  await late.reached;
  await terminate(id);
  await client.restore(id);
  return late;
}

test("a closed run's late call that cannot seal the task has the open run seal it", async () => {
  const parts = await restocking();
  const { task } = await parts.startPaused();
  const late = await withLateCall(parts, task.id);
  const before = await task.checkpoint();
  const failed = parts.at('before seal').fail();
  late.open();
  await failed;
  await parts.advance('1m');
  expect(await task.checkpoint()).toMatchObject({ status: 'paused', sequence: before.sequence + 1 });
  await task.resume();
  expect(await task.result()).toEqual(TEA_RESTOCKED);
  expect(parts.shop.charges).toHaveLength(1);
});

test("a closed run's late call that begins a drain has the open run finish it", async () => {
  const common = { version: 1, input: z.null() };
  const child = defineAgent({ ...common, name: 'child', tools: {}, run: ({ step }) => step.sleep('nap', '30d') });
  const parent = defineAgent({
    ...common,
    name: 'parent',
    tools: { child },
    run: ({ step }) => step('a', child, null),
  });
  const parts = await scenario({ agents: [parent] });
  const task = await parts.start(parent, null);
  const late = await withLateCall(parts, task.id);
  await task.resume();
  await parts.idle();
  late.open();
  await parts.advance('1m');
  expect(await task.checkpoint()).toMatchObject({ status: 'paused', seal: expect.anything() });
  await task.resume();
  await parts.advance('30d');
  expect(await task.result()).toBeNull();
});

test("the open run hears of a closed run's late call that seals the task at once", async () => {
  const run = ({ step }) => step.sleep('nap', '30d');
  const sleeper = defineAgent({ name: 'sleeper', version: 1, input: z.null(), tools: {}, run });
  const parts = await scenario({ agents: [sleeper] });
  const task = await parts.start(sleeper, null);
  const late = await withLateCall(parts, task.id);
  await task.resume();
  await parts.idle();
  late.open();
  await parts.advance('1m');
  expect(parts.workflow(task).state.snapshot?.head.status).toBe('paused');
});

test('a restored task whose log is damaged can still be cancelled', async () => {
  const { client, startPaused, at, tamper, terminate, addWorker, advance } = await restocking();
  const { task } = await startPaused();
  void at('call', { call: 'plan' }).freeze();
  await task.resume();
  await terminate(task.id);
  await tamper((db) => db.changes.delete({ task: task.id, n: 1 }));
  await addWorker();
  void client.restore(task.id).catch(() => undefined);
  await advance('1m');
  expect(await task.checkpoint()).toMatchObject({
    status: 'draining',
    problem: expect.stringContaining('could not be sealed'),
  });
  await task.cancel({ undo: false });
  expect((await task.checkpoint()).status).toBe('cancelled');
});
