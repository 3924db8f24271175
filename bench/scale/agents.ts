import { defineAgent, effect } from 'holdpoint';
import { z } from 'zod';

const Refund = z.object({ cents: z.int(), letter: z.string() });

export const refunder = defineAgent({
  name: 'refunder',
  version: 1,
  input: Refund,
  tools: {
    refund: effect({
      input: Refund,
      approval: ({ cents }) => cents > 50_00,
      cost: ({ cents }) => ({ cents }),
      run: ({ cents }) => cents,
    }),
  },
  run: ({ input, step }) => step('refund', 'refund', input),
});
