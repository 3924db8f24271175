import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import type { RehearsalOptions } from 'holdpoint/testing';
import { Client } from 'pg';
import { startTeaShop } from '../../examples/chat/shop';
import { BRIEF } from '../../examples/researcher/model';
import { startTravelDesk } from '../../examples/services/travel';
import { FIRST_ONLY, rehearseShort } from '../rehearsal/short-form';
import { agentsIn, world } from '../rehearsal/world';
import { freshDatabase } from '../support/postgres';
import { projectRoot } from '../support/processes';
import { onEnd, scratchFolder } from '../support/rig';
import { startStripe } from '../support/stripe';

jest.setTimeout(1_800_000);

async function biller(RELEASE: string): Promise<RehearsalOptions> {
  const ORDERS_URL = await freshDatabase();
  const db = new Client(ORDERS_URL);
  await db.connect();
  onEnd(() => db.end());
  await db.query(`
    CREATE TABLE orders AS SELECT 1 AS shop, position, 1999 AS cents FROM generate_series(0, 1) position;
    CREATE TABLE invoices (shop int, position int, dollars numeric, cents int, version int)`);
  return {
    module: agentsIn('biller'),
    input: { shop: 1, orders: 2 },
    env: { RELEASE, ORDERS_URL },
    witness: async () => (await db.query('SELECT FROM invoices')).rows.length,
  };
}

async function shopper(agent: string, input: unknown, ignore?: string[]): Promise<RehearsalOptions> {
  return { ...(await world()).watched, module: agentsIn('shoppers'), agent, input, ignore };
}

const EXAMPLES: [file: string, prepare: () => Promise<RehearsalOptions>][] = [
  ['quickstart.ts', async () => ({ module: join(projectRoot, 'examples/quickstart.ts'), input: { sku: 'tea' } })],
  [
    'restock.ts',
    async () => ({
      ...(await world()).watched,
      module: agentsIn('restock'),
      input: { sku: 'tea', notify: 'buyer@example.com' },
      ignore: ['result.id', 'effects.tell.input.text'],
    }),
  ],
  ['email.ts', () => shopper('email', { to: 'buyer@example.com', subject: 'Tea', text: 'It has come.' })],
  ['incident/agent.ts', () => shopper('buyer', { sku: 'tea' }, ['result.id'])],
  [
    'cost-cap/agent.ts',
    async () => {
      const options = await shopper('fill-shelf', { sku: 'tea', cents: 12_00, wanted: 2 });
      const SHELF = join(scratchFolder(), 'shelf');
      return { ...options, env: { ...options.env, SHELF }, beforeRun: () => writeFileSync(SHELF, '') };
    },
  ],
  [
    'payment.ts',
    async () => {
      const stripe = await startStripe();
      onEnd(stripe.stop);
      return {
        module: agentsIn('payment'),
        input: { order: 'order-1', customer: 'cus_1', cents: 20_00, paymentMethod: 'pm_card_visa' },
        env: { STRIPE_URL: stripe.url },
        witness: () => ({ intents: stripe.paymentIntents().length, charges: stripe.charges().length }),
        ignore: ['result.id', 'effects.pay.input.intent'],
      };
    },
  ],
  [
    'researcher/agent.ts',
    async () => ({
      ...(await world({ prices: { tea: 12_00, coffee: 18_00, grinder: 90_00 } })).watched,
      module: agentsIn('researcher'),
      input: BRIEF,
    }),
  ],
  [
    'travel/agent.ts',
    async () => {
      const desk = await startTravelDesk();
      onEnd(desk.stop);
      const count = (word: string) => desk.books.filter((line) => line.startsWith(word)).length;
      return {
        module: agentsIn('travel'),
        input: { travellers: ['first'] },
        env: { DESK_URL: desk.url },
        witness: () => ({ booked: count('booked'), refunded: count('refunded') }),
        standing: () => ({ bookings: count('booked') - count('refunded') }),
        // The desk numbers its bookings.
        ignore: ['result', 'effects.*.input.result'],
      };
    },
  ],
  [
    'chat/agent.ts',
    async () => {
      const shop = await startTeaShop();
      onEnd(shop.stop);
      return {
        module: join(projectRoot, 'examples/chat/agent.ts'),
        input: null,
        messages: ['Please refund order 1001.'],
        ending: 'waiting',
        env: { SHOP_URL: shop.url },
        witness: async () => ((await (await fetch(`${shop.url}/refunds`)).json()) as unknown[]).length,
      };
    },
  ],
  ['deploy-window/agent.ts', () => biller('1')],
  ['deploy-window/agent.ts', () => biller('2')],
];

// CI runs each example once, and kills only the one that moves money. The soak makes every run.
test.each(EXAMPLES)('the agent of examples/%s passes its rehearsal', async (file, prepare) => {
  const killed = file === 'payment.ts';
  const runs = killed ? /^killed after pay$/ : FIRST_ONLY;
  const report = await rehearseShort(runs, { ...(await prepare()), runRealEffects: true });
  expect(report).toMatchObject({ failures: [], warnings: [], passed: true });
  if (killed || process.env.HOLDPOINT_FULL)
    expect(report.checks.map(({ name }) => name)).toContainEqual(expect.stringMatching(/^killed after/));
});

test('no example agent is left out', () => {
  const folder = join(projectRoot, 'examples');
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts') && readFileSync(join(folder, file), 'utf8').includes('defineAgent('))
    .map((file) => file.replaceAll(sep, '/'));
  expect(new Set(files)).toEqual(new Set(EXAMPLES.map(([file]) => file)));
});
