import { AttemptError, defineAgent, effect, NotApplied, tool } from 'holdpoint';
import { toolLoop } from 'holdpoint/ai';
import { z } from 'zod';
import { scriptedModel } from '../../src/testing/scripted-model';
import { scenario } from './support/scenario';

const about = { name: 'waiter', version: 1, input: z.string() };

function calling(make, Refused, retryAfter: string, options = {}) {
  return (refuses: () => boolean) => {
    const run = () => (refuses() ? Promise.reject(new Refused('Slow down.', { retryAfter })) : 'Done.');
    const ask = make({ input: z.null(), ...options, run });
    return defineAgent({ ...about, tools: { ask }, run: ({ step }) => step('ask', 'ask', null) });
  };
}

function askingAModel(refuses: () => boolean) {
  const limited = Object.assign(new Error('Slow down.'), { status: 429, headers: { 'retry-after': '600' } });
  const model = scriptedModel(() => (refuses() ? Promise.reject(limited) : 'Done.'));
  return defineAgent({ ...about, tools: {}, plan: toolLoop({ model }) });
}

test.each([
  ['a model', askingAModel, '1 hour', 7],
  ['a tool', calling(tool, AttemptError, '6h'), '1 day', 5],
  ['an effect', calling(effect, NotApplied, '6h'), '1 day', 5],
  ['a tool that polls', calling(tool, AttemptError, '5d', { polling: true }), '30 days', 7],
])('%s that is told to wait without end holds, and a resume waits as long again', async (_, make, limit, tries) => {
  let count = 0;
  const agent = make(() => ++count <= 2 * tries);
  const { start, heldFor } = await scenario({ agents: [agent] });
  const task = await start(agent, 'Go.');
  for (const round of [1, 2]) {
    expect((await heldFor(task, 'failure')).reason).toMatch(new RegExp(`wait for ${limit} in all.*Slow down`));
    expect(count).toBe(round * tries);
    await task.resume();
  }
  expect(await task.result()).toBe('Done.');
});

test('waits that each end in success do not add up', async () => {
  let count = 0;
  const agent = defineAgent({
    ...about,
    tools: {},
    plan() {
      if (++count % 2 === 1) throw new AttemptError('Slow down.', { retryAfter: '20h' });
      return count < 8 ? { wait: { for: 1 } } : { done: 'Done.' };
    },
  });
  const { start } = await scenario({ agents: [agent] });
  expect(await (await start(agent, 'Go.')).result()).toBe('Done.');
});
