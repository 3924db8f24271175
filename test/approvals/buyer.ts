import { defineAgent, effect, tool, type AgentOptions, type EffectOptions, type Notice } from 'holdpoint';
import { z } from 'zod';
import { startShop, type Shop } from '../../examples/services/shop';
import { Order } from '../../examples/services/shop-client';
import { onEnd, rig, uniqueId, type RigOptions } from '../support/rig';

export type Terms = Partial<EffectOptions<typeof Order, unknown>>;

export const TEA = { sku: 'tea', cents: 20_00 };

export function purchaseAt(shop: Shop, terms: Terms) {
  return effect({
    input: Order,
    approval: true,
    run: (order, { idempotencyKey }) => shop.client.buy(order, idempotencyKey),
    ...terms,
  });
}

/** Buys each batch of orders in turn, as steps named for their keys, and ends with what the plan saw of each. */
export function buyerAt(
  shop: Shop,
  terms: Terms = {},
  more: Pick<Partial<AgentOptions<never, never, never, never>>, 'version' | 'migrations'> = {},
) {
  return defineAgent({
    name: 'buyer',
    version: 1,
    input: z.array(z.record(z.string(), Order)),
    tools: {
      purchase: purchaseAt(shop, terms),
      quote: tool({ input: Order, run: ({ sku }) => shop.client.quote(sku) }),
    },
    plan: ({ input, completed }) => {
      const batch = input.find((orders) => Object.keys(orders).some((name) => !completed[name]));
      if (!batch) return { done: { ...completed } };
      return {
        steps: Object.entries(batch).map(([name, order]) => {
          return { name, tool: name === 'look' ? ('quote' as const) : ('purchase' as const), input: order };
        }),
      };
    },
    ...more,
  });
}

/** A shop, and a worker for a buyer whose purchases have these terms. */
export async function buying(terms: Terms = {}, options: RigOptions = {}) {
  const shop = await startShop();
  onEnd(() => shop.stop());
  const notices: Notice[] = [];
  const agent = buyerAt(shop, terms);
  const made = await rig({ agents: [agent], notifiers: [(notice) => void notices.push(notice)], ...options });
  return {
    ...made,
    shop,
    agent,
    notices,
    start: (...batches: Record<string, Order>[]) =>
      made.client.start(agent, { id: uniqueId(), input: batches.length > 0 ? batches : [{ buy: TEA }], by: 'starter' }),
    bought: () => shop.charges().map(({ sku, cents }) => ({ sku, cents })),
  };
}

export const refusal = (code: string, words = '') => ({ code, message: expect.stringContaining(words) as string });
