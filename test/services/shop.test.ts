import { startShop, type Shop } from '../../examples/services/shop';

const order = { sku: 'paper', cents: 500 };
let shop: Shop;
afterEach(() => shop.stop());

test('by default the shop ignores keys and charges again', async () => {
  shop = await startShop({ prices: { paper: 500 } });
  expect(await shop.client.quote('paper')).toEqual(order);
  expect(await shop.client.lookup('k')).toBeUndefined();
  const first = await shop.client.buy(order, 'k');
  await shop.client.buy(order, 'k');

  expect(shop.charges()).toHaveLength(2);
  expect(await shop.client.lookup('k')).toEqual(first);
  expect(shop.calls().map(({ kind }) => kind)).toEqual(['quote', 'lookup', 'charge', 'charge', 'lookup']);
});

test('a shop that honours keys charges once for each, until it forgets them', async () => {
  shop = await startShop({ honourKeys: true });
  expect(await shop.client.buy(order, 'k')).toEqual(await shop.client.buy(order, 'k'));
  await expect(shop.client.buy({ ...order, cents: 1 }, 'k')).rejects.toMatchObject({ status: 422 });
  expect(shop.charges()).toHaveLength(1);

  shop.forgetKeys();
  await shop.client.buy(order, 'k');
  expect(shop.charges()).toHaveLength(2);
});

test('a held request still lands after its sender has given up', async () => {
  shop = await startShop();
  const held = shop.hooks.hold('before', { kind: 'charge' });
  const sender = new AbortController();
  const buying = shop.client.buy(order, 'k', sender.signal);
  expect(await held.reached).toEqual({ kind: 'charge', ...order, key: 'k' });
  sender.abort();
  await expect(buying).rejects.toMatchObject({ name: 'AbortError' });
  expect(shop.charges()).toEqual([]);

  const applied = shop.hooks.next('after');
  held.release();
  await applied;
  expect(shop.charges()).toHaveLength(1);
});

test('a refused request charges nothing, and one whose reply is dropped or late does', async () => {
  shop = await startShop();
  shop.hooks.refuse(503);
  await expect(shop.client.buy(order)).rejects.toMatchObject({ status: 503 });
  expect(shop.charges()).toHaveLength(0);

  shop.hooks.dropReply();
  await expect(shop.client.buy(order)).rejects.toThrow('fetch failed');
  shop.hooks.delayReply(20);
  await shop.client.buy(order);
  expect(shop.charges()).toHaveLength(2);
});
