import { NotApplied } from '../agent/errors';
import { withSlowFetch } from '../wrap/slow-fetch';

export type HeaderSource = Record<string, string> | (() => Record<string, string> | Promise<Record<string, string>>);

const PING = JSON.stringify({ jsonrpc: '2.0', id: 'holdpoint', method: 'ping' });
const UNREACHED = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT'];

/** The specification has 404 for a session that has ended. Many servers answer 400, but so may one that has run the call. */
async function hasEnded(url: string | URL, headers: Headers, status: number): Promise<boolean> {
  if (!headers.has('mcp-session-id') || status !== 400) return headers.has('mcp-session-id') && status === 404;
  const pinged = await fetch(url, { method: 'POST', headers, body: PING, signal: AbortSignal.timeout(5000) }).catch(
    () => undefined,
  );
  await pinged?.body?.cancel();
  return pinged?.status === 400;
}

/** A `fetch` for the SDK's HTTP transport, which tells a request that the server never took from one that it may have. */
export function fetchFor(source: HeaderSource = {}) {
  return async (url: string | URL, init: RequestInit = {}): Promise<Response> => {
    const headers = new Headers(init.headers);
    const isPost = init.method === 'POST';
    // Nothing here listens for a server's news, and the open stream would keep the process alive.
    if (init.method === 'GET' && !headers.has('last-event-id')) return new Response(null, { status: 405 });
    const unsent = (problem: string, cause?: unknown) => new NotApplied(`${problem}, so nothing ran.`, { cause });
    let own;
    try {
      own = typeof source === 'function' ? await source() : source;
    } catch (error) {
      throw unsent("The MCP server's headers could not be made", error);
    }
    for (const [name, value] of Object.entries(own)) {
      try {
        headers.set(name, value);
      } catch {
        // The error quotes the value, which is likely to be a secret.
        throw unsent(`The MCP server's header ${name} has a character that no header may have`);
      }
    }
    const response = await withSlowFetch(() => fetch(url, { ...init, headers })).catch((error: Error) => {
      const { code = '' } = Object(error.cause) as NodeJS.ErrnoException;
      throw isPost && UNREACHED.includes(code) ? unsent(`The MCP server cannot be reached (${code})`, error) : error;
    });
    const { status } = response;
    const hasExpired = isPost && (await hasEnded(url, headers, status));
    const isRefused = hasExpired || (isPost && [401, 403, 429].includes(status));
    if (!isRefused && (status < 400 || response.headers.get('content-type')?.includes('json'))) return response;
    await response.body?.cancel();
    // An error page often repeats the URL, which may have a key in it.
    if (!isRefused) return new Response(`HTTP ${status}`, { status });
    throw unsent(hasExpired ? "The MCP server's session has ended" : `The MCP server answered ${status}`);
  };
}
