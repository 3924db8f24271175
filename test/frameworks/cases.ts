// What every wrapped framework must do, in memory. These run outside jest, which cannot load some of the frameworks.
import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { trace } from '@opentelemetry/api';
import { memoryEnvironment } from 'holdpoint/testing';
import { startShop } from '../../examples/services/shop';
import { refusal, startProvider, type Lines } from '../ai/fixtures/provider';
import { eventsSoFar, eventsUntil, textIn } from '../support/events';
import { recordSpans } from '../support/tracing';
import { build, TOOLS, type Build, type Spec } from './subject';

export interface Bench {
  /** The name of a file in `subjects`, or what such a file exports. */
  subject: string | Build;
  onEnd: (close: () => unknown) => void;
}

export const order = (sku = 'tea', cents = 120_00) => ({ tool: 'purchase', input: { sku, cents } });
export const QUOTE = { calls: [{ tool: 'quote', input: { sku: 'tea' } }] };
const BUY = { calls: [order()] };
const CHEAP = { calls: [order('tea', 10_00)] };
const DONE = { text: 'Done.' };
/** Of one reply from gpt-4.1: 100 tokens at $2 a million, and 10 at $8. */
export const MICROS = 280;
const by = 'reviewer';

export async function stage({ subject, onEnd }: Bench, lines: Lines, spec: Partial<Spec> = {}) {
  const [shop, provider] = await Promise.all([startShop(), startProvider(lines)]);
  onEnd(() => Promise.all([shop.stop(), provider.stop()]));
  const make = () => build(subject, { ...spec, provider: provider.url, shop: shop.url }, onEnd);
  const env = await memoryEnvironment({ agents: [await make()] });
  onEnd(env.close);
  const start = (options = {}) => env.client.start('shopper', { id: 'task', input: 'Buy tea.', ...options });
  return {
    ...env,
    shop,
    start,
    requests: provider.requests,
    expire: provider.expire,
    /** New code, so that nothing can have been kept in memory. */
    redeploy: async () => env.deploy([await make()]),
    bought: () => shop.charges().map(({ sku, cents }) => `${sku} ${cents}`),
    /** What the latest request told the model of its calls. */
    told: () => provider.requests.at(-1)!.results.map(({ text }) => text),
    /** Fails at a hold, where `result` would wait. */
    async finished(task: Awaited<ReturnType<typeof start>>) {
      const { status, holds, error } = await task.settled();
      assert.deepEqual({ status, holds, error }, { status: 'completed', holds: [], error: undefined });
      return task.result();
    },
  };
}

export const CASES: Record<string, (bench: Bench) => Promise<void>> = {
  async "a tool's own flag asks a reviewer, who sees the conversation, and no reply is paid for twice"(bench) {
    const thought = { text: 'The price is fair.', signature: 'c2lnbmVk' };
    const on = await stage(bench, [QUOTE, { ...BUY, thought, text: 'I will buy it.' }, DONE]);
    const task = await on.start();
    const { request, tool } = await on.heldFor(task, 'approval');
    const { conversation, pending } = await task.checkpoint();
    assert.deepEqual([tool, pending[0]!.input, on.bought()], ['purchase', order().input, []]);
    assert.match(JSON.stringify(conversation), /"user".*Buy tea\..*quote.*12000.*I will buy it\./);
    await on.redeploy();
    await task.approve(request, { by });

    assert.equal(await on.finished(task), 'Done.');
    assert.deepEqual(on.bought(), ['tea 12000']);
    assert.match(on.told()[0]!, /charge-1/);
    assert.deepEqual(
      on.requests.map(({ turn }) => turn),
      [0, 1, 2],
    );
    const { spend, completed } = await task.checkpoint();
    assert.deepEqual([spend.tokens, spend.micros], [330, 3 * MICROS]);
    assert.deepEqual(
      completed.filter(({ key }) => key).map(({ tool }) => tool),
      ['purchase'],
    );
    assert.equal(on.shop.calls().filter(({ kind }) => kind === 'quote').length, 1);
  },

  async "a call that the tool's own rule lets through asks nobody, unless an override says so"(bench) {
    const on = await stage(bench, [CHEAP, DONE]);
    await on.finished(await on.start());
    assert.deepEqual(on.bought(), ['tea 1000']);

    const strict = await stage(bench, [CHEAP, DONE], { options: { tools: { purchase: { approval: true } } } });
    await strict.heldFor(await strict.start(), 'approval');
    assert.deepEqual(strict.bought(), []);
  },

  async 'parallel calls are approved, edited and rejected one by one, and the model hears of each'(bench) {
    const on = await stage(bench, [{ calls: [order('a'), order('b'), order('c')] }, { calls: [order('c')] }, DONE]);
    const task = await on.start();
    await on.heldFor(task, 'approval');
    const { holds, pending } = await task.checkpoint();
    const requestFor = (sku: string) => {
      const { name } = pending.find(({ input }) => (input as any).sku === sku)!;
      return (holds.find((hold: any) => hold.step === name) as any).request;
    };
    await task.reject(requestFor('c'), { by, reason: 'too dear' });
    await task.approve(requestFor('b'), { by, input: { sku: 'b', cents: 20_00 } });
    await on.redeploy();
    await task.approve(requestFor('a'), { by });

    await on.finished(task);
    assert.deepEqual(on.bought().sort(), ['a 12000', 'b 2000']);
    const [a, b, c] = on.requests[1]!.results.map(({ text }) => text);
    assert.match(a!, /charge-\d/);
    assert.match(b!, /changed this call's input.*2000.*charge-\d/s);
    assert.match(c!, /rejected by reviewer.*too dear/);
    // The second request for c reached no reviewer.
    assert.match(on.told()[0]!, /too dear/);
  },

  async 'a lost reply and a server error hold the task, and never reach the model'(bench) {
    const on = await stage(bench, [CHEAP, { calls: [order('milk', 5_00)] }, DONE]);
    on.shop.hooks.dropReply({ kind: 'charge' });
    on.shop.hooks.refuse(500, { sku: 'milk' });
    const task = await on.start();
    const lost = await on.heldFor(task, 'in-doubt');
    assert.equal(on.requests.length, 1);
    await task.resolve(lost.request, { by, applied: true, result: { id: 'found-by-hand' } });
    const broken = await on.heldFor(task, 'in-doubt');
    assert.equal(on.requests.length, 2);
    assert.match(on.told()[0]!, /found-by-hand/);
    await on.advance('5m');
    await task.resolve(broken.request, { by, applied: false, retry: false });

    await on.finished(task);
    assert.match(on.told()[0]!, /failed/);
    assert.deepEqual(on.bought(), ['tea 1000']);
  },

  async 'an error that proves nothing was done, and arguments that do not fit, go to the model'(bench) {
    const tools = { ...TOOLS, purchase: { notApplied: (error) => /answered 402/.test(error.message) } };
    const calls = [order('tea', 10_00), { tool: 'purchase', input: { sku: 'tea', cents: 'many' } }];
    const on = await stage(bench, [{ calls }, DONE], { options: { tools } });
    on.shop.hooks.refuse(402);
    await on.finished(await on.start());
    const texts = on.requests[1]!.results.sort((a, b) => a.id.localeCompare(b.id)).map(({ text }) => text);
    assert.match(texts[0]!, /402/);
    assert.match(texts[1]!, /cents|invalid/i);
    assert.equal(on.shop.calls().length, 1);
  },

  async "the framework's timers end neither a slow purchase nor a wait for approval"(bench) {
    const on = await stage(bench, [CHEAP, BUY, DONE], { variant: 'timers' });
    on.shop.hooks.delayReply(400, { kind: 'charge' });
    const task = await on.start();
    const { request } = await on.heldFor(task, 'approval');
    await sleep(300);
    await task.approve(request, { by });
    await on.finished(task);
    assert.deepEqual(on.bought(), ['tea 1000', 'tea 12000']);
    assert.deepEqual(
      on.requests.map(({ results }) => results.map(({ text }) => /charge-\d/.exec(text)?.[0])),
      [[], ['charge-1'], ['charge-2']],
    );
  },

  async 'no model call begins under a freeze'(bench) {
    const on = await stage(bench, [CHEAP, DONE]);
    const charging = on.shop.hooks.hold('after');
    const task = await on.start();
    await charging.reached;
    await on.client.fleet.pause('freeze', { by, wait: false });
    charging.release();
    await on.heldFor(task, 'fleet');
    await on.advance('1h');
    assert.equal(on.requests.length, 1);
    await on.client.fleet.resume('freeze', { by });
    await on.finished(task);
    assert.deepEqual([on.requests.length, on.bought()], [2, ['tea 1000']]);
  },

  async 'a money limit stops the next model call, and a model with no price is not called under one'(bench) {
    const on = await stage(bench, [{ ...QUOTE, usage: { input: 10_000, output: 0, cached: 2000 } }, DONE]);
    const task = await on.start({ budget: { cents: 1 } });
    await on.heldFor(task, 'budget');
    // Cached tokens cost $0.50 a million.
    assert.deepEqual([on.requests.length, (await task.checkpoint()).spend.micros], [1, 8000 * 2 + 2000 * 0.5]);
    await task.budget({ cents: 10 });
    await on.finished(task);

    const unlisted = await stage(bench, [DONE], { model: 'home-made' });
    const { reason } = await unlisted.heldFor(await unlisted.start({ budget: { cents: 1 } }), 'failure');
    assert.match(reason!, /no price is known for .*home-made/);
    assert.equal(unlisted.requests.length, 0);
    const prices = { 'home-made': { input: 1, output: 5 } };
    const priced = await stage(bench, [DONE], { model: 'home-made', options: { prices } });
    assert.equal((await (await priced.start({ budget: { cents: 1 } })).settled()).spend.micros, 150);
  },

  async 'a rate limit is waited out by the task, and a refused key or a reply that was cut off holds it'(bench) {
    const replies = [
      refusal(429, 'rate_limit_error', 'Slow down.', { 'retry-after': '3600' }),
      refusal(401, 'invalid_api_key', 'Wrong key.'),
      { ...CHEAP, cutOff: true },
      DONE,
    ];
    const on = await stage(bench, (_, count) => replies[count - 1]!);
    const began = on.now().getTime();
    const task = await on.start();
    assert.match((await on.heldFor(task, 'failure', { timeout: '2h' })).reason!, /refused the key/);
    assert.ok(on.now().getTime() - began >= 3600_000);
    await task.resume();
    assert.match((await on.heldFor(task, 'failure')).reason!, /cut off/);
    await task.resume();
    await on.finished(task);
    assert.deepEqual([on.requests.length, on.bought()], [4, []]);
  },

  async 'structured output is the result'(bench) {
    const on = await stage(bench, [CHEAP, { text: '{"bought":1}' }], { variant: 'output' });
    assert.deepEqual(await on.finished(await on.start()), { bought: 1 });
  },

  async "a sub-agent's purchase is approved, and its model calls are counted and made once"(bench) {
    // Mastra names a sub-agent's tool, and its argument, in its own way.
    const ask = (tool) => ({ tool, input: { [tool === 'buyer' ? 'input' : 'prompt']: 'Get the tea.' } });
    const inner = [BUY, { text: 'It is bought.' }];
    const lines = ({ tools, turn }) => (tools.includes('purchase') ? inner : [{ calls: [ask(tools[0])] }, DONE])[turn]!;
    const on = await stage(bench, lines, { variant: 'subagent' });
    const task = await on.start();
    const { request } = await on.heldFor(task, 'approval');
    await on.redeploy();
    await task.approve(request, { by });
    assert.equal(await on.finished(task), 'Done.');
    assert.match(on.told()[0]!, /It is bought/);
    assert.deepEqual([on.requests.length, on.bought()], [4, ['tea 12000']]);
    assert.equal((await task.checkpoint()).spend.micros, 4 * MICROS);
  },

  async "an MCP server's tool is an effect, and an error that it reports is a doubt"(bench) {
    const folder = mkdtempSync(join(tmpdir(), 'holdpoint-test-'));
    bench.onEnd(() => rmSync(folder, { recursive: true }));
    const mcpLog = join(folder, 'published');
    // Frameworks may put the server's name first.
    const lines = ({ tools, turn }) =>
      turn === 2
        ? DONE
        : {
            calls: [
              { tool: tools.find((name) => name.endsWith('publish')), input: { text: ['hello', 'throw'][turn] } },
            ],
          };
    const on = await stage(bench, lines, { variant: 'mcp', mcpLog, options: { tools: {} } });
    const task = await on.start();
    const { request } = await on.heldFor(task, 'in-doubt');
    assert.deepEqual([on.requests.length, /Published\./.test(on.told()[0]!)], [2, true]);
    await task.resolve(request, { by, applied: true, result: 'It went out.' });
    await on.finished(task);
    assert.match(on.told()[0]!, /It went out/);
    assert.deepEqual(readFileSync(mcpLog, 'utf8').match(/hello|throw/g), ['hello', 'throw']);
  },

  async "the model sees an MCP result's data, and no base64"(bench) {
    const lines = ({ tools, turn }) =>
      turn ? DONE : { calls: [{ tool: tools.find((name) => name.endsWith('report')) }] };
    const on = await stage(bench, lines, { variant: 'mcp', mcpLog: '', options: { tools: {} } });
    await on.finished(await on.start());
    assert.match(on.told()[0]!, /4711/);
    assert.doesNotMatch(JSON.stringify(on.requests[1]!.body), /UEsDBBQA/);
  },

  async 'no purchase is made on a number that was changed, and the model is told'(bench) {
    const buying = (cents: string) => ({ calls: [{ tool: 'purchase', raw: `{"sku":"tea","cents":${cents}}` }] });
    const on = await stage(bench, [
      buying('1234567890123456789'),
      buying('500.00000000000000001'),
      buying('500'),
      DONE,
    ]);
    await on.finished(await on.start());
    assert.deepEqual(on.bought(), ['tea 500']);
    assert.match(on.requests[1]!.results[0]!.text, /cannot be kept exactly|too large|too.big/i);
    assert.match(on.requests[2]!.results[0]!.text, /cannot be kept exactly/);
  },

  async 'an empty reply is asked for again, and then holds the task'(bench) {
    const lines = (_, count) => [{}, { text: ' ' }, {}, { calls: [{ tool: 'quote', raw: '' }] }][count - 1] ?? DONE;
    const on = await stage(bench, lines, { options: { model: { retry: { backoff: 1 } } } });
    const task = await on.start();
    assert.match((await on.heldFor(task, 'failure')).reason, /It was empty/);
    await task.resume();
    assert.equal(await on.finished(task), 'Done.');
  },

  async "a conversation goes on after a month's pause, and after its reasoning is refused"(bench) {
    const stale = refusal(400, 'invalid_request_error', 'The block is bound to a different conversation.');
    const thought = { text: 'The price is fair.', signature: 'c2lnbmVk' };
    const on = await stage(
      bench,
      (_, count) => [{ ...BUY, thought, text: 'I will buy it.' }, stale][count - 1] ?? DONE,
      { model: 'gpt-5' },
    );
    const task = await on.start();
    const { request } = await on.heldFor(task, 'approval');
    on.expire();
    await task.approve(request, { by });
    assert.equal(await on.finished(task), 'Done.');
    assert.ok(on.requests.every(({ items, body }) => !items || body.store === false));
    assert.match(JSON.stringify(on.requests[2]!.body), /I will buy it/);
    assert.doesNotMatch(JSON.stringify(on.requests[2]!.body), /price is fair/);
  },

  async 'model calls and tools are spans of one trace, with nothing of what was said'(bench) {
    const spans = recordSpans();
    bench.onEnd(() => trace.disable());
    const on = await stage(bench, [QUOTE, CHEAP, DONE]);
    await on.finished(await on.start());
    const ours = spans.all().filter(({ attributes }) => attributes['gen_ai.operation.name']);
    const names = ours.map(({ name }) => name).sort();
    assert.deepEqual(names, [
      ...Array(3).fill('chat gpt-4.1'),
      'execute_tool purchase',
      'execute_tool quote',
      'invoke_agent shopper',
    ]);
    assert.equal(new Set(ours.map((span) => span.spanContext().traceId)).size, 1);
    assert.doesNotMatch(JSON.stringify(ours.map(({ attributes }) => attributes)), /tea|Done/);
  },

  async 'a model that streams is read as it writes, and is told and paid the same as one that does not'(bench) {
    const run = async (stream: boolean) => {
      const midway = () => eventsUntil(task, ({ type }) => type === 'text');
      const on = await stage(bench, [{ ...CHEAP, text: 'I will buy it.', midway }, DONE], {
        options: { stream },
        streams: true,
      });
      const task = await on.start();
      const result = await on.finished(task);
      const { conversation, spend } = await task.checkpoint();
      const { stream: streamed = false, stream_options, ...sent } = on.requests[1]!.body;
      // A plain node calls its model itself.
      const isShown = stream && bench.subject !== 'langgraph';
      assert.deepEqual([streamed, textIn(await eventsSoFar(task))], [isShown, isShown ? 'I will buy it.Done.' : '']);
      return {
        result,
        conversation,
        micros: spend.micros,
        sent: JSON.parse(JSON.stringify(sent).replace(/It is [^"]+/, '')),
        bought: on.bought(),
      };
    };
    assert.deepEqual(await run(true), await run(false));
  },

  async 'a streamed call that is cut off, or whose arguments are not whole, never runs'(bench) {
    const cut = await stage(bench, [{ ...CHEAP, text: 'I will', cutOff: true }], { options: { stream: true } });
    const task = await cut.start();
    assert.match((await cut.heldFor(task, 'failure')).reason!, /cut off/);
    assert.deepEqual([cut.bought(), textIn(await eventsSoFar(task))], [[], '']);
    const half = { calls: [{ tool: 'purchase', raw: '{"sku": "tea", "cents": 10' }] };
    const on = await stage(bench, (_, count) => (count === 1 ? half : DONE), { options: { stream: true } });
    await on.finished(await on.start());
    assert.deepEqual([on.bought(), (await on.client.task('task').checkpoint()).spend.micros], [[], 2 * MICROS]);
  },

  async 'a hosted tool, and an override that fits no tool, are refused at once'(bench) {
    await assert.rejects(stage(bench, [], { variant: 'hosted' }), {
      code: 'invalid-definition',
      message: /search.*provider/s,
    });
    const options = { tools: { purchse: { approval: true } } };
    await assert.rejects(stage(bench, [], { options }), { code: 'invalid-definition', message: /purchse/ });
  },
};
