import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream';
import type { Incoming, Outgoing } from './exchange';

function bodyOf(request: IncomingMessage & { body?: unknown }): Incoming['body'] {
  const { body } = request;
  // Left open, so that a request that is too large can still be answered.
  if (!request.readableEnded) return { chunks: request.iterator({ destroyOnReturn: false }) };
  return typeof body === 'string' || Buffer.isBuffer(body) ? { chunks: [Buffer.from(body)] } : { parsed: body };
}

/** A handler for Node's `http` or Express. `serve` must not throw. */
export function nodeHandler<Request extends IncomingMessage>(
  serve: (request: Incoming, own: Request) => Promise<Outgoing>,
): (request: Request, response: ServerResponse) => void {
  return (request, response) => {
    const gone = new AbortController();
    response.once('close', () => gone.abort());
    const { method = '', url = '' } = request;
    const header = (name: string) => request.headers[name]?.toString();
    void serve({ method, url, header, body: bodyOf(request), signal: gone.signal }, request).then(
      ({ status, headers, body }) => {
        if (response.headersSent) return;
        request.resume();
        response.writeHead(status, headers);
        if (typeof body === 'object') pipeline(body, response, () => undefined);
        else response.end(body);
      },
    );
  };
}
