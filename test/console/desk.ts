import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { defineAgent, effect, type ApprovalPolicy } from 'holdpoint';
import { createConsole, type Reviewer } from 'holdpoint/console';
import { z } from 'zod';
import { startShop } from '../../examples/services/shop';
import { Order } from '../../examples/services/shop-client';
import { heldFor, onEnd, rig, uniqueId, type RigOptions } from '../support/rig';

export async function listen(listener: RequestListener) {
  const server = createServer(listener);
  // Closing an idle connection can race with a client that reuses it.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onEnd(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A user's own sign-in: a cookie with the name. The auditor may only look. */
export function authenticate({ headers }: IncomingMessage): Reviewer | undefined {
  const name = /user=([\w-]+)/.exec(headers.cookie ?? '')?.[1];
  return name === undefined ? undefined : { name, role: name === 'auditor' ? 'viewer' : 'reviewer' };
}

/** A shop that ignores keys, a worker with an agent that buys from it once, and the page mounted under a path. */
export async function desk({
  approval = true,
  ...options
}: RigOptions & { approval?: boolean | ApprovalPolicy<Order> } = {}) {
  const shop = await startShop();
  onEnd(() => shop.stop());
  const purchase = effect({
    input: Order,
    approval,
    edit: true,
    // A test may hold the charge while it works through a page.
    timeout: '10m',
    cost: ({ cents }) => ({ cents }),
    run: (order, { idempotencyKey }) => shop.client.buy(order, idempotencyKey),
  });
  const buyer = defineAgent({
    name: 'buyer',
    version: 1,
    input: z.object({ sku: z.string() }),
    tools: { purchase },
    plan: ({ input: { sku }, completed }) => {
      if (completed.buy) return { done: completed.buy };
      return {
        steps: [{ name: 'buy', tool: 'purchase', input: { sku, cents: 120_00 } }],
        conversation: [{ role: 'assistant', content: [{ type: 'text', text: `I will buy ${sku}` }] }],
        artifacts: { 'shopping list': [sku] },
      };
    },
  });
  const boss = defineAgent({
    name: 'boss',
    version: 1,
    input: z.object({}),
    tools: { buyer },
    plan: ({ completed }) =>
      completed.errand ? { done: 'ok' } : { steps: [{ name: 'errand', tool: 'buyer', input: { sku: 'tea' } }] },
  });
  const made = await rig({ ...options, agents: [buyer, boss, ...(options.agents ?? [])] });
  const origin = await listen(createConsole({ client: made.client, authenticate }));
  const start = (more = {}) => made.client.start(buyer, { id: uniqueId(), input: { sku: 'tea' }, ...more });

  async function asking(more = {}) {
    const task = await start(more);
    return { task, request: (await heldFor(task, 'approval')).request };
  }
  return { ...made, shop, buyer, boss, start, asking, url: `${origin}/admin/review` };
}
