// A local shop, so that no money moves whichever model is used. It deduplicates nothing: a call made twice counts twice.
import { startJsonServer, type JsonServer } from '../services/json-server';

export const ORDERS = [
  { order: 1001, item: 'cast-iron teapot', cents: 80_00 },
  { order: 1002, item: 'tin of sencha', cents: 24_00 },
];

export function startTeaShop(): Promise<JsonServer> {
  const lists: Record<string, unknown[]> = { '/orders': ORDERS, '/refunds': [], '/redirections': [] };
  return startJsonServer(async ({ method, url = '' }, body) => {
    const list = lists[url];
    if (!list || method !== 'POST') return { status: list ? 200 : 404, body: list };
    console.log(`The shop takes ${url} ${body}.`);
    return { status: 201, body: { receipt: `${url.slice(1, -1)}-${list.push(JSON.parse(body))}` } };
  });
}

export async function callShop(
  path: string,
  { body, signal }: { body?: unknown; signal: AbortSignal },
): Promise<unknown> {
  const response = await fetch(`${process.env.SHOP_URL}${path}`, {
    signal,
    ...(body !== undefined && { method: 'POST', body: JSON.stringify(body) }),
  });
  if (!response.ok) throw new Error(`The shop answered ${response.status}.`);
  return response.json();
}
