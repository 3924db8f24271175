import { defineAgent, effect, tool } from 'holdpoint';
import { z } from 'zod';
import { Order, shopClient } from '../../../examples/services/shop-client';

const shop = shopClient(process.env.SHOP_URL ?? '');
const purchase = effect({
  input: Order,
  key: ({ sku }) => sku,
  approval: { approvers: ['finance', 'security'], count: 2, notStarter: true, authenticated: true },
  edit: true,
  recover: {
    lookup: async (_, { idempotencyKey }) => ({ applied: true, result: (await shop.lookup(idempotencyKey))! }),
  },
  run: (order, { idempotencyKey }) => shop.buy(order, idempotencyKey),
});

const buyer = defineAgent({
  name: 'buyer',
  version: 1,
  input: Order,
  tools: { purchase },
  plan: ({ input, results }) =>
    results.buy ? { done: results.buy } : { steps: [{ name: 'buy', tool: 'purchase', input }] },
});

/** Waits a week and for a message, and then runs a child beside two effects, with no step of its budget to spare. */
export const manager = defineAgent({
  name: 'manager',
  version: 1,
  input: z.object({}),
  tools: {
    buyer,
    purchase,
    note: effect({ input: z.null(), retry: { attempts: 1 }, run: () => shop.buy({ sku: 'note', cents: 1 }) }),
    unused: tool({ input: z.null(), run: () => null }),
  },
  budget: { steps: 10 },
  plan({ task, state, messages, completed, results }) {
    if (state === null) return { state: 'waited', wait: { for: '7d' } };
    if (completed.delegate) return { done: { task, bought: results.delegate } };
    if (!messages[0]) return { wait: { message: true } };
    const sku = z.string().parse(messages[0].body);
    return {
      read: 1,
      queues: { orders: 1 },
      artifacts: { sku },
      steps: [
        { name: 'delegate', tool: 'buyer', input: { sku, cents: 300 } },
        { name: 'own', tool: 'purchase', input: { sku: 'cups', cents: 900 } },
        { name: 'note', tool: 'note', input: null },
      ],
    };
  },
});
