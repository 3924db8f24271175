import { defineAgent, effect, tool, type Plan, type Tools } from 'holdpoint';
import { z } from 'zod';
import { startDevServer, type DevServer } from '../../src/dev-server';
import { LIMITS } from '../../src/protocol/limits';
import { runsOf } from '../../bench/runs';
import { heldFor, latch, rig, uniqueId, until } from '../support/rig';

jest.setTimeout(600_000);

const FULL = process.env.HOLDPOINT_FULL === '1';
const echo = tool({ input: z.any(), run: (input) => input });

let server: DevServer;
beforeAll(async () => {
  server = await startDevServer({ dynamicConfig: { 'limit.historyCount.suggestContinueAsNew': 60 } });
});
afterAll(() => server.stop());

async function begin(tools: Tools, plan: Plan<unknown, Tools, any>) {
  const agent = defineAgent({ name: 'long', version: 1, input: z.any(), tools, plan });
  // Chained steps would leave too little history to roll over.
  const on = await rig({ agents: [agent], address: server.address, timeline: 'every-step' });
  const task = await on.client.start(agent, { id: uniqueId(), input: null });
  const handle = on.temporal.workflow.getHandle(task.id);
  const runId = async () => (await handle.describe()).runId;
  return { ...on, task, handle, runId };
}

function counted(result: () => unknown = () => 'bought', approval?: { deadline: '1h' }) {
  const run = jest.fn(result);
  return { run, buy: effect({ input: z.any(), approval, cost: () => ({ cents: 5 }), run }) };
}

test('turns of 20 kB roll the history over, stay out of it, and survive a pause', async () => {
  const turns = FULL ? 500 : 24;
  const turn = (n: number) => `${n}:`.padEnd(20_000, 'x');
  const lastTurn = latch();
  const { task, temporal } = await begin({ echo }, ({ conversation, messages }) => {
    const n = conversation.length;
    if (n === turns) void lastTurn.pass();
    if (n === turns) return messages.length ? { done: n } : { wait: { message: true } };
    return { conversation: [...conversation, turn(n)], steps: [{ name: `s${n}`, tool: 'echo', input: n }] };
  });
  // Each look at the checkpoint reads the whole conversation, which would slow the task that it waits for.
  await lastTurn.reached;
  await until(task, ({ wait }) => wait);
  await task.pause();
  const checkpoint = await task.checkpoint();
  expect(checkpoint.conversation).toEqual(Array.from({ length: turns }, (_, n) => turn(n)));
  await task.resume({ checkpoint });
  await task.message('end');
  expect(await task.result()).toBe(turns);
  const runs = await runsOf(temporal, task.id);
  expect(runs.length).toBeGreaterThan(2);
  expect(runs.reduce((sum, { bytes }) => sum + bytes, 0) / turns).toBeLessThan(15_000);
});

test('under signals that never stop, runs roll over and each command applies once', async () => {
  const { buy, run } = counted(undefined, { deadline: '1h' });
  const { task, handle, runId } = await begin({ buy, echo }, ({ completed, messages, spend }) => {
    if (completed.buy) {
      if (messages.at(-1)?.body !== 'end') return { wait: { message: true } };
      return { done: messages.map(({ body }) => body) };
    }
    spend({ tokens: 7 });
    return { steps: [{ name: 'buy', tool: 'buy', input: 1 }] };
  });
  const asked = await heldFor(task, 'approval');
  let sent = 0;
  // Temporal turns a signal away while a run is closing. With its id, sending it again is safe.
  const signal = (name: string, payload: object): Promise<void> =>
    handle.signal(name, payload).catch((error) => {
      if (!/closing|busy/i.test(`${error.cause?.message}`)) throw error;
      return signal(name, payload);
    });
  /** Sends messages without a break, with the commands among them, until a new run has begun. */
  async function flood(commands: [string, object][]) {
    const before = await runId();
    let rolled = false;
    const watching = (async () => {
      while (!rolled) rolled = (await runId()) !== before;
    })();
    while (!rolled || commands.length > 0) {
      await signal('message', { id: `m${sent}`, body: sent++ });
      if (sent % 5 === 0 && commands.length > 0) await signal(...commands.shift()!);
    }
    await watching;
    return task.settled();
  }
  const raise: [string, object] = ['budget', { id: 'raise', cents: 100 }];
  const paused = await flood([raise, ['budget', { id: 'more', cents: 200 }], ['pause', { id: 'pause' }]]);
  expect(paused.holds).toEqual([asked, expect.objectContaining({ kind: 'operator' })]);
  const approved = await flood([raise, ['approve', { id: 'yes', request: asked.request, by: 'reviewer' }]]);
  expect(approved.holds).toMatchObject([{ kind: 'operator' }]);
  expect(run).not.toHaveBeenCalled();
  await task.resume();
  await task.message('end');
  expect(await task.result()).toEqual([...Array(sent).keys(), 'end']);
  expect(await task.checkpoint()).toMatchObject({
    budget: { micros: 2_000_000 },
    spend: { micros: 50_000, tokens: 7 },
  });
  expect(run).toHaveBeenCalledTimes(1);
});

test("an effect's 5 MB result survives a pause, and comes back from a child as the task's result", async () => {
  const big = 'é'.repeat(2_500_000);
  const { buy, run } = counted(() => big);
  const child = defineAgent({
    name: 'child',
    version: 1,
    input: z.any(),
    tools: { buy },
    plan: ({ results }) => (results.buy ? { done: results.buy } : { steps: [{ name: 'buy', tool: 'buy', input: 1 }] }),
  });
  const { task, handle } = await begin({ child }, ({ results, messages }) => {
    if (!results.get) return { steps: [{ name: 'get', tool: 'child', input: 1 }] };
    return messages.length ? { done: results.get } : { wait: { message: true } };
  });
  await until(task, ({ wait }) => wait);
  await task.pause();
  expect(await handle.query('checkpoint')).toMatchObject({ omitted: ['result of step get'] });
  await task.resume({ checkpoint: await task.checkpoint() });
  await task.message('end');
  expect((await task.result()) === big).toBe(true);
  expect(run).toHaveBeenCalledTimes(1);
});

test('a wide batch rolls over half way, and applies each effect once', async () => {
  const width = FULL ? LIMITS.batch : 100;
  const { buy, run } = counted();
  const { task, temporal } = await begin({ buy }, ({ completed }) =>
    completed.s0
      ? { done: Object.keys(completed).length }
      : { steps: Array.from({ length: width }, (_, n) => ({ name: `s${n}`, tool: 'buy', input: n })) },
  );
  expect(await task.result()).toBe(width);
  expect(run).toHaveBeenCalledTimes(width);
  expect((await runsOf(temporal, task.id)).length).toBeGreaterThan(1);
});
