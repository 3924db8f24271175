import { defineAgent, effect, steps, tool } from 'holdpoint';
import { z } from 'zod';
import { Order, type ShopClient } from '../services/shop-client';

/** Gets a quote and buys. While the shop is down it asks again and again, as a careless agent would. */
export function buyerAgent(shop: ShopClient) {
  const quote = tool({
    input: z.object({ sku: z.string() }),
    retry: { attempts: 1000, backoff: '250ms', maxBackoff: '500ms' },
    run: ({ sku }, { signal }) => shop.quote(sku, signal),
  });
  const purchase = effect({
    input: Order,
    run: (order, { idempotencyKey, signal }) => shop.buy(order, idempotencyKey, signal),
  });
  return defineAgent({
    name: 'buyer',
    version: 1,
    input: z.object({ sku: z.string() }),
    tools: { quote, purchase },
    plan: steps((flow) =>
      flow
        .step('price', 'quote', ({ input }) => input)
        .step('buy', 'purchase', ({ results }) => results.price)
        .done(({ results }) => results.buy),
    ),
  });
}
