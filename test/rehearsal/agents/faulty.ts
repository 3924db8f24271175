import { randomUUID } from 'node:crypto';
import { defineAgent, effect, steps, tool, type EffectOptions, type Plan } from 'holdpoint';
import { z } from 'zod';
import { Order, shopClient } from '../../../examples/services/shop-client';

const shop = shopClient(process.env.SHOP_URL ?? '');
const input = z.object({});
const tea = { sku: 'tea', cents: 120_00 };

let price = 0;
export const forgetful = defineAgent({
  name: 'forgetful',
  version: 1,
  input,
  tools: { quote: tool({ input, run: async () => void (price = (await shop.quote('tea')).cents) }) },
  plan: steps((flow) => flow.step('price', 'quote', () => ({})).done(() => ({ price }))),
});

export const buysInTool = defineAgent({
  name: 'buys-in-tool',
  version: 1,
  input,
  tools: { purchase: tool({ input: Order, run: (order) => shop.buy(order) }) },
  plan: steps((flow) => flow.step('buy', 'purchase', () => tea).done(({ results }) => results.buy.sku)),
});

export const buysInPlan = defineAgent({
  name: 'buys-in-plan',
  version: 1,
  input,
  tools: {},
  plan: async () => ({ done: (await shop.buy(tea)).sku }),
});

function buyer(name: string, recover: EffectOptions<typeof Order, { sku: string }>['recover']) {
  const purchase = effect({
    input: Order,
    recover,
    settle: 0,
    run: (order, { idempotencyKey }): Promise<{ sku: string }> => shop.buy(order, idempotencyKey),
  });
  return defineAgent({
    name,
    version: 1,
    input,
    tools: { purchase },
    plan: steps((flow) => flow.step('buy', 'purchase', () => tea).done(({ results }) => results.buy.sku)),
  });
}

/** Faulty only against a shop that ignores keys. */
export const retries = buyer('retries', { retryWithin: '23h' });
export const alwaysFinds = buyer('always-finds', { lookup: () => ({ applied: true, result: tea }) });
export const neverFinds = buyer('never-finds', { lookup: () => ({ applied: false }) });

export const looksUp = buyer('looks-up', {
  retryWithin: '23h',
  async lookup(_, { idempotencyKey }) {
    const result = await shop.lookup(idempotencyKey);
    return result ? { applied: true, result } : { applied: false };
  },
});

const only = (name: string, plan: Plan) => defineAgent({ name, version: 1, input, tools: {}, plan });
export const random = only('random', () => ({ done: { id: randomUUID(), sku: 'tea' } }));
export const givesUp = only('gives-up', () => ({ fail: 'No tea.' }));
export const listens = only('listens', () => ({ wait: { message: true } }));
export const hangs = only('hangs', () => new Promise(() => undefined));
export const crashes = only('crashes', () => {
  console.error('Out of tea.');
  return void process.kill(process.pid, 'SIGKILL') as never;
});
