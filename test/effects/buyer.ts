import { setTimeout as sleep } from 'node:timers/promises';
import { defineAgent, effect, NotApplied, steps, type EffectOptions } from 'holdpoint';
import type { TaskHandle } from 'holdpoint/client';
import { Order, ShopError, shopClient } from '../../examples/services/shop-client';

export type Purchase = Partial<EffectOptions<typeof Order, unknown>>;

export const TEA = { sku: 'tea', cents: 500 };

/** An agent with one step, `buy`. Its plan is told of failures, so a test sees it if a doubt ever gets there. */
export function buyerAgent(shopUrl: string, options: Purchase = {}, name = 'buyer') {
  const shop = shopClient(shopUrl);
  const purchase = effect({
    input: Order,
    retry: { backoff: 0 },
    run: (order, { idempotencyKey, signal }) =>
      shop.buy(order, idempotencyKey, signal).catch((error) => {
        const refused = error instanceof ShopError && error.status < 500;
        throw refused ? new NotApplied(error.message, { retry: error.status === 429 }) : error;
      }),
    ...options,
  });
  return defineAgent({
    name,
    version: 1,
    input: Order,
    tools: { purchase },
    onFailure: 'plan',
    plan: steps((flow) =>
      flow
        .step('buy', 'purchase', ({ input }) => input)
        .done(
          ({ results }) => results.buy,
          (step) => ({ failed: 'error' in step ? step.error : step.outcome }),
        ),
    ),
  });
}

export function lookupAt(shopUrl: string): Purchase['recover'] {
  return {
    async lookup(_, { idempotencyKey }) {
      const result = await shopClient(shopUrl).lookup(idempotencyKey);
      return result ? { applied: true, result } : { applied: false };
    },
  };
}

export function clockReaches(time: string | number) {
  return sleep(Math.max(new Date(time).getTime() - Date.now() + 5, 0));
}

export async function answerNo(task: TaskHandle, hold: { request: string; settlesAt: string }) {
  await clockReaches(hold.settlesAt);
  return task.resolve(hold.request, { by: 'operator', applied: false });
}
