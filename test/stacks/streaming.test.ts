import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { defineAgent, effect, tool } from 'holdpoint';
import { toolLoop } from 'holdpoint/ai';
import { memoryEnvironment } from 'holdpoint/testing';
import { z } from 'zod';
import { modelOn } from '../ai/fixtures/buyer';
import { startProvider } from '../ai/fixtures/provider';
import { eventsSoFar, eventsUntil, textIn } from '../support/events';
import { afterTest, call, DONE, loop } from './bench';

const MODELS = {
  anthropic: (url) => modelOn('anthropic', url),
  gemini: (url) => modelOn('gemini', url),
  chat: (baseURL) =>
    createOpenAICompatible({ name: 'google', baseURL, apiKey: 'test', includeUsage: true })('unlisted-model'),
  responses: (baseURL) => createOpenAI({ baseURL, apiKey: 'test' })('gpt-5'),
};
const look = tool({ input: z.object({ order: z.int() }), run: () => 'seen' });
const thought = { text: 'They want a refund.', signature: 'c2lnbmVkIGhlcmU=' };

describe.each(Object.entries(MODELS))('on the %s wire', (_, model) => {
  test('what is saved and sent back is the same as without streaming, signatures included', async () => {
    const lines = [
      {
        thought,
        text: 'Let me look 🙂.',
        calls: [1, 2].map((order) => ({ id: `call_${order}`, tool: 'look', input: { order } })),
      },
      DONE,
    ];
    const run = async (stream: boolean) => {
      const on = await loop(model, lines, { look }, { stream });
      await on.finished();
      const { conversation, spend } = await on.task.checkpoint();
      const events = await eventsSoFar(on.task);
      const sent = { ...on.requests[1]!.body, tools: undefined, stream: undefined, stream_options: undefined };
      return {
        conversation,
        spend: { ...spend, time: 0 },
        sent,
        text: textIn(events),
        reasoning: textIn(events, 'reasoning'),
      };
    };
    const streamed = await run(true);
    expect(streamed).toEqual(await run(false));
    expect(streamed).toMatchObject({ text: 'Let me look 🙂.Done.', reasoning: thought.text, spend: { tokens: 220 } });
    expect(JSON.stringify(streamed.sent)).toContain(thought.signature);
  });

  test('a stream that is cut runs none of its calls, and its text is withdrawn', async () => {
    const ran: unknown[] = [];
    const pay = effect({ input: z.object({}), run: () => ran.push(1) });
    let seen: Promise<any[]> | undefined;
    const midway = () =>
      (seen = eventsUntil(on.task, ({ type }) => type === 'text')).then(() => Promise.reject(new Error('Cut.')));
    const on = await loop(
      model,
      (_, count) => (count === 1 ? { text: 'I will pay.', calls: [{ tool: 'pay' }], midway } : DONE),
      { pay },
      { stream: true },
    );
    await on.finished();
    const early = (await seen)!;
    expect(textIn(early)).toMatch(/^I wi/);
    expect([ran, textIn([...early, ...(await eventsSoFar(on.task, early.at(-1).cursor))])]).toEqual([[], 'Done.']);
  });

  test('a model that listens answers while its call waits, withdraws one, and hears how another ends', async () => {
    const refunds: unknown[] = [];
    const refund = effect({
      input: z.object({ order: z.int() }),
      approval: true,
      run: ({ order }) => (refunds.push(order), 'receipt-9'),
    });
    const provider = await startProvider([
      { thought, calls: [1, 2].map((order) => ({ tool: 'refund', input: { order } })) },
      {
        calls: [
          { tool: 'refund', input: { order: 1 } },
          { tool: 'look', input: { order: 1 } },
        ],
      },
      { text: 'Still waiting.' },
      { calls: ['refund-1.2', 'nothing'].map((name) => ({ tool: 'withdraw_call', input: { call: name } })) },
      { text: 'Dropped.' },
      DONE,
    ]);
    afterTest(provider.stop);
    const plan = toolLoop({ model: model(provider.url), stream: true });
    const agent = defineAgent({
      name: 'clerk',
      version: 1,
      input: z.string(),
      listen: true,
      tools: { refund, look },
      plan,
    });
    const env = await memoryEnvironment({ agents: [agent] });
    afterTest(env.close);
    const task = await env.client.start(agent, { id: 'task', input: 'Refund both.' });
    const told = (n: number) => provider.requests[n]!.results.map(({ text }) => text);
    const { request } = await env.heldFor(task, 'approval');

    await task.message('Any news?');
    expect((await task.settled()).holds).toHaveLength(2);
    expect(told(1)).toEqual([1, 2].map((n) => expect.stringMatching(`named refund-1.${n}.*waits for a person`)));
    expect(told(2)).toEqual([expect.stringMatching(/already waiting/), 'seen']);
    await task.message('Never mind the second.');
    expect((await task.settled()).holds).toMatchObject([{ request }]);
    expect(told(4)).toEqual(['It is withdrawn, and did not run.', expect.stringMatching(/Nothing was withdrawn/)]);
    await task.approve(request, { by: 'reviewer' });
    expect([await task.result(), refunds, provider.faults]).toEqual(['Done.', [1], []]);
    expect(JSON.stringify(provider.requests[5]!.body)).toMatch(/refund-1\.1 has ended.*receipt-9/);
    expect(textIn(await eventsSoFar(task))).toBe('Still waiting.Dropped.Done.');
  });
});

test('a reply that broke off, and a summary, are not left with readers', async () => {
  const lines = [{ text: 'Half a', brokenOff: true }, { text: 'A summary.' }, call('look', { order: 1 }), DONE];
  let asked = 0;
  const compact = async ({ ask }) => void (asked++ === 1 && (await ask('Sum up.')));
  const on = await loop(MODELS.chat, (_, count) => lines[count - 1]!, { look }, { stream: true, compact });
  await on.finished();
  expect([on.requests.length, textIn(await eventsSoFar(on.task))]).toEqual([4, 'Done.']);
});
