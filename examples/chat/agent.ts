import { defineAgent, effect, tool } from 'holdpoint';
import { toolLoop } from 'holdpoint/ai';
import { z } from 'zod';
import { chosen } from './model';
import { callShop } from './shop';

const order = z.int().describe('The order number.');

export const support = defineAgent({
  name: 'support',
  version: 1,
  input: z.null(),
  // The model hears "never mind" while a refund waits, and can take the call back.
  listen: true,
  tools: {
    orders: tool({
      description: "Lists the customer's orders.",
      input: z.object({}),
      run: (_, { signal }) => callShop('/orders', { signal }),
    }),
    refund: effect({
      description: 'Refunds an order. Someone at the shop must approve it.',
      input: z.object({ order, cents: z.int().positive() }),
      approval: true,
      key: ({ order }) => `refund-${order}`,
      run: (body, context) => callShop('/refunds', { ...context, body }),
    }),
    redirect: effect({
      description: 'Sends an order to another address. The customer is asked to confirm.',
      input: z.object({ order, address: z.string() }),
      approval: { inline: true },
      run: (body, context) => callShop('/redirections', { ...context, body }),
    }),
  },
  plan: toolLoop({
    model: chosen.model,
    prices: chosen.prices,
    instructions: "You answer a tea shop's customers, briefly and in plain text.",
    prompt: () => [],
    converse: true,
    stream: true,
  }),
});
