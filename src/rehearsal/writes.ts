import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe } from 'node:diagnostics_channel';
import type { ClientRequest } from 'node:http';

const READS = ['GET', 'HEAD', 'OPTIONS'];
const current = new AsyncLocalStorage<Set<string>>();

// The path is left out, since a webhook's is its secret.
function note(method: string, origin: string): void {
  if (!READS.includes(method)) current.getStore()?.add(`${method} ${origin}`);
}

export function watchRequests(): void {
  subscribe('undici:request:create', (message) => {
    const { request } = message as { request: { method: string; origin: string | URL } };
    note(request.method, new URL(request.origin).origin);
  });
  subscribe('http.client.request.start', (message) => {
    const { request } = message as { request: ClientRequest };
    note(request.method, `${request.protocol}//${String(request.getHeader('host') ?? request.host)}`);
  });
}

/** Adds to `writes` each HTTP request of `run`'s whose method does not promise that it only reads. */
export function notingWrites<T>(writes: Set<string>, run: () => T): T {
  return current.run(writes, run);
}
