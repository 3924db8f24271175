// A loopback stand-in for creating PaymentIntents, which follows Stripe's documented rules for idempotency keys.
import type { IncomingMessage } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import Stripe from 'stripe';
import { Hooks } from '../../examples/services/hooks';
import { startJsonServer, type JsonServer, type Reply } from '../../examples/services/json-server';

export interface StripeCall {
  key: string | undefined;
  amount: number;
  currency: string;
}

export interface PaymentIntent {
  id: string;
  object: 'payment_intent';
  amount: number;
  currency: string;
  status: 'succeeded' | 'requires_payment_method';
  metadata: Record<string, string>;
}

export interface StripeStandIn extends JsonServer {
  /** The official SDK, pointed here. */
  client: Stripe;
  /** A call held `before` is executing, so its key is locked. One held `after` is saved, and its reply is in transit. */
  hooks: Hooks<StripeCall>;
  paymentIntents(): PaymentIntent[];
  /** Every request to create one, including those that were replayed or refused. */
  calls(): StripeCall[];
  /** What Stripe may do to keys that are 24 hours old. */
  forgetKeys(): void;
}

type Form = Record<string, string>;

/** For a process that has only the stand-in's URL. */
export function stripeClient(url: string): Stripe {
  const { hostname: host, port } = new URL(url);
  return new Stripe('sk_test_stand_in', { host, port, protocol: 'http', maxNetworkRetries: 0, telemetry: false });
}

export async function startStripe(): Promise<StripeStandIn> {
  const hooks = new Hooks<StripeCall>();
  const calls: StripeCall[] = [];
  const intents: PaymentIntent[] = [];
  const keys = new Map<string | undefined, { parameters: Form; reply?: Reply }>();

  function create({ amount, currency }: StripeCall, parameters: Form): Reply {
    if (parameters.payment_method === 'pm_card_chargeDeclined') return failure(402, 'Your card was declined.');
    const intent: PaymentIntent = {
      id: `pi_${intents.length + 1}`,
      object: 'payment_intent',
      amount,
      currency,
      status: parameters.confirm === 'true' ? 'succeeded' : 'requires_payment_method',
      metadata: metadataOf(parameters),
    };
    intents.push(intent);
    return { status: 200, body: intent };
  }

  async function execute(call: StripeCall, parameters: Form): Promise<Reply | 'drop'> {
    const entry: { parameters: Form; reply?: Reply } = { parameters };
    if (call.key !== undefined) keys.set(call.key, entry);

    const early = await hooks.run('before', call);
    // Stripe saves an outcome only once execution has begun, and these statuses come from the layers in front of it.
    if (early === 'drop' || (early && [400, 401, 429].includes(early.status))) {
      keys.delete(call.key);
      return early === 'drop' ? early : failure(early.status);
    }
    if (early) return (entry.reply = failure(early.status));

    entry.reply = create(call, parameters);
    const late = await hooks.run('after', call);
    if (late === 'drop') return late;
    if (late) entry.reply = failure(late.status);
    return entry.reply;
  }

  async function route(request: IncomingMessage, body: string): Promise<Reply | 'drop'> {
    if (`${request.method} ${request.url}` !== 'POST /v1/payment_intents') return failure(404, 'Unrecognized URL.');
    const parameters = Object.fromEntries(new URLSearchParams(body));
    const key = request.headersDistinct['idempotency-key']?.[0];
    const call = { key, amount: Number(parameters.amount), currency: parameters.currency ?? '' };
    calls.push(call);

    if (key !== undefined && key.length > 255) return failure(400, 'Idempotency keys are at most 255 characters.');
    const earlier = keys.get(key);
    if (earlier) {
      if (!isDeepStrictEqual(earlier.parameters, parameters)) {
        return failure(400, 'This key was first used with other parameters.', { type: 'idempotency_error' });
      }
      if (earlier.reply) return { ...earlier.reply, headers: { 'idempotent-replayed': 'true' } };
      return failure(409, 'Another request with this key is in progress.', { code: 'idempotency_key_in_use' });
    }
    if (!Number.isInteger(call.amount) || call.amount < 1) return failure(400, 'Invalid amount.', { param: 'amount' });
    if (call.currency === '') return failure(400, 'Missing currency.', { param: 'currency' });
    return execute(call, parameters);
  }

  const server = await startJsonServer(route);
  return {
    ...server,
    client: stripeClient(server.url),
    hooks,
    paymentIntents: () => [...intents],
    calls: () => [...calls],
    forgetKeys: () => keys.clear(),
  };
}

function metadataOf(parameters: Form): Record<string, string> {
  const entries = Object.entries(parameters).filter(([name]) => name.startsWith('metadata['));
  return Object.fromEntries(entries.map(([name, value]) => [name.slice('metadata['.length, -1), value]));
}

function failure(status: number, message = 'The request failed.', details: Record<string, string> = {}): Reply {
  const kind =
    status === 402
      ? { type: 'card_error', code: 'card_declined' }
      : { type: status >= 500 ? 'api_error' : 'invalid_request_error' };
  return { status, body: { error: { ...kind, message, ...details } } };
}
