import { NotApplied } from '../agent/errors';
import { withSlowFetch } from '../wrap/slow-fetch';

export type HeaderSource = Record<string, string> | (() => Record<string, string> | Promise<Record<string, string>>);

const UNREACHED = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT'];

/** A `fetch` for the SDK's HTTP transport, which tells a request that the server never took from one that it may have. */
export function fetchFor(source: HeaderSource = {}) {
  return async (url: string | URL, init: RequestInit = {}): Promise<Response> => {
    const headers = new Headers(init.headers);
    const isPost = init.method === 'POST';
    // Nothing here listens for a server's news, and the open stream would keep the process alive.
    if (init.method === 'GET' && !headers.has('last-event-id')) return new Response(null, { status: 405 });
    const unsent = (problem: string, cause?: unknown) => new NotApplied(`${problem}, so nothing ran.`, { cause });
    try {
      const own = typeof source === 'function' ? await source() : source;
      for (const [name, value] of Object.entries(own)) headers.set(name, value);
    } catch (error) {
      throw unsent("The MCP server's headers could not be made", error);
    }
    const response = await withSlowFetch(() => fetch(url, { ...init, headers })).catch((error: Error) => {
      const { code = '' } = Object(error.cause) as NodeJS.ErrnoException;
      throw isPost && UNREACHED.includes(code) ? unsent(`The MCP server cannot be reached (${code})`, error) : error;
    });
    const { status } = response;
    // The specification has 404 for a session that has ended, and many servers answer 400.
    const hasExpired = headers.has('mcp-session-id') && (status === 404 || status === 400);
    if (!isPost || !(hasExpired || [401, 403, 429].includes(status))) return response;
    await response.body?.cancel();
    throw unsent(hasExpired ? "The MCP server's session has ended" : `The MCP server answered ${status}`);
  };
}
