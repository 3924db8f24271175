import { defineAgent, effect, tool, type Budget, type Json, type Tools } from 'holdpoint';
import { summariser, toolLoop, type ToolLoopOptions } from 'holdpoint/ai';
import { z } from 'zod';
import { setModelCallInterceptor } from '../../src/agent/model-calls';
import { LIMITS } from '../../src/protocol/limits';
import { heldFor } from '../../src/testing/held-for';
import { scriptedModel, type Script, type ScriptedTurn } from '../../src/testing/scripted-model';
import { latch, scenario } from './support/scenario';

const call = (tool: string, input: unknown = {}) => ({ calls: [{ tool, input }] });
const echo = tool({ input: z.object({ n: z.int() }), run: ({ n }) => n });

function purchases(approval = false) {
  const bought: unknown[] = [];
  return { bought, buy: effect({ input: z.object({}), approval, run: (order) => bought.push(order) }) };
}

async function begin(
  tools: Tools,
  script: Script,
  options: Partial<ToolLoopOptions<string, any>> = {},
  budget?: Budget,
) {
  const asked: ScriptedTurn[] = [];
  const model = scriptedModel((turn) => {
    asked.push(turn);
    const line = typeof script === 'function' ? script : script[turn.turn]!;
    return typeof line === 'function' ? line(turn) : line;
  });
  const plan = toolLoop({ model, ...options });
  const agent = defineAgent({ name: 'buyer', version: 1, input: z.string(), tools, plan });
  const { start, advance } = await scenario({ agents: [agent] });
  const again = () => start(agent, 'Go.', { budget });
  return { task: await again(), again, asked, advance };
}

afterEach(() => setModelCallInterceptor(undefined));

test('results go back in the order of the calls, whichever ends first', async () => {
  const slow = latch();
  const tools = { echo, slow: tool({ input: z.string(), run: (word) => slow.pass().then(() => word) }) };
  const batch = { calls: [...call('slow', { input: 'first' }).calls, ...call('echo', { n: 2 }).calls] };
  const { task } = await begin(tools, [batch, ({ results }) => results.map(({ value }) => value).join()]);
  expect((await task.checkpoint()).completed).toMatchObject([{ name: 'echo-1.2' }]);
  slow.open();
  expect(await task.result()).toBe('first,2');
});

test('a reply that arrives during a pause is saved, and its calls wait', async () => {
  const [thinking, { buy, bought }] = [latch(), purchases()];
  const { task, asked } = await begin({ buy }, [() => thinking.pass().then(() => call('buy')), 'Done.']);
  await thinking.reached;
  await task.pause({ wait: false });
  thinking.open();
  expect(await task.settled()).toMatchObject({ status: 'paused', pending: [{ name: 'buy-1.1' }] });
  expect(bought).toHaveLength(0);
  await task.resume();
  expect(await task.result()).toBe('Done.');
  expect([bought.length, asked.length]).toEqual([1, 2]);
});

test('the same purchase under a new call id every turn trips a hold', async () => {
  const { buy, bought } = purchases();
  const { task } = await begin({ buy }, ({ turn }) => (turn < 3 ? call('buy') : 'Done.'), {}, { repeats: 3 });
  expect(await heldFor(task, 'budget')).toMatchObject({ limit: 'repeats' });
  expect(bought).toHaveLength(2);
  await task.budget({ repeats: 4 });
  expect(await task.result()).toBe('Done.');
});

test('a rejected purchase is put to reviewers twice at most, until a person says something', async () => {
  const { buy, bought } = purchases(true);
  const { task, asked } = await begin({ buy }, ({ results }) =>
    results[0]?.isError === false ? 'Done.' : call('buy'),
  );
  for (const step of ['buy-1.1', 'buy-2.1'])
    await task.reject((await heldFor(task, 'approval', { step })).request, { by: 'reviewer' });
  expect((await heldFor(task, 'failure')).reason).toMatch(/4 replies in a row.*rejected twice/);
  expect(asked).toHaveLength(6);
  await task.message('You may ask once more.');
  await task.resume();
  await task.approve((await heldFor(task, 'approval')).request, { by: 'reviewer' });
  expect(await task.result()).toBe('Done.');
  expect(bought).toHaveLength(1);
});

test('an effect that threw is not shown to the model as failed', async () => {
  const buy = effect({ input: z.object({}), run: () => Promise.reject(new Error('connection reset')) });
  const { task, asked } = await begin({ buy }, [call('buy'), ({ results }) => String(results[0]!.value)]);
  const { request } = await heldFor(task, 'in-doubt');
  expect(asked).toHaveLength(1);
  await task.resolve(request, { by: 'operator', applied: true, result: 'receipt' });
  expect(await task.result()).toBe('receipt');
});

test('spent tokens hold the task before its next step, and the reply is kept', async () => {
  const costly = { ...call('echo', { n: 1 }), usage: { input: 900, output: 200 } };
  const { task, asked } = await begin({ echo }, [costly, 'Done.'], {}, { tokens: 1000 });
  expect(await heldFor(task, 'budget')).toMatchObject({ limit: 'tokens', used: 1100 });
  await task.budget({ tokens: 2000 });
  expect(await task.result()).toBe('Done.');
  expect(asked).toHaveLength(2);
});

test('an answer with a schema must come through its tool, and alone', async () => {
  const early = { calls: [...call('final_answer', { input: [1] }).calls, ...call('echo', { n: 2 }).calls] };
  const script = ['It is 2.', early, call('final_answer', { input: [2] })];
  const { task, asked } = await begin({ echo }, script, { output: z.array(z.int()) });
  expect(await task.result()).toEqual([2]);
  expect(asked[1]!.said).toMatch(/final_answer/);
  expect(asked[2]!.results).toMatchObject([{ isError: true, value: expect.stringMatching(/alone/) }, { value: 2 }]);
});

test('a conversation waits for each message, and takes those sent while it is paused or thinking', async () => {
  const thinking = latch();
  const script: Script = async ({ said }) => {
    if (said === 'two') await thinking.pass();
    return said === '{"bye":true}' ? call('final_answer', { ok: true }) : `Heard ${said}.`;
  };
  const options = { converse: true, prompt: () => [], output: z.object({ ok: z.boolean() }) };
  const { task, asked } = await begin({}, script, options);
  expect(await task.checkpoint()).toMatchObject({ wait: { message: true } });
  await task.message('one');
  expect(await task.checkpoint()).toMatchObject({ artifacts: { reply: 'Heard one.' }, wait: { message: true } });
  await task.pause();
  await task.message('two');
  expect(await task.checkpoint()).toMatchObject({ status: 'paused', messages: [{ body: 'two' }] });
  await task.resume();
  await thinking.reached;
  await task.message({ bye: true });
  thinking.open();
  expect(await task.result()).toEqual({ ok: true });
  expect(asked.map(({ said }) => said)).toEqual(['one', 'two', '{"bye":true}']);
});

test('a conversation that falls idle is asked for its answer', async () => {
  const script: Script = ['Which tea?', ({ said }) => call('final_answer', { input: said })];
  const { task, asked, advance } = await begin({}, script, { converse: { idle: '1h' }, output: z.string() });
  await advance(3_600_000 - 1);
  expect(asked).toHaveLength(1);
  await advance(1);
  expect(asked).toHaveLength(2);
  expect(await task.result()).toMatch(/No reply came/);
});

test('step names stay unique through compaction, and a recording replays with no model call', async () => {
  const recorded = new Map<number, Json>();
  setModelCallInterceptor(async ({ call }, make) => recorded.get(call) ?? recorded.set(call, await make()).get(call)!);
  const script: Script = ({ said, results }) => {
    const n = Number(results[0]?.value ?? 0);
    return said.startsWith('Summarise') ? 'Counting.' : n < 4 ? call('echo', { n: n + 1 }) : 'Done.';
  };
  const { task, again, asked } = await begin({ echo }, script, { compact: summariser({ tokens: 1, keep: 1 }) });
  expect(await task.result()).toBe('Done.');
  const { conversation, completed } = await task.checkpoint();
  expect(completed.map(({ name }) => name)).toEqual(['echo-1.1', 'echo-2.1', 'echo-4.1', 'echo-6.1']);
  expect(conversation).toHaveLength(5);
  expect(await (await again()).result()).toBe('Done.');
  expect([asked.length, recorded.size]).toEqual([8, 8]);
});

test('a compact hook that parts a call from its result is refused, and nothing is lost', async () => {
  let broken = true;
  const compact = ({ messages }) => (broken && messages.length > 1 ? messages.slice(-1) : undefined);
  const { task, asked } = await begin({ echo }, [call('echo', { n: 1 }), 'Done.'], { compact });
  expect((await heldFor(task, 'failure')).reason).toMatch(/compact hook returned.*without its call, at message 0/);
  broken = false;
  await task.resume();
  expect(await task.result()).toBe('Done.');
  expect(asked[1]!.messages).toHaveLength(3);
});

test('a 5 MB result reaches the model whole', async () => {
  const dump = tool({ input: z.object({}), run: () => 'x'.repeat(5_000_000) });
  const { task } = await begin({ dump }, [call('dump'), ({ results }) => `${String(results[0]!.value).length}`]);
  expect(await task.result()).toBe('5000000');
});

test('calls past the limit of a batch get a result that says so', async () => {
  const calls = Array.from({ length: LIMITS.batch + 1 }, (_, n) => ({ tool: 'echo', input: { n: n || 'bad' } }));
  const thinking = latch();
  const { task } = await begin({ echo }, [() => thinking.pass().then(() => ({ calls }))]);
  await thinking.reached;
  await task.pause({ wait: false });
  thinking.open();
  const { pending, queues } = await task.settled();
  expect(pending).toHaveLength(LIMITS.batch - 1);
  expect(queues.toolLoop).toMatchObject({
    refused: { 0: expect.stringMatching(/invalid/), 500: expect.stringMatching(/Only 500 calls/) },
  });
  await task.cancel();
});

test.each([
  [{ model: {} }, /toolLoop\.model: expected an AI SDK language model/],
  [{ prices: { input: -1, output: 1 } }, /toolLoop\.prices\.input/],
  [{ settings: { tools: {} } }, /toolLoop\.settings/],
  [{ converse: { idle: 'soon' } }, /toolLoop\.converse/],
  [{ system: 'Hello' }, /"system"/],
])('the options %j are refused', (options: any, message) => {
  expect(() => toolLoop({ model: scriptedModel([]), ...options })).toThrow(message);
});

test("the loop leaves an agent's state alone, and is typed from its input and output", async () => {
  const agent = defineAgent({
    name: 'typed',
    version: 1,
    input: z.object({ topic: z.string() }),
    state: { schema: z.strictObject({ mine: z.int() }), initial: { mine: 1 } },
    tools: { echo },
    plan: toolLoop({
      model: scriptedModel([({ said }) => call('final_answer', { said })]),
      prompt: ({ topic }) => topic.toUpperCase(),
      output: z.object({ said: z.string() }),
    }),
  });
  const { start } = await scenario({ agents: [agent] });
  const task = await start(agent, { topic: 'tea' });
  expect((await task.result()).said).toBe('TEA');
  expect((await task.checkpoint()).state).toEqual({ mine: 1 });
});
