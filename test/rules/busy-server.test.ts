import { once } from 'node:events';
import { crew } from './support/crew';
import { latch, scenario } from './support/scenario';

/** A task whose first effect is running, and has been timed out by Temporal. */
async function timedOut() {
  const gate = latch();
  const { agent, sent } = crew({
    during: ({ item, signal }) =>
      item === 0 && Promise.race([gate.pass(), once(signal, 'abort').then(() => signal.throwIfAborted())]),
  });
  const parts = await scenario({ agents: [agent] });
  const task = await parts.start(agent, { items: 2 });
  await gate.reached;
  await parts.throttle();
  await parts.advance('1m');
  expect(parts.workflow(task).state.awaited).toEqual([]);
  return { ...parts, task, sent, gate };
}

test.each([false, true])('a step that its worker vouches for is not lost (continued as new: %s)', async (continues) => {
  const { task, sent, gate, trail, continueAsNew, advance } = await timedOut();
  if (continues) await continueAsNew(task);
  await advance('1m');
  gate.open();
  expect(await task.result()).toBe(2);
  expect(sent).toHaveLength(2);
  expect((await trail(task)).filter(({ type }) => type === 'attempt' || type === 'held')).toEqual([]);
});

test('a pause drains it, and seals when it ends', async () => {
  const { task, gate, signal, idle, workflow } = await timedOut();
  await signal(task, 'pause');
  expect(await task.checkpoint()).toMatchObject({ status: 'draining' });
  gate.open();
  await idle();
  expect(workflow(task).state.snapshot?.head).toMatchObject({ status: 'paused', holds: [{ kind: 'operator' }] });
  expect((await task.checkpoint()).completed).toHaveLength(1);
});

test("a pause's deadline reaches it through the store", async () => {
  const { task, signal, advance } = await timedOut();
  await signal(task, 'pause', { deadline: '30s' });
  await advance('29s');
  expect(await task.checkpoint()).toMatchObject({ status: 'draining' });
  await advance('2s');
  expect(await task.checkpoint()).toMatchObject({ status: 'paused', pending: [{ interrupted: true }] });
});

test('it is lost within the heartbeat timeout once its worker stops vouching', async () => {
  const { task, freeze, addWorker, advance } = await timedOut();
  await freeze();
  await addWorker();
  await advance('10s');
  expect((await task.checkpoint()).holds).toMatchObject([{ kind: 'in-doubt' }]);
});

test('a reset does not wait for it', async () => {
  const { task, reset, advance } = await timedOut();
  await reset(task);
  await advance('1s');
  expect(await task.checkpoint()).toMatchObject({ status: 'paused', pending: [{ doubt: true }] });
});
