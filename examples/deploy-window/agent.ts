import { setTimeout as sleep } from 'node:timers/promises';
import { defineAgent, effect } from 'holdpoint';
import type { Pool } from 'pg';
import { z } from 'zod';

// Two releases of one agent, which works through its shop's queue of orders and writes an invoice for each.
// Version 1 needs the column `dollars` and version 2 needs `cents`, so neither can run on the other's table.

const Shop = z.object({ shop: z.int(), orders: z.int() });
const InDollars = z.object({ shop: z.int(), position: z.int(), dollars: z.number() });
const InCents = z.object({ shop: z.int(), position: z.int(), cents: z.int() });

async function orderAt(db: Pool, shop: number, position: number) {
  const sql = 'SELECT shop, position, cents FROM orders WHERE shop = $1 AND position = $2';
  return (await db.query<z.infer<typeof InCents>>(sql, [shop, position])).rows[0];
}

async function write(db: Pool, column: 'dollars' | 'cents', values: number[]): Promise<void> {
  await sleep(200 + Math.random() * 600);
  await db.query(`INSERT INTO invoices (shop, position, ${column}, version) VALUES ($1, $2, $3, $4)`, values);
}

export function billerV1(db: Pool) {
  const invoice = effect({
    input: InDollars,
    run: ({ shop, position, dollars }) => write(db, 'dollars', [shop, position, dollars, 1]),
  });
  return defineAgent({
    name: 'biller',
    version: 1,
    input: Shop,
    tools: { invoice },
    async plan({ input, queues }) {
      const position = Number(queues.orders ?? 0);
      if (position === input.orders) return { done: position };
      const order = await orderAt(db, input.shop, position);
      if (!order) return { wait: { for: '2s' } };
      const step = { shop: order.shop, position, dollars: order.cents / 100 };
      return { steps: [{ name: `order-${position}`, tool: 'invoice', input: step }], queues: { orders: position + 1 } };
    },
  });
}

export function billerV2(db: Pool) {
  const invoice = effect({
    input: InCents,
    run: ({ shop, position, cents }) => write(db, 'cents', [shop, position, cents, 2]),
  });
  return defineAgent({
    name: 'biller',
    version: 2,
    input: Shop,
    tools: { invoice },
    migrations: {
      // A task that was paused between its plan and its step has that step's input in dollars.
      2: ({ pending }) => ({
        pending: pending.map((step) => {
          const { dollars, ...order } = InDollars.parse(step.input);
          return { ...step, input: { ...order, cents: Math.round(dollars * 100) } };
        }),
      }),
    },
    async plan({ input, queues }) {
      const position = Number(queues.orders ?? 0);
      if (position === input.orders) return { done: position };
      const order = await orderAt(db, input.shop, position);
      if (!order) return { wait: { for: '2s' } };
      return {
        steps: [{ name: `order-${position}`, tool: 'invoice', input: order }],
        queues: { orders: position + 1 },
      };
    },
  });
}
