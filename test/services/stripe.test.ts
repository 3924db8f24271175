import { startStripe, type StripeStandIn } from '../support/stripe';

let stripe: StripeStandIn;
beforeEach(async () => void (stripe = await startStripe()));
afterEach(() => stripe.stop());

const pay = (idempotencyKey: string, changes = {}) =>
  stripe.client.paymentIntents.create({ amount: 500, currency: 'usd', confirm: true, ...changes }, { idempotencyKey });

test('a key replays its first response until it is forgotten', async () => {
  const first = await pay('k', { metadata: { order: '7' } });
  const again = await pay('k', { metadata: { order: '7' } });
  expect(again).toMatchObject({ id: first.id, status: 'succeeded', metadata: { order: '7' } });
  expect(again.lastResponse.headers['idempotent-replayed']).toBe('true');
  await expect(pay('k')).rejects.toMatchObject({ type: 'StripeIdempotencyError', statusCode: 400 });
  expect(stripe.paymentIntents()).toHaveLength(1);

  stripe.forgetKeys();
  await pay('k');
  expect(stripe.paymentIntents()).toHaveLength(2);
});

test('a request whose key is executing gets 409', async () => {
  const held = stripe.hooks.hold('before');
  const first = pay('k');
  await held.reached;
  await expect(pay('k')).rejects.toMatchObject({ statusCode: 409 });
  held.release();
  await first;
  expect(stripe.paymentIntents()).toHaveLength(1);
});

test('a 500 is replayed, even though the payment was made', async () => {
  stripe.hooks.once('after', {}, () => ({ status: 500 }));
  await expect(pay('k')).rejects.toMatchObject({ statusCode: 500 });
  await expect(pay('k')).rejects.toMatchObject({ statusCode: 500 });
  expect(stripe.paymentIntents()).toHaveLength(1);
});

test('a request that never began to execute does not use up its key', async () => {
  await expect(pay('k'.repeat(256))).rejects.toMatchObject({ statusCode: 400 });
  await expect(pay('k', { amount: 0 })).rejects.toMatchObject({ param: 'amount' });
  stripe.hooks.refuse(429);
  await expect(pay('k')).rejects.toMatchObject({ type: 'StripeRateLimitError' });
  await pay('k');
  expect(stripe.paymentIntents()).toHaveLength(1);
});

test('a declined card pays nothing', async () => {
  await expect(pay('k', { payment_method: 'pm_card_chargeDeclined' })).rejects.toMatchObject({
    type: 'StripeCardError',
  });
  expect(stripe.paymentIntents()).toEqual([]);
});

test('the SDK sends again once, under the same key, when a reply is dropped', async () => {
  stripe.hooks.dropReply();
  await pay('k');
  expect(stripe.calls().map(({ key }) => key)).toEqual(['k', 'k']);
  expect(stripe.paymentIntents()).toHaveLength(1);
});
