import { defineAgent, effect, NotApplied, steps } from 'holdpoint';
import Stripe from 'stripe';
import { z } from 'zod';

const Payment = z.object({ order: z.string(), cents: z.int().positive(), paymentMethod: z.string() });

/**
 * A decline is the saved outcome of the key, so nothing was paid. Other errors prove less than they seem to: the SDK
 * sends again by itself when a connection is reset, and a 429 may answer the second request after the first has paid.
 */
function classify(error: unknown): unknown {
  if (error instanceof Stripe.errors.StripeCardError) return new NotApplied(error.message, { retry: false });
  return error;
}

/** Takes the payment for an order, once, however many tasks ask for it. */
export function paymentAgent(stripe: Stripe) {
  const pay = effect({
    input: Payment,
    key: ({ order }) => order,
    cost: ({ cents }) => ({ cents }),
    // Stripe keeps a key for at least 24 hours.
    recover: { retryWithin: '23h' },
    retry: { attempts: 4, backoff: '250ms' },
    // The SDK takes no abort signal, so its own timeout, with its own retries, has to end inside this one.
    timeout: '1m',
    async run({ order, cents, paymentMethod }, { idempotencyKey }) {
      try {
        const { id, status } = await stripe.paymentIntents.create(
          { amount: cents, currency: 'usd', payment_method: paymentMethod, confirm: true, metadata: { order } },
          { idempotencyKey, timeout: 20_000, maxNetworkRetries: 0 },
        );
        return { id, status };
      } catch (error) {
        throw classify(error);
      }
    },
  });

  return defineAgent({
    name: 'payment',
    version: 1,
    input: Payment,
    tools: { pay },
    onFailure: 'plan',
    plan: steps((flow) =>
      flow
        .step('pay', 'pay', ({ input }) => input)
        .done(
          ({ results }) => results.pay,
          (step) => ({ unpaid: step.outcome === 'failed' ? step.error : step.reason }),
        ),
    ),
  });
}
