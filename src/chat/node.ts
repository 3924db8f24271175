import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream';
import type { ChatOptions } from './options';
import type { Incoming } from './request';
import { serving } from './serve';

function bodyOf(request: IncomingMessage & { body?: unknown }): Incoming['body'] {
  const { body } = request;
  // Left open, so that a request that is too large can still be answered.
  if (!request.readableEnded) return { chunks: request.iterator({ destroyOnReturn: false }) };
  return typeof body === 'string' || Buffer.isBuffer(body) ? { chunks: [Buffer.from(body)] } : { parsed: body };
}

/** A chat for the AI SDK's `useChat`, as a handler for your own Node or Express server. */
export function createChat<Request extends IncomingMessage = IncomingMessage>(
  options: ChatOptions<Request>,
): (request: Request, response: ServerResponse) => void {
  const serve = serving(options, 'createChat');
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
