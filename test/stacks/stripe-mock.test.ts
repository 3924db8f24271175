// Against a mock of Stripe that others wrote, so that our own stand-in's reading of the docs is not the only one tried.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { defineAgent, effect } from 'holdpoint';
import { memoryEnvironment } from 'holdpoint/testing';
import Stripe from 'stripe';
import { createExpressApp } from 'stripe-stateful-mock';
import { z } from 'zod';
import { onEnd, uniqueId } from '../support/rig';

async function selling(recover?: { retryWithin: string }) {
  const app = createExpressApp();
  const posts: string[] = [];
  const toLose: Record<string, number> = {};
  const server = createServer((request, response) => {
    const path = request.url!;
    if (request.method === 'POST') posts.push(path);
    if (request.method === 'POST' && toLose[path]!-- > 0) response.end = (() => response.destroy()) as never;
    app(request, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onEnd(() => (server.closeAllConnections(), server.close()));
  const { port } = server.address() as AddressInfo;
  // The mock keeps one account for the process, so each test marks its own charges.
  const options = { host: '127.0.0.1', port, protocol: 'http', telemetry: false, maxNetworkRetries: 0 } as const;
  const stripe = new Stripe('sk_test_mock', options);
  const description = uniqueId('order');

  const retry = { attempts: 3 };
  const charge = effect({
    input: z.object({ source: z.string() }),
    recover,
    retry,
    run: ({ source }, { idempotencyKey }) =>
      stripe.charges.create({ amount: 50_00, currency: 'usd', source, description }, { idempotencyKey }),
    undo: {
      recover,
      // A part, since the mock would refuse a second whole refund, and so hide one.
      run: (_, { id }, { idempotencyKey }) => stripe.refunds.create({ charge: id, amount: 10_00 }, { idempotencyKey }),
    },
  });
  const seller = defineAgent({
    name: 'seller',
    version: 1,
    input: z.object({ source: z.string(), inStock: z.boolean() }),
    tools: { charge },
    async run({ input: { source, inStock }, step, fail }) {
      const { status } = await step('pay', charge, { source });
      return inStock ? status : fail('It is out of stock.');
    },
  });
  const env = await memoryEnvironment({ agents: [seller] });
  onEnd(env.close);
  return {
    ...env,
    posts,
    /** The SDK sends once more by itself when a connection is reset. */
    loseReply: (path: string) => (toLose[path] = 2),
    sell: (source: string, inStock = true) => env.client.start(seller, { id: uniqueId(), input: { source, inStock } }),
    charges: async () =>
      (await stripe.charges.list({ limit: 100 })).data.filter((made) => made.description === description),
  };
}

test('a charge and its refund are each made once, though the replies to both are lost', async () => {
  const { sell, loseReply, charges, posts, advance } = await selling({ retryWithin: '23h' });
  loseReply('/v1/charges');
  loseReply('/v1/refunds');
  const task = await sell('tok_visa', false);
  await advance('1h');
  await expect(task.result()).rejects.toThrow('out of stock');
  expect(posts).toEqual([...Array(3).fill('/v1/charges'), ...Array(3).fill('/v1/refunds')]);
  expect(await charges()).toMatchObject([{ amount: 50_00, amount_refunded: 10_00 }]);
});

test('a rate limit is tried again under the same key, and a 500 that is replayed goes to a person', async () => {
  const { sell, charges, heldFor, advance } = await selling({ retryWithin: '23h' });
  const limited = await sell(`tok_429|tok_visa|${uniqueId()}`);
  const broken = await sell(`tok_500|tok_visa|${uniqueId()}`);
  await advance('1h');
  expect(await limited.result()).toBe('succeeded');
  // Under a new key, the second attempt would have paid.
  const { request } = await heldFor(broken, 'in-doubt');
  expect(await charges()).toHaveLength(1);

  await broken.resolve(request, { by: 'ann', applied: false, retry: false });
  await expect(broken.result()).rejects.toThrow();
  expect(await charges()).toHaveLength(1);
});

test('with no way to recover, a lost reply is not sent again, and a person gives the result', async () => {
  const { sell, loseReply, charges, posts, heldFor } = await selling();
  loseReply('/v1/charges');
  const task = await sell('tok_visa');
  const { request } = await heldFor(task, 'in-doubt');
  const [made] = await charges();
  await task.resolve(request, { by: 'ann', applied: true, result: { id: made!.id, status: made!.status } });
  expect(await task.result()).toBe('succeeded');
  expect([posts.length, (await charges()).length]).toEqual([2, 1]);
});
