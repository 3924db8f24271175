import { emailAgent } from '../../examples/email';
import { paymentAgent } from '../../examples/payment';
import { startMailServer } from '../../examples/services/mail';
import { heldFor, onEnd, rig, uniqueId } from '../support/rig';
import { startStripe } from '../support/stripe';

describe('a payment through the Stripe SDK', () => {
  async function paying() {
    const stripe = await startStripe();
    onEnd(stripe.stop);
    const agent = paymentAgent(stripe.client);
    const { client } = await rig({ agents: [agent] });
    const pay = (paymentMethod = 'pm_card_visa') =>
      client.start(agent, { id: uniqueId(), input: { order: 'order-7', cents: 2000, paymentMethod } });
    return { stripe, pay };
  }

  test('is made once through a rate limit, a lost reply and a second task', async () => {
    const { stripe, pay } = await paying();
    stripe.hooks.refuse(429);
    stripe.hooks.dropReply();
    for (const task of [await pay(), await pay()])
      expect(await task.result()).toEqual({ id: 'pi_1', status: 'succeeded' });
    expect(new Set(stripe.calls().map(({ key }) => key)).size).toBe(1);
    expect(stripe.paymentIntents()).toMatchObject([{ amount: 2000, metadata: { order: 'order-7' } }]);
  });

  test('is left to a person when Stripe keeps replaying a 500', async () => {
    const { stripe, pay } = await paying();
    stripe.hooks.once('after', {}, () => ({ status: 500 }));
    const task = await pay();
    const { request, key } = await heldFor(task, 'in-doubt');
    expect(stripe.calls().map((call) => call.key)).toEqual([key, key, key, key]);

    await task.resolve(request, { by: 'operator', applied: true, result: { id: 'pi_1', status: 'succeeded' } });
    expect(await task.result()).toMatchObject({ id: 'pi_1' });
    expect(stripe.paymentIntents()).toHaveLength(1);
  });

  test('tells the plan of a declined card, and does not try it again', async () => {
    const { stripe, pay } = await paying();
    expect(await (await pay('pm_card_chargeDeclined')).result()).toEqual({ unpaid: 'Your card was declined.' });
    expect(stripe.calls()).toHaveLength(1);
    expect(stripe.paymentIntents()).toEqual([]);
  });
});

describe('an email over SMTP', () => {
  async function mailing() {
    const mail = await startMailServer();
    onEnd(mail.stop);
    const agent = emailAgent(mail.url);
    const { client } = await rig({ agents: [agent] });
    const input = { to: 'buyer@example.com', subject: 'Your order', text: 'It has shipped.' };
    return { mail, send: () => client.start(agent, { id: uniqueId(), input }) };
  }

  test('is not sent again when the connection breaks, and can be found by its key', async () => {
    const { mail, send } = await mailing();
    mail.hooks.dropReply();
    const task = await send();
    const { request, key } = await heldFor(task, 'in-doubt');
    const { messageId } = mail.messages().find((message) => message.messageId.includes(key))!;
    await task.resolve(request, { by: 'operator', applied: true, result: { messageId } });
    expect(await task.result()).toEqual({ messageId });
    expect(mail.messages()).toHaveLength(1);
  });

  test('is sent again after a temporary refusal, and holds after a permanent one', async () => {
    const { mail, send } = await mailing();
    mail.hooks.refuse(451);
    await (await send()).result();
    expect(mail.messages()).toHaveLength(1);

    mail.hooks.refuse(550);
    const task = await send();
    expect((await heldFor(task, 'failure')).reason).toContain('550');
    await task.resume();
    await task.result();
    expect(mail.messages()).toHaveLength(2);
  });
});
