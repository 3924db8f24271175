import { once } from 'node:events';
import { defineAgent, effect } from 'holdpoint';
import { z } from 'zod';
import { crew } from './support/crew';
import { latch, scenario } from './support/scenario';

/** A task of 40 quick effects, held inside the 11th, which its worker has chained. */
async function midChain() {
  const gate = latch();
  const { agent, sent } = crew({ during: ({ item }) => item === 10 && gate.pass() });
  const parts = await scenario({ agents: [agent] });
  const task = await parts.start(agent, { items: 40 });
  await gate.reached;
  const dispatched = () => parts.workflow(task).state.awaited.map(({ request }) => request);
  return { ...parts, agent, task, sent, gate, dispatched };
}

test('once a worker has seen an effect be quick, the rest need no activity of their own', async () => {
  const { task, sent, gate, dispatched, workflow } = await midChain();
  expect(dispatched()).toEqual([{ kind: 'step', step: 'send-0' }]);
  gate.open();
  expect(await task.result()).toBe(40);
  expect(sent).toHaveLength(40);
  // The start, the first plan and the first step.
  expect(workflow(task).state.dispatch).toBe(3);
});

test('a function that loops over a quick effect and a quick closure is chained too', async () => {
  const sent: number[] = [];
  const send = effect({ input: z.int(), run: (n) => sent.push(n) });
  const agent = defineAgent({
    name: 'loop',
    version: 1,
    input: z.null(),
    tools: { send },
    async run({ step }) {
      for (let n = 0; n < 20; n++) await step(`send ${n}`, 'send', await step.record(`pick ${n}`, () => n));
    },
  });
  const { start, workflow } = await scenario({ agents: [agent] });
  const task = await start(agent, null);
  await task.result();
  expect(sent).toEqual([...Array(20).keys()]);
  expect(workflow(task).state.dispatch).toBe(4);
});

test.each(['its own pause', 'a fleet hold'])('no chained step is admitted once %s is stored', async (hold) => {
  const { task, client, sent, gate, signal, advance } = await midChain();
  if (hold === 'a fleet hold') await client.fleet.pause('incident', { wait: false });
  else await signal(task, 'pause');
  gate.open();
  await advance('1h');
  expect(await task.checkpoint()).toMatchObject({ status: 'paused', pending: [] });
  expect(sent).toHaveLength(11);
});

test.each([
  ['pause', 'paused'],
  ['cancel', 'cancelled'],
])('a %s ends the chain even if the store does not take it at the first try', async (name, status) => {
  const { task, sent, gate, at, signal, advance } = await midChain();
  void at('before commit', { call: 'command' }).fail();
  await signal(task, name);
  gate.open();
  await advance('1h');
  expect([(await task.checkpoint()).status, sent.length]).toEqual([status, 11]);
});

test('a chain that has met an outage leaves the next step to the workflow, which may have a pause', async () => {
  const { task, sent, gate, storeDown, idle, at, workflow, advance } = await midChain();
  storeDown();
  gate.open();
  await idle();
  void at('call', { call: 'command' }).fail();
  workflow(task).signal('pause');
  await advance(100);
  storeDown(false);
  await advance('1h');
  expect(sent).toHaveLength(11);
});

test('each chained claim is committed before its effect runs, so a kill leaves one doubt and repeats nothing', async () => {
  const { agent, sent } = crew();
  const { start, at, heldFor } = await scenario({ agents: [agent] });
  void at('after run', { step: 'send-7' }).kill();
  const task = await start(agent, { items: 12 });
  const { request, step } = await heldFor(task, 'in-doubt');
  expect(step).toBe('send-7');
  await task.resolve(request, { by: 'operator', applied: true, result: 7 });
  expect(await task.result()).toBe(12);
  expect(sent.map(({ item }) => item)).toEqual([...Array(12).keys()]);
});

test('a chain starts no step after a second, so a terminate stops it without a heartbeat', async () => {
  const { task, sent, gate, terminate, advance } = await midChain();
  await terminate(task);
  await advance(999);
  gate.open();
  await advance('1h');
  expect(sent).toHaveLength(11);
});

test('a chained step that turns out slow is shown as running, and its tool then gets activities of its own', async () => {
  const { task, gate, advance, dispatched, workflow, sent } = await midChain();
  await advance(999);
  expect(dispatched()).toContainEqual({ kind: 'step', step: 'send-10' });
  expect(workflow(task).state.snapshot?.excerpt.completed?.items).toHaveLength(10);
  const before = workflow(task).state.dispatch;
  gate.open();
  expect(await task.result()).toBe(40);
  expect(sent).toHaveLength(40);
  expect(workflow(task).state.dispatch - before).toBe(5);
});

test('the row of a slow chained step ends with it on another worker too', async () => {
  const { task, gate, advance, addWorker, workers, workflow, sent } = await midChain();
  await addWorker();
  workers()[0]!.draining = true;
  await advance('5s');
  expect(workers()[1]!.executions.size).toBe(1);
  await task.pause({ wait: false });
  gate.open();
  await advance('1s');
  expect(workflow(task).state.awaited).toEqual([]);
  await task.resume();
  expect(await task.result()).toBe(40);
  expect(sent).toHaveLength(40);
});

describe('in a loop of quick steps', () => {
  /** Sends 12 items. `deciding` runs in the plan, with the number of the item that it is about to ask for. */
  function looping(deciding: (item: number, signal: AbortSignal) => unknown = () => undefined) {
    const { agent: sender, sent } = crew();
    const plan: typeof sender.plan = async (context) => {
      await deciding(Object.keys(context.results).length, context.signal);
      return sender.plan(context);
    };
    return { agent: { ...sender, plan }, items: () => sent.map(({ item }) => item) };
  }
  const ALL = [...Array(12).keys()];

  test('one commit has a result, the next decision and the next claim', async () => {
    const { agent } = looping();
    const { start, read } = await scenario({ agents: [agent] });
    const commits = async (items: number) => {
      const task = await start(agent, { items });
      return (await read((db) => db.tasks.get(task.id)))!.revision;
    };
    await commits(1);
    expect((await commits(30)) - (await commits(10))).toBe(20);
  });

  test.each(['before record', 'after record'] as const)(
    'a failure %s repeats no step, and each planning call is counted',
    async (place) => {
      let plans = 0;
      const { agent, items } = looping(() => plans++);
      const { start, at, trail } = await scenario({ agents: [agent] });
      const failed = at(place, { step: 'send-5' }).fail();
      const task = await start(agent, { items: 12 });
      await failed;
      expect(await task.result()).toBe(12);
      expect(items()).toEqual(ALL);
      expect((await task.checkpoint()).spend.steps).toBe(12 + plans);
      expect((await trail(task)).filter(({ type }) => type === 'held')).toEqual([]);
    },
  );

  test('a kill before that commit counts the planning call against the budget', async () => {
    let plans = 0;
    const { agent, items } = looping(() => plans++);
    const { start, at, heldFor } = await scenario({ agents: [agent] });
    void at('before record', { step: 'send-5' }).kill();
    const task = await start(agent, { items: 12 });
    expect(await heldFor(task, 'in-doubt')).toMatchObject({ step: 'send-5' });
    expect((await task.checkpoint()).spend.steps).toBe(items().length + plans);
  });

  test('a plan that takes its time keeps neither the result nor the gate', async () => {
    const gate = latch();
    const { agent, items } = looping((item) => item === 6 && gate.pass());
    const { start, ledger, signal } = await scenario({ agents: [agent] });
    const task = await start(agent, { items: 12 });
    await gate.reached;
    expect((await ledger(task)).filter(({ applied }) => applied)).toHaveLength(6);
    expect(await signal(task, 'pause')).toMatchObject({ outcome: 'accepted' });
    gate.open();
    expect((await task.settled()).pending).toMatchObject([{ name: 'send-6' }]);
    expect(items()).toHaveLength(6);
  });

  test('such a plan is aborted if the commit that admitted it fails, and called again', async () => {
    const signals: AbortSignal[] = [];
    const { agent, items } = looping(
      (item, signal) => item === 6 && signals.push(signal) === 1 && once(signal, 'abort'),
    );
    const { start, at } = await scenario({ agents: [agent] });
    void at('before record', { step: 'send-5' }).fail();
    expect(await (await start(agent, { items: 12 })).result()).toBe(12);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
    expect(items()).toEqual(ALL);
  });
});

test('a worker keeps nothing of a task that has ended', async () => {
  const { task, gate, workers, idle } = await midChain();
  const { logs, running } = workers()[0]!.runtime;
  expect([logs.size, running.size]).toEqual([1, 1]);
  gate.open();
  await task.result();
  await idle();
  expect([logs.size, running.size]).toEqual([0, 0]);
});
