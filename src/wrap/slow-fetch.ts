import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';

// Providers' clients call `fetch` themselves. This reaches their requests, and leaves the process's dispatcher as it is.
const CHANNEL = 'undici:request:create';
const scope = new AsyncLocalStorage<true>();
let calls = 0;

function lift(message: unknown): void {
  if (scope.getStore()) Object.assign((message as { request: object }).request, { headersTimeout: 0, bodyTimeout: 0 });
}

/** Node's `fetch` gives up after five silent minutes. Within `call`, only the request's own signal ends the wait. */
export async function withSlowFetch<Result>(call: () => PromiseLike<Result>): Promise<Result> {
  if (calls++ === 0) subscribe(CHANNEL, lift);
  try {
    return await scope.run(true, call);
  } finally {
    if (--calls === 0) unsubscribe(CHANNEL, lift);
  }
}
