import { defineAgent, effect, tool } from 'holdpoint';
import { z } from 'zod';
import { Order, type ShopClient } from '../services/shop-client';

/** Buys until the shelf is full. If the stock count is stuck, that is never. */
export function shelfAgent(shop: ShopClient, countStock: () => number) {
  const count = tool({ input: z.null(), run: countStock });
  const purchase = effect({
    input: Order,
    cost: ({ cents }) => ({ cents }),
    run: (order, { idempotencyKey, signal }) => shop.buy(order, idempotencyKey, signal),
  });

  return defineAgent({
    name: 'fill-shelf',
    version: 1,
    input: Order.extend({ wanted: z.int() }),
    tools: { count, purchase },
    state: { schema: z.object({ bought: z.int() }), initial: { bought: 0 } },
    budget: { cents: 100_00 },
    plan({ input: { wanted, ...order }, results, state: { bought } }) {
      const stock = results[`count-${bought}`];
      if (typeof stock !== 'number') return { steps: [{ name: `count-${bought}`, tool: 'count', input: null }] };
      if (stock >= wanted) return { done: bought };
      return { steps: [{ name: `buy-${bought}`, tool: 'purchase', input: order }], state: { bought: bought + 1 } };
    },
  });
}
