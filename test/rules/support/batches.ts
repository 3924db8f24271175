import { defineAgent, effect } from 'holdpoint';
import { z } from 'zod';

export const noteOf = (n: number, bytes: number) => `${n} `.padEnd(bytes, '.');

/** An agent that sends one batch of notes side by side, and what the receiver has had. */
export function batcher({ approval = false } = {}) {
  const received: string[] = [];
  const send = effect({
    input: z.object({ note: z.string() }),
    approval,
    edit: approval,
    run: ({ note }) => received.push(note),
  });
  const agent = defineAgent({
    name: 'batcher',
    version: 1,
    input: z.object({ steps: z.int(), bytes: z.int() }),
    tools: { send },
    plan({ input: { steps, bytes }, completed }) {
      if (completed['send-0']) return { done: steps };
      const step = (n: number) => ({ name: `send-${n}`, tool: 'send' as const, input: { note: noteOf(n, bytes) } });
      return { steps: Array.from({ length: steps }, (_, n) => step(n)) };
    },
  });
  return { agent, received };
}
