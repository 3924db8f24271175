import type { IncomingMessage } from 'node:http';
import { Hooks, type Fault } from './hooks';
import { startJsonServer, type JsonServer, type Reply } from './json-server';
import { Order, shopClient, type Receipt, type ShopClient } from './shop-client';

export interface ShopOptions {
  /** Whether a repeated `Idempotency-Key` returns the first charge. By default the shop charges again. */
  honourKeys?: boolean;
  /** Cents by SKU. Anything else costs 120.00. */
  prices?: Record<string, number>;
  port?: number;
}

export interface ShopCall {
  kind: 'quote' | 'charge' | 'lookup';
  sku?: string;
  cents?: number;
  key?: string;
}

export type Charge = Receipt & { key: string | undefined };

export interface Shop extends JsonServer {
  client: ShopClient;
  hooks: Hooks<ShopCall>;
  /** The money that was taken, in order. */
  charges(): Charge[];
  /** Every valid request, in order of arrival, whether or not it was applied. */
  calls(): ShopCall[];
  /** Ends the window in which keys deduplicate. Look-ups still find the charges. */
  forgetKeys(): void;
}

/** A shop on loopback: `GET /quotes?sku=`, `POST /charges` and `GET /charges?key=`. */
export async function startShop({ honourKeys = false, prices = {}, port }: ShopOptions = {}): Promise<Shop> {
  const hooks = new Hooks<ShopCall>();
  const calls: ShopCall[] = [];
  const charges: Charge[] = [];
  const remembered = new Map<string, Charge>();

  function charge(order: Order, key: string | undefined): Reply {
    const earlier = key === undefined ? undefined : remembered.get(key);
    if (earlier) {
      const same = earlier.sku === order.sku && earlier.cents === order.cents;
      return same ? { status: 200, body: earlier } : failure(422, 'This key was used for another order.');
    }
    const made = { id: `charge-${charges.length + 1}`, ...order, key };
    charges.push(made);
    if (honourKeys && key !== undefined) remembered.set(key, made);
    return { status: 201, body: made };
  }

  async function serve(call: ShopCall, apply: () => Reply): Promise<Reply | 'drop'> {
    calls.push(call);
    const early = await hooks.run('before', call);
    if (early) return replyTo(early);
    const reply = apply();
    const late = await hooks.run('after', call);
    return late ? replyTo(late) : reply;
  }

  async function route(request: IncomingMessage, body: string): Promise<Reply | 'drop'> {
    const { pathname, searchParams } = new URL(request.url ?? '/', 'http://shop');
    switch (`${request.method} ${pathname}`) {
      case 'GET /quotes': {
        const sku = searchParams.get('sku') ?? '';
        return serve({ kind: 'quote', sku }, () => ({ status: 200, body: { sku, cents: prices[sku] ?? 120_00 } }));
      }
      case 'POST /charges': {
        const order = parseOrder(body);
        if (!order) return failure(400, 'An order is JSON with a sku and a positive whole number of cents.');
        const key = request.headersDistinct['idempotency-key']?.[0];
        return serve({ kind: 'charge', ...order, key }, () => charge(order, key));
      }
      case 'GET /charges': {
        const key = searchParams.get('key') ?? '';
        return serve({ kind: 'lookup', key }, () => ({
          status: 200,
          body: charges.filter((made) => made.key === key),
        }));
      }
      default:
        return failure(404, 'No such route.');
    }
  }

  const server = await startJsonServer(route, port);
  return {
    ...server,
    client: shopClient(server.url),
    hooks,
    charges: () => [...charges],
    calls: () => [...calls],
    forgetKeys: () => remembered.clear(),
  };
}

function parseOrder(body: string): Order | undefined {
  try {
    return Order.parse(JSON.parse(body));
  } catch {
    return undefined;
  }
}

function replyTo(fault: Fault): Reply | 'drop' {
  return fault === 'drop' ? fault : failure(fault.status, 'The shop could not complete the request.');
}

function failure(status: number, error: string): Reply {
  return { status, body: { error } };
}
