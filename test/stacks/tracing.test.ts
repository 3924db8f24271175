import { SpanStatusCode, trace } from '@opentelemetry/api';
import { defineAgent, effect, NotApplied, tool } from 'holdpoint';
import { toolLoop } from 'holdpoint/ai';
import { memoryEnvironment, scriptedModel } from 'holdpoint/testing';
import { z } from 'zod';
import { encryption } from '../support/codec';
import { heldFor, onEnd, rig, uniqueId } from '../support/rig';
import { recordSpans } from '../support/tracing';

const spans = recordSpans();
const CHAT = 'chat scripted-not-a-real-model';
const CAPTURE = 'OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT';
beforeEach(() => (spans.clear(), delete process.env[CAPTURE]));
const inSpan = <T>(name: string, code: () => Promise<T>) =>
  trace.getTracer('shop').startActiveSpan(name, (span) => code().finally(() => span.end()));

function support() {
  let refunds = 0;
  const refund = effect({
    input: z.object({ order: z.string() }),
    approval: true,
    retry: { backoff: 1 },
    run: () =>
      inSpan('POST /refunds', async () => {
        if (refunds++ === 0) throw new NotApplied('secret-error');
        return 'secret-result';
      }),
  });
  const model = scriptedModel([{ calls: [{ tool: 'refund', input: { order: 'secret-order' } }] }, 'secret-answer']);
  return defineAgent({ name: 'support', version: 3, input: z.string(), tools: { refund }, plan: toolLoop({ model }) });
}

test('a task is one trace under the span that started it, across a pause and two workers, and quotes nothing', async () => {
  const agent = support();
  const { client, worker, startWorker } = await rig({ agents: [agent], codecs: [encryption()] });
  const task = await inSpan('POST /tickets', () => client.start(agent, { id: uniqueId(), input: 'secret-question' }));
  const { request, since } = await heldFor(task, 'approval');
  await task.pause({ by: 'secret-operator', reason: 'secret-reason' });
  await worker!.shutdown();
  await startWorker([agent]);
  await task.approve(request, { by: 'secret-reviewer' });
  await task.resume();
  await task.result();

  const under = 'POST /tickets > start support > invoke_agent support > ';
  expect(spans.traces()).toHaveLength(1);
  expect(spans.paths().flatMap((path) => path.split(under)[1] ?? [])).toEqual([
    CHAT,
    'hold approval',
    'hold operator',
    'execute_tool refund > POST /refunds',
    'execute_tool refund',
    'execute_tool refund > POST /refunds',
    'execute_tool refund',
    CHAT,
    'task support',
  ]);
  expect(spans.named('invoke_agent support').map(({ attributes }) => attributes)).toEqual([
    {
      'gen_ai.operation.name': 'invoke_agent',
      'gen_ai.agent.name': 'support',
      'gen_ai.agent.version': '3',
      'gen_ai.conversation.id': task.id,
    },
  ]);
  expect(spans.named(CHAT)[0]!.attributes).toMatchObject({
    'gen_ai.operation.name': 'chat',
    'gen_ai.request.model': 'scripted-not-a-real-model',
    'gen_ai.usage.input_tokens': 10,
    'gen_ai.usage.output_tokens': 10,
  });
  expect(spans.named('execute_tool refund')).toMatchObject([
    { status: { code: SpanStatusCode.ERROR }, attributes: { 'error.type': 'not-applied', 'holdpoint.attempt': 1 } },
    { status: { code: SpanStatusCode.UNSET }, attributes: { 'gen_ai.tool.name': 'refund', 'holdpoint.attempt': 2 } },
  ]);
  const [{ startTime, attributes }] = spans.named('hold approval');
  expect(startTime[0] * 1e3 + startTime[1] / 1e6).toBe(Date.parse(since));
  expect(attributes).toMatchObject({ 'holdpoint.hold.answer': 'approved', 'holdpoint.request': request });
  expect(spans.text()).not.toMatch(/secret|holdpoint\.step/);
});

test('inputs and outputs go in when they are asked for', async () => {
  process.env[CAPTURE] = 'true';
  const agent = support();
  const env = await memoryEnvironment({ agents: [agent], approve: () => true });
  onEnd(env.close);
  const task = await env.client.start(agent, { id: 'task', input: 'secret-question' });
  await env.advance('1s');
  await task.result();

  const parsed = (name: string, attribute: string) =>
    JSON.parse(String(spans.named(name).at(-1)!.attributes[attribute]));
  const text = (content: string) => [{ type: 'text', content }];
  const question = { role: 'user', parts: text('secret-question') };
  const answer = [{ role: 'assistant', parts: text('secret-answer'), finish_reason: 'stop' }];
  expect(parsed('invoke_agent support', 'gen_ai.input.messages')).toEqual([question]);
  expect(parsed('task support', 'gen_ai.output.messages')).toEqual(answer);
  expect(parsed('execute_tool refund', 'gen_ai.tool.call.arguments')).toEqual({ order: 'secret-order' });
  expect(parsed('execute_tool refund', 'gen_ai.tool.call.result')).toBe('secret-result');
  expect(spans.named('execute_tool refund')[0]!.status.message).toBe('secret-error');
  expect(parsed(CHAT, 'gen_ai.output.messages')).toEqual(answer);
  expect(parsed(CHAT, 'gen_ai.input.messages')).toMatchObject([
    question,
    { role: 'assistant', parts: [{ type: 'tool_call', name: 'refund', arguments: { order: 'secret-order' } }] },
    { role: 'tool', parts: [{ type: 'tool_call_response', response: 'secret-result' }] },
  ]);
});

test("a function's child, closure and undo are in its trace, and its failure shows without its reason", async () => {
  const input = z.null();
  const look = tool({ input, run: () => inSpan('GET /seats', async () => 3) });
  const scout = defineAgent({
    name: 'scout',
    version: 1,
    input,
    tools: { look },
    run: ({ step }) => step('a', look, null),
  });
  const book = effect({ input, run: () => 'booked', undo: () => 'cancelled' });
  const trip = defineAgent({
    name: 'trip',
    version: 1,
    input,
    tools: { scout, book },
    async run({ step, fail }) {
      await step('scout', scout, null);
      await step('book', book, null);
      await step.record('rate', () => inSpan('GET /rate', async () => 1));
      fail('secret-reason');
    },
  });
  const env = await memoryEnvironment({ agents: [trip] });
  onEnd(env.close);
  await expect((await env.client.start(trip, { id: 'task', input: null })).result()).rejects.toThrow('secret-reason');

  expect(spans.traces()).toHaveLength(1);
  expect(spans.paths().flatMap((path) => path.split('invoke_agent trip > ')[1] ?? [])).toEqual([
    'invoke_agent scout',
    'invoke_agent scout > execute_tool look > GET /seats',
    'invoke_agent scout > execute_tool look',
    'invoke_agent scout > task scout',
    'execute_tool book',
    'GET /rate',
    'execute_tool undo:book',
    'task trip',
  ]);
  expect(spans.named('task trip')).toMatchObject([{ attributes: { 'error.type': 'task-failed' } }]);
  expect(spans.text()).not.toContain('secret');
});
