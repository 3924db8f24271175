import type { Command, Outcome } from '../commands';

export class Problem extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

const remembered = new Map<string, string>();

/** Kept for the origin, so that a notification's link works in a new tab. A browser may forbid that. */
function setting(key: string) {
  return {
    get(): string | undefined {
      try {
        return localStorage.getItem(key) ?? remembered.get(key);
      } catch {
        return remembered.get(key);
      }
    },
    set(value: string): void {
      try {
        localStorage.setItem(key, value);
      } catch {
        remembered.set(key, value);
      }
    },
  };
}
export const token = setting('holdpoint.token');
export const declaredName = setting('holdpoint.name');

async function ask(query: Record<string, string>, init: RequestInit, headers: Record<string, string>, lost: string) {
  const secret = token.get()?.replace(/[^!-~]/g, '');
  // With its origin, or a path that begins with two slashes would name another host.
  const url = `${location.origin}${location.pathname}?${new URLSearchParams(query)}`;
  const response = await fetch(url, {
    ...init,
    headers: { ...headers, ...(secret && { 'x-holdpoint-token': secret }) },
    redirect: 'manual',
    signal: AbortSignal.any([AbortSignal.timeout(60_000), ...(init.signal ? [init.signal] : [])]),
  }).catch(() => Promise.reject(new Problem('unreachable', lost)));
  if (response.status === 304) return undefined;
  const body = (await response.json().catch(() => undefined)) as Partial<Problem> | undefined;
  if (response.ok && body) return { body: body as unknown, etag: response.headers.get('etag') };
  if (body?.code && body.message) throw new Problem(body.code, body.message);
  // What is left comes from the server or proxy that the console is mounted in.
  if (response.type === 'opaqueredirect' || response.status === 401)
    throw new Problem('sign-in-required', 'You are no longer signed in. Reload the page to sign in again.');
  throw new Problem('unreachable', `${lost} (HTTP ${response.status})`);
}

/** Gives a function that reads a view, and that gives nothing when the view is as it last was. */
export function reader<View>(view: string): (query?: Record<string, string>) => Promise<View | undefined> {
  let etag: string | null = null;
  return async (query) => {
    const known: Record<string, string> = etag ? { 'if-none-match': etag } : {};
    const answer = await ask({ view, ...query }, {}, known, "The console's server does not answer.");
    if (answer) etag = answer.etag;
    return answer?.body as View | undefined;
  };
}

export async function readOnce<View>(view: string, query?: Record<string, string>): Promise<View> {
  return (await reader<View>(view)(query)) as View;
}

/** Calls `changed` whenever the server says that a view may have changed, until `signal` fires. A hidden tab keeps no connection. */
export async function watch(query: { id?: string }, changed: () => void, signal: AbortSignal): Promise<void> {
  for (let mark = ''; !signal.aborted; await new Promise((resolve) => setTimeout(resolve, 300))) {
    if (document.hidden) continue;
    const answer = await ask({ view: 'change', ...query, mark }, { signal }, {}, '').catch(() => undefined);
    if (answer?.body !== mark && !signal.aborted) changed();
    if (answer) mark = String(answer.body);
    else await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}

export async function post(command: Command): Promise<Outcome> {
  const lost = "The console's server did not answer, so this may or may not have arrived. It is safe to send again.";
  const body = JSON.stringify(command);
  const answer = await ask({}, { method: 'POST', body }, { 'content-type': 'application/json' }, lost);
  return answer?.body as Outcome;
}
