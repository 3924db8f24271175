import type { Budget } from 'holdpoint';
import { summariser, type ToolLoopOptions } from 'holdpoint/ai';
import { heldFor, onEnd, rig, uniqueId, until } from '../support/rig';
import { buyer, modelOn, storyAgent } from './fixtures/buyer';
import { refusal, startProvider, WIRES, type Lines, type Wire } from './fixtures/provider';
import { story } from './fixtures/story';

async function begin(wire: Wire, lines: Lines, options: Partial<ToolLoopOptions<string>> = {}, budget?: Budget) {
  const provider = await startProvider(lines);
  onEnd(provider.stop);
  const model = modelOn(wire, provider.url);
  const on = await rig({ agents: [buyer({}, { model, ...options })] });
  const task = await on.client.start('buyer', { id: uniqueId(), input: 'Hello.', budget });
  async function deploy(changed: Partial<ToolLoopOptions<string>>) {
    await on.worker!.shutdown();
    await on.startWorker([buyer({}, { model, ...options, ...changed })]);
  }
  return { provider, task, deploy };
}

describe.each(WIRES)('on the %s wire', (wire) => {
  test('each call of a batch gets its own result, in order, across a restart', () =>
    story(wire, async ({ provider, shop }, { startWorker }) => {
      const worker = await startWorker([storyAgent(wire, provider, shop)]);
      return { stop: () => worker.shutdown() };
    }));

  test('the test server refuses a conversation with an unanswered call', async () => {
    const provider = await startProvider([{}, { text: 'Fine.' }]);
    onEnd(provider.stop);
    const call = { type: 'tool-call', toolCallId: 'a', toolName: 'quote', input: {} } as const;
    const asking = modelOn(wire, provider.url).doGenerate({
      prompt: [
        { role: 'user', content: [{ type: 'text', text: 'Go.' }] },
        { role: 'assistant', content: [call] },
      ],
    });
    await expect(asking).rejects.toThrow('each tool call needs one result');
  });

  test('a bad key, an overfull context and a cut-off reply each hold at once, with the cause', async () => {
    const overfull =
      wire === 'openai'
        ? refusal(400, 'context_length_exceeded', 'Please reduce the length of the messages.')
        : wire === 'gemini'
          ? refusal(
              400,
              'INVALID_ARGUMENT',
              'The input token count (2000000) exceeds the maximum number of tokens allowed.',
            )
          : refusal(400, 'invalid_request_error', 'prompt is too long: 210000 tokens > 200000 maximum');
    const lines = [refusal(401, 'authentication_error', 'invalid key'), overfull, { text: 'Hal', cutOff: true }];
    const { task, provider } = await begin(wire, (_, count) => lines[count - 1] ?? { text: 'Hi.' });
    for (const [index, cause] of [/refused the key.*invalid key/, /does not fit.*compact/, /cut off/].entries()) {
      expect((await heldFor(task, 'failure')).reason).toMatch(cause);
      expect(provider.requests).toHaveLength(index + 1);
      await task.resume();
    }
    expect(await task.result()).toBe('Hi.');
    expect((await task.checkpoint()).spend.tokens).toBe(2 * 110);
  });
});

test('rate limits are waited out as the provider asks, and use up no attempt', async () => {
  const limited = refusal(429, 'rate_limit_error', 'Slow down.', { 'retry-after-ms': '150' });
  const { task, provider } = await begin('openai', (_, count) => (count <= 3 ? limited : { text: 'Hi.' }));
  expect(await task.result()).toBe('Hi.');
  const times = provider.requests.map(({ at }) => at);
  expect(times).toHaveLength(4);
  for (const [index, at] of times.slice(1).entries()) expect(at - times[index]!).toBeGreaterThanOrEqual(150);
});

test('a pause interrupts the wait for a rate limit, which then goes on', async () => {
  const at = new Date(Date.now() + 3600_000).toUTCString();
  const { task, provider } = await begin('anthropic', [refusal(429, 'rate_limit_error', 'No.', { 'retry-after': at })]);
  const { planning } = await until(task, ({ planning }) => planning?.retryAt);
  expect(Math.abs(Date.parse(planning!.retryAt!) - Date.parse(at))).toBeLessThan(60_000);
  await task.pause();
  expect(await task.checkpoint()).toMatchObject({ status: 'paused', planning });
  await task.resume();
  await task.cancel();
  expect(provider.requests).toHaveLength(1);
});

test('server errors use up attempts, and an empty account holds at once', async () => {
  const { task, provider } = await begin('openai', (_, count) => {
    if (count <= 3) return refusal(500, 'api_error', 'Oops.');
    return count === 4 ? refusal(429, 'insufficient_quota', 'Out of credit.') : { text: 'Hi.' };
  });
  expect((await heldFor(task, 'failure')).reason).toMatch(/500: Oops/);
  expect(provider.requests).toHaveLength(3);
  await task.resume();
  expect((await heldFor(task, 'failure')).reason).toMatch(/Out of credit/);
  await task.resume();
  expect(await task.result()).toBe('Hi.');
});

test('a money limit with no known price holds before any call, until prices are given', async () => {
  const { task, provider, deploy } = await begin('openai', [{ text: 'Hi.' }], {}, { cents: 100 });
  expect((await heldFor(task, 'failure')).reason).toMatch(/no price is known for google.chat\/unlisted-model/);
  expect(provider.requests).toHaveLength(0);
  await deploy({ prices: { input: 1.1, output: 0.01 } });
  await task.resume();
  expect(await task.result()).toBe('Hi.');
  expect((await task.checkpoint()).spend.micros).toBe(111);
});

test('a provider that reports no usage cannot slip under a limit', async () => {
  const { task } = await begin('openai', [{ text: 'Hi.', usage: null }], {}, { tokens: 1000 });
  expect((await heldFor(task, 'failure')).reason).toMatch(/reported no token usage/);
  await task.budget({ tokens: null });
  await task.resume();
  expect(await task.result()).toBe('Hi.');
});

test('an overfull conversation goes on once a compact hook is deployed', async () => {
  const { task, provider, deploy } = await begin(
    'anthropic',
    ({ body, turn }) => {
      if (JSON.stringify(body.messages[0]).includes('Summarise')) return { text: 'We said hello.' };
      return turn < 2 ? { text: `Reply ${turn}.` } : refusal(400, 'invalid_request_error', 'prompt is too long');
    },
    { converse: true },
  );
  for (const [turn, message] of ['  ', 'And then?'].entries()) {
    await until(task, ({ artifacts }) => artifacts.reply === `Reply ${turn}.`);
    await task.message(message);
  }
  await heldFor(task, 'failure');
  await deploy({ compact: summariser({ tokens: 100, keep: 1 }), converse: { idle: 1 } });
  await task.resume();
  expect(await task.result()).toBe('Reply 0.');
  expect(JSON.stringify(provider.requests.at(-1)!.body.messages)).toMatch(/Hello\..*We said hello\..*And then\?/);
  expect((await task.checkpoint()).spend.tokens).toBe(4 * 110);
});
