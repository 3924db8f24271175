import { defineAgent, effect, tool } from 'holdpoint';
import { z } from 'zod';
import { startShop } from '../../examples/services/shop';
import { Order } from '../../examples/services/shop-client';
import { onEnd, rig, uniqueId, type RigOptions } from '../support/rig';

/** A shop that ignores keys, and an agent that works through a queue of orders at it, using every part of its inventory. */
export async function buyerAtShop({ approval = false } = {}) {
  const shop = await startShop();
  onEnd(() => shop.stop());
  const quote = tool({ input: z.object({ sku: z.string() }), run: ({ sku }) => shop.client.quote(sku) });
  const purchase = effect({
    input: Order,
    approval,
    run: (order, { idempotencyKey }) => shop.client.buy(order, idempotencyKey),
  });
  const buyer = defineAgent({
    name: 'buyer',
    version: 1,
    input: z.object({ skus: z.array(z.string()) }),
    tools: { quote, purchase },
    state: { schema: z.object({ total: z.int() }), initial: { total: 0 } },
    plan: ({ input, results, state, queues, artifacts, conversation }) => {
      const position = Number(queues.skus ?? 0);
      const sku = input.skus[position];
      if (!sku) return { done: { total: state.total, ordered: Object.keys(artifacts), turns: conversation.length } };
      const price = results[`price ${sku}`];
      if (!price) return { steps: [{ name: `price ${sku}`, tool: 'quote', input: { sku } }] };
      return {
        steps: [{ name: `buy ${sku}`, tool: 'purchase', input: price }],
        state: { total: state.total + price.cents },
        queues: { skus: position + 1 },
        artifacts: { [sku]: price },
        conversation: [...conversation, `buying ${sku}`],
      };
    },
  });
  return { shop, buyer };
}

export const TEA = { input: { skus: ['tea'] }, result: { total: 120_00, ordered: ['tea'], turns: 1 } };

/** A task that has bought its tea, and is paused before it can say so. */
export async function pausedBuyer(options: RigOptions = {}) {
  const { shop, buyer } = await buyerAtShop();
  const made = await rig({ ...options, agents: [buyer] });
  async function startPaused() {
    const charging = shop.hooks.hold('after', { kind: 'charge' });
    const task = await made.client.start(buyer, { id: uniqueId(), input: TEA.input });
    await charging.reached;
    await task.pause({ wait: false });
    charging.release();
    return { task, checkpoint: await task.settled() };
  }
  return { ...made, shop, buyer, startPaused, ...(await startPaused()) };
}
