import { createOpenAI } from '@ai-sdk/openai';
import { jsonSchema, Output, tool as aiTool } from 'ai';
import { effect, tool } from 'holdpoint';
import { aiTools, summariser } from 'holdpoint/ai';
import { Agent } from 'undici';
import { z } from 'zod';
import { z as z3 } from 'zod/v3';
import { startJsonServer } from '../../examples/services/json-server';
import { modelOn } from '../ai/fixtures/buyer';
import { refusal, WIRES } from '../ai/fixtures/provider';
import { afterTest, call, DONE, loop } from './bench';

Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false });

const by = 'reviewer';
const responses = (baseURL: string) => createOpenAI({ baseURL, apiKey: 'test' })('gpt-5');
const PNG = Buffer.from('iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB', 'base64');

function refunds(approval = false) {
  const made: unknown[] = [];
  const refund = effect({
    input: z.object({ id: z.union([z.number(), z.string()]) }),
    approval,
    run: ({ id }) => made.push(id),
  });
  return { made, refund };
}

describe.each(WIRES)('on the %s wire', (wire) => {
  test('no tool acts on an id that was rounded, and the model is told without being shown it', async () => {
    const { made, refund } = refunds();
    const find = tool({ input: z.object({ id: z.number() }), run: ({ id }) => `Found ${id}.` });
    const long = { input: JSON.parse('{"id": 1234567890123456789}'), raw: '{"id": 1234567890123456789}' };
    const calls = [
      { tool: 'refund', ...long },
      { tool: 'find', ...long },
      { tool: 'find', input: { id: 6.02e23 } },
    ];
    const on = await loop(wire, [{ calls }, call('refund', { id: '1234567890123456789' }), DONE], { refund, find });
    await on.finished();
    expect(made).toEqual(['1234567890123456789']);
    const told = expect.stringMatching(/Nothing ran.*as a string/);
    expect(on.told(1)).toEqual([told, told, 'Found 6.02e+23.']);
    expect(on.told(1).join()).not.toContain('456800');
  });

  test.each([
    ['empty', {}, /It was empty/],
    ['blank, with only reasoning', { text: ' \n', thought: { text: 'Hm.', signature: 'c2ln' } }, /It was empty/],
    ['broken off', { text: 'The total is 1', brokenOff: true }, /broke off/],
    ['broken off in a call', { ...call('refund', { id: 1 }), brokenOff: true }, /broke off/],
  ])('a reply that is %s is a stall, and then a hold', async (_, line, reason) => {
    const { made, refund } = refunds();
    const on = await loop(wire, (_, count) => (count <= 4 ? line : DONE), { refund });
    expect((await on.held('failure')).reason).toMatch(reason);
    expect(on.sent()).toMatch(/could not be used/);
    await on.task.resume();
    expect([await on.finished(), made, on.faults]).toEqual(['Done.', [], []]);
  });

  test('a conversation from another provider can be sent, whatever calls it has', async () => {
    const { refund } = refunds(true);
    const calls = [
      ...['', '""', '[1]', 'null', '{"id": '].map((raw) => ({ tool: 'refund', raw })),
      { tool: 'multi_tool_use.parallel', id: 'functions.x:0' },
      { tool: 'refund', input: { id: 1 } },
    ];
    const on = await loop('openai', [{ text: ' ', calls }, DONE], { refund });
    const { request } = await on.held('approval');
    await on.task.message('Half an emoji: \ud83d');
    await on.deploy({ model: modelOn(wire, on.url) });
    await on.task.approve(request, { by });
    expect([await on.finished(), on.told().length, on.faults]).toEqual(['Done.', 7, []]);
  });

  test('a prompt can have bytes, a URL and a system message', async () => {
    const content = [
      { type: 'image', image: PNG },
      { type: 'image', image: new URL(`data:image/png;base64,${PNG.toString('base64')}`) },
      { type: 'file', data: new Uint8Array(PNG).buffer, mediaType: 'image/png' },
    ];
    const prompt = () =>
      [
        { role: 'system', content: 'Be brief.' },
        { role: 'user', content },
      ] as any;
    const on = await loop(wire, [DONE], {}, { prompt });
    await on.finished();
    expect(on.sent().split(PNG.toString('base64'))).toHaveLength(4);
  });
});

test('digits that a fraction would lose keep an effect from running, where the wire shows them', async () => {
  const { made, refund } = refunds();
  const on = await loop(
    'openai',
    [call('refund', {}, '{"id": 1.000000000000000001}'), call('refund', {}, '{"id": 1.50}'), DONE],
    { refund },
  );
  await on.finished();
  expect([made, on.told(1)]).toEqual([[1.5], [expect.stringMatching(/1.000000000000000001 cannot be kept exactly/)]]);
});

test.each([
  ['Request too large for gpt-5 on tokens per min (TPM): Limit 30000, Requested 51234.', /request alone is over/],
  ["This request would exceed your account's monthly spend limit.", /out of credit or quota/],
  ['Quota exceeded for metric: generate_content_requests, limit: 0', /out of credit or quota/],
])('a 429 that no wait mends holds at once: %s', async (message, reason) => {
  const on = await loop('openai', (_, count) => (count === 1 ? refusal(429, 'rate_limit_error', message) : DONE));
  expect((await on.held('failure')).reason).toMatch(reason);
  await on.task.resume();
  expect(await on.finished()).toBe('Done.');
});

describe('signed thinking', () => {
  const thinking = (n: number) => ({
    thought: { text: `Thought ${n}.`, signature: `signature-${n}` },
    ...call('refund', { id: n }),
  });

  test('is dropped once, when a deploy has changed what came before it', async () => {
    const { made, refund } = refunds(true);
    const on = await loop('anthropic', [thinking(0), thinking(1), DONE], { refund }, { instructions: 'Old.' });
    const { request } = await on.held('approval');
    await on.deploy({ instructions: 'New.' });
    await on.task.approve(request, { by });
    await on.task.approve((await on.held('approval')).request, { by });
    await on.finished();
    expect([made, on.faults.length, on.sent().match(/signature-\d/g)]).toEqual([[0, 1], 1, ['signature-1']]);
  });

  test('survives a summary, which has no file in it', async () => {
    const { made, refund } = refunds();
    const prompt = () => [{ role: 'user', content: [{ type: 'image', image: PNG, mediaType: 'image/png' }] }] as any;
    let summarised = '';
    const lines = ({ tools, body }, count) => {
      if (tools.length === 0) return ((summarised = JSON.stringify(body)), { text: 'Two were refunded.' });
      return summarised ? DONE : { ...thinking(count), usage: { input: count * 1000, output: 10 } };
    };
    const on = await loop('anthropic', lines, { refund }, { prompt, compact: summariser({ tokens: 2500, keep: 2 }) });
    expect([await on.finished(), made]).toEqual(['Done.', [1, 2, 3]]);
    expect(summarised).toContain('[image/png, not shown]');
    expect(summarised).not.toContain(PNG.toString('base64'));
  });
});

test.each([
  [undefined, false, 0],
  [{ openai: { store: true } }, true, 1],
])("on OpenAI's Responses API, a month's pause loses nothing (options %j)", async (providerOptions, store, refused) => {
  const { made, refund } = refunds(true);
  const first = {
    thought: { text: 'Hm.', signature: 'sealed' },
    text: 'I will refund it.',
    ...call('refund', { id: 1 }),
  };
  const on = await loop(responses, [first, DONE], { refund }, { settings: { providerOptions } });
  const { request } = await on.held('approval');
  on.expire();
  await on.task.approve(request, { by });
  await on.finished();
  expect([made, on.requests[1]!.body.store, on.faults.length]).toEqual([[1], store, refused]);
  expect(on.sent()).toContain('I will refund it.');
  expect(on.sent().includes('sealed')).toBe(!store);
});

test("a model call outlasts fetch's own timeout, and other requests keep it", async () => {
  const dispatcher = new Agent({ headersTimeout: 1 });
  afterTest(() => dispatcher.destroy());
  const impatient = (url, init?) => fetch(url, { ...init, dispatcher });
  const silent = await startJsonServer(() => new Promise(() => undefined));
  afterTest(silent.stop);
  let other: unknown;
  const on = await loop(
    (baseURL) => createOpenAI({ baseURL, apiKey: 'test', fetch: impatient }).chat('gpt-4.1'),
    async () => {
      // This starts later, so the model call has waited longer by the time it is given up on.
      other = await impatient(silent.url).catch((error) => String(error.cause));
      return DONE;
    },
  );
  expect([await on.finished(), other, on.requests.length]).toEqual([
    'Done.',
    expect.stringContaining('HeadersTimeoutError'),
    1,
  ]);
});

describe('an output', () => {
  const shape = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] } as const;
  const tree = z.union([z.int(), z.array(z.lazy(() => tree))]);
  test.each([
    ['zod 3', z3.object({ n: z3.number().default(1) }), { n: 'x' }, {}, { n: 1 }],
    ['JSON Schema', jsonSchema(shape as any), {}, { n: 1 }, { n: 1 }],
    ['async', z.object({ n: z.int().refine(async (n) => n > 0) }), { n: 0 }, { n: 1 }, { n: 1 }],
    [
      'a date',
      z.object({ at: z.coerce.date() }),
      { at: 'x' },
      { at: '2030-01-01' },
      { at: '2030-01-01T00:00:00.000Z' },
    ],
    ['recursive', tree, { input: ['x'] }, { input: [1, [2]] }, [1, [2]]],
    ['Output.object', Output.object({ schema: z.object({ n: z.int() }) }), {}, { n: 1 }, { n: 1 }],
    ['Output.array', Output.array({ element: z.int() }), { elements: ['x'] }, { elements: [1] }, [1]],
    ['Output.choice', Output.choice({ options: ['a', 'b'] }), { result: 'c' }, { result: 'b' }, 'b'],
  ])('can be %s', async (_, output, wrong, right, result) => {
    const on = await loop(
      'anthropic',
      [call('final_answer', wrong), call('final_answer', right)],
      {},
      { output: output },
    );
    expect([await on.finished(), on.told()]).toEqual([result, [expect.stringMatching(/invalid/)]]);
  });

  test('of text needs no tool, and neither has a conversation without one', async () => {
    const on = await loop('anthropic', [DONE], {}, { output: Output.text(), converse: { idle: 1 } });
    expect([await on.task.result(), on.requests[0]!.tools]).toEqual(['Done.', []]);
  });
});

test("an AI SDK tool's schema can be async, zod 3, or no object", async () => {
  const execute = (input) => input;
  const tools = aiTools({
    checked: aiTool({
      inputSchema: z.object({ n: z.int().refine(async (n) => n > 0, 'too few'), m: z.int().default(7) }),
      execute,
    }),
    old: aiTool({ inputSchema: z3.object({ n: z3.number().default(3) }), execute }),
    word: aiTool({ inputSchema: z.string(), execute }),
  });
  const calls = [
    ['checked', { n: 1 }],
    ['checked', { n: 0 }],
    ['old', {}],
    ['word', { input: 'hi' }],
  ] as const;
  const on = await loop('anthropic', [{ calls: calls.map(([tool, input]) => ({ tool, input })) }, DONE], tools);
  await on.finished();
  expect(on.told()).toEqual([expect.stringContaining('"m":7'), expect.stringMatching(/too few/), '{"n":3}', 'hi']);
});

test("a holdpoint tool with an async schema is the developer's to mend, and the model is not blamed", async () => {
  const slow = tool({ input: z.object({}).refine(async () => true), run: () => 1 });
  const on = await loop('anthropic', [call('slow', {})], { slow });
  expect([(await on.held('failure')).reason, on.requests.length]).toEqual([
    expect.stringMatching(/slow has an async schema/),
    1,
  ]);
});
