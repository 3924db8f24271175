import { defineAgent, tool } from 'holdpoint';
import { z } from 'zod';

export function readerAgent(read: () => Promise<string>) {
  return defineAgent({
    name: 'reader',
    version: 1,
    input: z.null(),
    tools: { read: tool({ input: z.null(), run: read }) },
    plan: ({ completed }) =>
      completed.read ? { done: completed.read.result } : { steps: [{ name: 'read', tool: 'read', input: null }] },
  });
}
