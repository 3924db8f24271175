import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAI } from '@ai-sdk/openai';
import { generateText, jsonSchema, Output, tool, ToolLoopAgent } from 'ai';
import { wrapAgent } from 'holdpoint/ai';
import { z } from 'zod';
import { Order, shopClient } from '../../examples/services/shop-client';
import type { Lines } from '../ai/fixtures/provider';
import { latch, onEnd } from '../support/rig';
import { staged } from './bench';
import { MICROS, order } from './cases';

const DONE = { text: 'Done.' };
const by = 'reviewer';

function partsOn({ provider: baseURL, shop: url }: { provider: string; shop: string }) {
  const shop = shopClient(url);
  const purchase = (more = {}) => tool({ inputSchema: Order, execute: (order) => shop.buy(order), ...more });
  const openai = createOpenAI({ baseURL, apiKey: 'test' });
  return { shop, purchase, openai, anthropic: createAnthropic({ baseURL, apiKey: 'test' }) };
}

/** `make` gives the agent's settings. */
function wrapped(lines: Lines, make: (parts: ReturnType<typeof partsOn>) => object, options = {}) {
  return staged(lines, (urls) => {
    const parts = partsOn(urls);
    const agent = new ToolLoopAgent({
      model: parts.openai('gpt-4.1'),
      tools: { purchase: parts.purchase() },
      ...make(parts),
    });
    return wrapAgent(agent, { name: 'shopper', version: 1, ...options });
  });
}

test("a model that prepareStep picks is recorded and priced, and Anthropic's signature outlives a replay", async () => {
  const thought = { text: 'It is cheap.', signature: 'EqQBCkgIARAB' };
  const on = await wrapped([{ thought, calls: [order()] }, DONE], ({ anthropic, purchase }) => ({
    tools: { purchase: purchase({ needsApproval: true }) },
    prepareStep: () => ({ model: anthropic('claude-sonnet-4-5') }),
  }));
  const task = await on.start();
  const { request } = await on.heldFor(task, 'approval');
  await on.redeploy();
  await task.approve(request, { by });
  await on.finished(task);
  expect(on.requests[1]!.body.messages[1].content[0]).toMatchObject({ signature: thought.signature });
  expect((await task.checkpoint()).spend.micros).toBe(2 * (100 * 3 + 10 * 15));
});

test('a schema is applied once, to what the reviewer approved, and the rule sees what it gives', async () => {
  const inputSchema = z.object({ sku: z.string(), cents: z.int().transform((dollars) => dollars * 100) });
  const on = await wrapped([{ calls: [order('tea', 60)] }, DONE], ({ purchase }) => ({
    tools: { purchase: purchase({ inputSchema, needsApproval: async ({ cents }) => cents > 50_00 }) },
  }));
  const task = await on.start();
  const { request } = await on.heldFor(task, 'approval');
  expect((await task.checkpoint()).pending[0]!.effective).toEqual({ sku: 'tea', cents: 60_00 });
  await task.approve(request, { by });
  await on.finished(task);
  expect(on.bought()).toEqual(['tea 6000']);
});

test('repeated call ids, an unknown tool and a malformed answer do not stop the task', async () => {
  const calls = [{ ...order('a'), id: 'same' }, { ...order('b'), id: 'same' }, { tool: 'steal' }];
  const replies = [{ calls }, { text: '{"bought":"two"}' }, { text: '{"bought":2}' }];
  const output = Output.object({ schema: z.object({ bought: z.int() }) });
  const on = await wrapped(
    (_, count) => replies[count - 1]!,
    ({ openai }) => ({ model: openai.chat('gpt-4.1'), output }),
  );
  const task = await on.start();
  expect(await on.finished(task)).toEqual({ bought: 2 });
  expect(on.bought().sort()).toEqual(['a 12000', 'b 12000']);
  expect((await task.checkpoint()).spend.micros).toBe(3 * MICROS);
});

test('a repair is made once, however often the task is replayed', async () => {
  const repair = jest.fn(async ({ toolCall }) => ({ ...toolCall, input: JSON.stringify(order().input) }));
  const on = await wrapped([{ calls: [{ tool: 'purchase', input: { sku: 'tea' } }] }, DONE], ({ purchase }) => ({
    tools: { purchase: purchase({ needsApproval: true }) },
    experimental_repairToolCall: repair,
  }));
  const task = await on.start();
  const { request } = await on.heldFor(task, 'approval');
  await on.redeploy();
  await task.approve(request, { by });
  await on.finished(task);
  expect([repair.mock.calls.length, on.bought()]).toEqual([1, ['tea 12000']]);
});

test('a repair that asks the model again, with the tools, runs none of them', async () => {
  const replies = [{ calls: [{ tool: 'purchase', input: { sku: 'tea' } }] }, { calls: [order()] }, DONE];
  const on = await wrapped(
    (_, count) => replies[count - 1]!,
    ({ openai }) => ({
      async experimental_repairToolCall({ toolCall, tools, messages }) {
        const { toolCalls } = await generateText({ model: openai('gpt-4.1'), messages, tools });
        return { ...toolCall, input: JSON.stringify(toolCalls[0]!.input) };
      },
    }),
  );
  await on.finished(await on.start());
  expect(on.bought()).toEqual(['tea 12000']);
});

test('a call that was turned away is not run by a replay that would let it through', async () => {
  let checks = 0;
  const validate = async (value) =>
    checks++ > 0 ? { success: true as const, value } : { success: false as const, error: new Error('Try again.') };
  const inputSchema = jsonSchema(z.toJSONSchema(Order) as any, { validate });
  const on = await wrapped(
    [{ calls: [order()] }, { calls: [order()] }, { calls: [order('gold')] }, DONE],
    ({ purchase }) => ({ tools: { purchase: purchase({ inputSchema, needsApproval: ({ sku }) => sku === 'gold' }) } }),
  );
  const task = await on.start();
  const { request } = await on.heldFor(task, 'approval');
  await on.redeploy();
  await task.approve(request, { by });
  await on.finished(task);
  expect(on.bought()).toEqual(['tea 12000', 'gold 12000']);
});

test('parallel calls keep their steps when a callback lets them begin in another order', async () => {
  let slow = 'a';
  const on = await wrapped([{ calls: [order('a'), order('b')] }, DONE], ({ purchase }) => {
    const other = latch();
    return {
      tools: { purchase: purchase({ needsApproval: ({ sku }) => (sku === slow || other.open(), true) }) },
      experimental_onToolCallStart: ({ toolCall }) => toolCall.input.sku === slow && other.pass(),
    };
  });
  const task = await on.start();
  const { request } = await on.heldFor(task, 'approval');
  slow = 'b';
  await on.redeploy();
  await task.approve(request, { by });
  await task.approve((await on.heldFor(task, 'approval')).request, { by });
  await on.finished(task);
  expect(on.bought().sort()).toEqual(['a 12000', 'b 12000']);
});

test.each([
  ['required', DONE],
  [{ type: 'tool', toolName: 'purchase' }, { calls: [{ tool: 'other' }] }],
])('a reply that ignores the toolChoice %j is asked for again', async (toolChoice, wrong) => {
  const on = await wrapped(
    (_, count) => (count === 1 ? wrong : { calls: [order()] }),
    () => ({ toolChoice, stopWhen: () => true }),
  );
  await on.finished(await on.start());
  expect([on.requests.length, on.bought()]).toEqual([2, ['tea 12000']]);
});

test('toolApproval sees the context that prepareStep has set', async () => {
  const on = await wrapped([{ calls: [order()] }, DONE], () => ({
    runtimeContext: { trusted: true },
    prepareStep: () => ({ runtimeContext: { trusted: false } }),
    toolApproval: ({ runtimeContext }) => (runtimeContext.trusted ? 'approved' : 'user-approval'),
  }));
  await on.heldFor(await on.start(), 'approval');
  expect(on.bought()).toEqual([]);
});

test("needsApproval sees the context that the tool's override gives", async () => {
  const needsApproval = ({ cents }, { experimental_context }) => cents > experimental_context?.limit;
  const on = await wrapped(
    [{ calls: [order()] }, DONE],
    ({ purchase }) => ({ tools: { purchase: purchase({ needsApproval }) } }),
    { tools: { purchase: { context: { limit: 50_00 } } } },
  );
  await on.heldFor(await on.start(), 'approval');
  expect(on.bought()).toEqual([]);
});

test("a model that prepareStep names comes from the SDK's default provider", async () => {
  onEnd(() => (globalThis.AI_SDK_DEFAULT_PROVIDER = undefined));
  const on = await wrapped([DONE], ({ openai }) => {
    globalThis.AI_SDK_DEFAULT_PROVIDER = openai;
    return { prepareStep: () => ({ model: 'gpt-4.1-mini' }) };
  });
  const task = await on.start();
  await on.finished(task);
  expect((await task.checkpoint()).spend.micros).toBe(100 * 0.4 + 10 * 1.6);
});

const HOSTED_MCP = { anthropic: { mcpServers: [{ type: 'url', name: 'shop', url: 'http://127.0.0.1/mcp' }] } };

test.each([[() => ({ prepareStep: () => ({ providerOptions: HOSTED_MCP }) }), /mcpServers.*provider/, 0]])(
  'what shows only in a run holds the task: %#',
  async (make, reason, requests) => {
    const on = await wrapped([{ calls: [order()] }, DONE], make);
    expect((await on.heldFor(await on.start(), 'failure')).reason).toMatch(reason);
    expect([on.requests.length, on.bought()]).toEqual([requests, []]);
  },
);

test("the task's input gives the prompt, the call options and, through prepareCall, the tools' context", async () => {
  const on = await wrapped(
    [{ calls: [order()] }, DONE],
    ({ purchase, shop }) => ({
      callOptionsSchema: z.object({ team: z.string() }),
      prepareCall: ({ options, ...call }) => ({
        ...call,
        instructions: `For ${options.team}.`,
        experimental_context: options,
      }),
      tools: {
        purchase: purchase({
          execute: (order, { experimental_context: { team }, messages }) =>
            shop.buy({ ...order, sku: `${team}: ${messages[0].content}` }),
        }),
      },
    }),
    {
      input: z.object({ sku: z.string(), team: z.string() }),
      prompt: ({ sku }) => `Buy ${sku}.`,
      options: ({ team }) => ({ team }),
    },
  );
  await on.finished(await on.start({ input: { sku: 'tea', team: 'sales' } }));
  expect(JSON.stringify(on.requests[0]!.items)).toMatch(/For sales\..*Buy tea\./);
  expect(on.bought()).toEqual(['sales: Buy tea. 12000']);
});

test('a tool that prepareCall adds holds the task before the model is asked', async () => {
  const on = await wrapped([DONE], ({ purchase }) => ({
    prepareCall: (call) => ({ ...call, tools: { late: purchase() } }),
  }));
  expect((await on.heldFor(await on.start(), 'failure')).reason).toMatch(/prepareCall gave a tool late/);
  expect(on.requests).toEqual([]);
});

test('a cancel undoes a wrapped tool', async () => {
  const refunded: unknown[] = [];
  const tools = { purchase: { approval: ({ sku }) => sku === 'gold', undo: (_, { id }) => refunded.push(id) } };
  const on = await wrapped([{ calls: [order()] }, { calls: [order('gold')] }], () => ({}), { tools });
  const task = await on.start();
  await on.heldFor(task, 'approval');
  await task.cancel();
  expect(refunded).toEqual(['charge-1']);
});

test.each([
  [{ generate: () => undefined, tools: {} }, {}, /takes a ToolLoopAgent/],
  [new ToolLoopAgent({ model: 'a/b', tools: { ask: tool({ inputSchema: Order }) } }), {}, /ask has no execute/],
  [new ToolLoopAgent({ model: 'a/b', providerOptions: HOSTED_MCP }), {}, /mcpServers.*provider/],
  [new ToolLoopAgent({ model: 'a/b' }), { promt: () => '' }, /promt/],
  [new ToolLoopAgent({ model: 'a/b' }), { prices: { input: 1 } }, /prices/],
  [new ToolLoopAgent({ model: 'a/b' }), { tools: 'all' }, /tools/],
])('a mistake is named when the agent is wrapped: %#', (agent: any, options: any, reason) => {
  expect(() => wrapAgent(agent, { name: 'shopper', version: 1, ...options })).toThrow(reason);
});
