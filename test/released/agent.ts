import { defineAgent, effect, tool } from 'holdpoint';
import { z } from 'zod';

/** The stages at which the fixtures' tasks were left. Each is a task's id, and its input. */
export const STAGES = ['running', 'paused', 'parked', 'in-doubt', 'continued', 'completed'] as const;

/** The agent that the fixtures were recorded with. `charge` is told of each call, by task and step. */
export function fixtureAgent(charge: (call: string) => unknown, looking?: () => unknown) {
  const look = tool({ input: z.int(), run: async (n) => (await looking?.(), n) });
  const buy = effect({
    input: z.object({ cents: z.int() }),
    approval: ({ cents }) => cents > 100,
    cost: ({ cents }) => ({ cents }),
    run: async ({ cents }, { task, step }) => (await charge(`${task}: ${step}`), cents),
  });
  return defineAgent({
    name: 'fixture',
    version: 1,
    input: z.enum(STAGES),
    tools: { look, buy },
    plan: ({ input, completed, queues, conversation, messages }) => {
      const n = Number(queues.pages ?? 0);
      if (!completed.first)
        return {
          steps: [{ name: 'first', tool: 'buy', input: { cents: 50 } }],
          artifacts: { note: 'naïve \0 \ud800' },
        };
      if (n < (input === 'continued' ? 20 : 1)) {
        return {
          steps: [{ name: `page ${n}`, tool: 'look', input: n }],
          queues: { pages: n + 1 },
          conversation: [...conversation, n],
        };
      }
      if ((input === 'running' || input === 'paused') && messages.length === 0)
        return { wait: { message: true, for: '3000d' } };
      return completed.second
        ? { done: conversation.length }
        : { steps: [{ name: 'second', tool: 'buy', input: { cents: 500 } }] };
    },
  });
}
