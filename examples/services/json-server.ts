import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';

export interface Reply {
  status: number;
  body: unknown;
  headers?: Record<string, string>;
  /** Sent piece by piece, in place of `body`. If it throws, the connection is cut. */
  pieces?: AsyncIterable<string>;
}

export interface JsonServer {
  url: string;
  port: number;
  stop(this: void): Promise<void>;
}

export type Handler = (request: IncomingMessage, body: string) => Promise<Reply | 'drop'>;

/** Serves JSON replies on loopback. */
export async function startJsonServer(handle: Handler, port = 0): Promise<JsonServer> {
  const server = createServer((request, response) => {
    text(request)
      .then((body) => handle(request, body))
      .then((reply) => {
        if (reply === 'drop') return response.destroy();
        response.writeHead(reply.status, { 'content-type': 'application/json', ...reply.headers });
        if (reply.pieces) return pipeline(reply.pieces, response, () => undefined);
        return response.end(JSON.stringify(reply.body));
      })
      .catch((error: unknown) => response.writeHead(500).end(JSON.stringify({ error: String(error) })));
  });
  // Closing an idle connection can race with a client that reuses it, which looks like a fault that nobody asked for.
  server.keepAliveTimeout = 0;
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const address = server.address() as AddressInfo;

  return {
    url: `http://127.0.0.1:${address.port}`,
    port: address.port,
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}
