import { z } from 'zod';

export const Order = z.object({ sku: z.string().min(1), cents: z.int().positive() });
export type Order = z.infer<typeof Order>;

export const Receipt = Order.extend({ id: z.string() });
export type Receipt = z.infer<typeof Receipt>;

/** The shop answered with an error. A 4xx status means that it charged nothing; a 5xx status proves nothing. */
export class ShopError extends Error {
  override readonly name = 'ShopError';

  constructor(
    readonly status: number,
    detail: string,
  ) {
    super(`The shop answered ${status}: ${detail}`);
  }
}

export interface ShopClient {
  /** The SKU with its price, which is an order that `buy` takes. */
  quote(sku: string, signal?: AbortSignal): Promise<Order>;
  buy(order: Order, idempotencyKey?: string, signal?: AbortSignal): Promise<Receipt>;
  /** The first charge made under the key, or `undefined` if there is none. */
  lookup(idempotencyKey: string, signal?: AbortSignal): Promise<Receipt | undefined>;
}

export function shopClient(url: string): ShopClient {
  async function send<T>(schema: z.ZodType<T>, path: string, init: RequestInit): Promise<T> {
    const response = await fetch(new URL(path, url), init);
    if (!response.ok) throw new ShopError(response.status, await response.text());
    return schema.parse(await response.json());
  }

  return {
    quote: (sku, signal) => send(Order, `/quotes?sku=${encodeURIComponent(sku)}`, { signal }),
    buy: (order, key, signal) =>
      send(Receipt, '/charges', {
        method: 'POST',
        headers: { 'content-type': 'application/json', ...(key === undefined ? {} : { 'idempotency-key': key }) },
        body: JSON.stringify(order),
        signal,
      }),
    lookup: async (key, signal) =>
      (await send(Receipt.array(), `/charges?key=${encodeURIComponent(key)}`, { signal }))[0],
  };
}
