import { setTimeout as sleep } from 'node:timers/promises';
import { defineAgent, effect, tool, type ToolContext } from 'holdpoint';
import { z } from 'zod';

/** Told as each step begins. */
export const witness = { onStep: (_context: ToolContext): unknown => undefined };

const Call = z.object({ n: z.int(), lasts: z.int() });
async function run({ n, lasts }: z.infer<typeof Call>, context: ToolContext) {
  witness.onStep(context);
  if (lasts > 0) await sleep(lasts, undefined, { signal: context.signal });
  return n;
}
const tools = { effect: effect({ input: Call, run }), gated: effect({ input: Call, approval: true, run }) };

/** `lasts` is each step's time, in milliseconds. With `park`, the task then waits for a message. */
export const Job = z.object({
  tool: z.enum(['effect', 'gated']).default('effect'),
  steps: z.int(),
  lasts: z.int().default(0),
  park: z.boolean().optional(),
});

/** The same agent written both ways. It takes one step at a time. */
export const STEPPERS = {
  plan: defineAgent({
    name: 'plan',
    version: 1,
    input: Job,
    state: { schema: z.int(), initial: 0 },
    tools,
    plan: ({ input: { tool, steps, lasts, park }, state: n }) => {
      if (n < steps) return { steps: [{ name: `step ${n}`, tool, input: { n, lasts } }], state: n + 1 };
      return park ? { wait: { message: true } } : { done: n };
    },
  }),
  run: defineAgent({
    name: 'run',
    version: 1,
    input: Job,
    tools,
    async run({ input: { tool, steps, lasts, park }, step }) {
      for (let n = 0; n < steps; n++) await step(`step ${n}`, tool, { n, lasts });
      if (park) await step.message('parked');
      return steps;
    },
  }),
};
export type Style = keyof typeof STEPPERS;
export const STYLES = ['plan', 'run'] as const;

/** Five calls of a model that take a second each, with a quick read after the first three and an approved payment after the fourth. */
export const typical = defineAgent({
  name: 'typical',
  version: 1,
  input: z.null(),
  tools: { ...tools, read: tool({ input: Call, run }) },
  async run({ step }) {
    for (let n = 1; n <= 5; n++) {
      await step.record(`think ${n}`, () => sleep(1000, n));
      if (n < 5) await step(`act ${n}`, n < 4 ? 'read' : 'gated', { n, lasts: n < 4 ? 20 : 500 });
    }
  },
});

export const AGENTS = [STEPPERS.plan, STEPPERS.run, typical];
