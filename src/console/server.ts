import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { z } from 'zod';
import { aFunction } from '../agent/options';
import { HoldpointError } from '../protocol/errors';
import { nameSchema, parseDefinition } from '../protocol/parse';
import { requireLoopbackHost, requireToken } from './session';
import { clientSchema } from '../http/client';
import { handlerFor, type ConsoleOptions } from './handler';

export interface ConsoleServerOptions extends Pick<ConsoleOptions, 'client' | 'onError'> {
  /** 7433, unless set. 0 takes any free port. */
  port?: number;
  /** Generated, unless set. */
  token?: string;
  /** The name that the page suggests. Whoever has the token may type another, so names are only declared. */
  by?: string;
  /** Makes everyone a viewer. */
  readOnly?: boolean;
}

export interface ConsoleServer {
  /** The address with no token in it, for notifications to link to. */
  url: string;
  token: string;
  /** Opening this gives a browser the token. */
  link: string;
  /** Leaves the client open. */
  close(): Promise<void>;
}

const optionsSchema = z.strictObject({
  client: clientSchema,
  onError: aFunction.optional(),
  port: z.int().min(0).max(65_535).default(7433),
  token: z
    .string()
    .regex(/^[!-~]{16,200}$/, 'expected 16 to 200 ASCII characters, with no spaces')
    .default(() => randomBytes(24).toString('base64url')),
  by: nameSchema.optional(),
  readOnly: z.boolean().optional(),
});

/** Serves the review page on 127.0.0.1, to whoever has its token. */
export async function startConsole(options: ConsoleServerOptions): Promise<ConsoleServer> {
  const { port, token, by = '', readOnly } = parseDefinition(optionsSchema, options, 'startConsole');
  const server = createServer(
    handlerFor(options, {
      admit: requireLoopbackHost,
      identify(request) {
        requireToken(request, token);
        return { name: by, role: readOnly ? 'viewer' : 'reviewer', authenticated: false };
      },
    }),
  );
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((cause: NodeJS.ErrnoException) => {
    const problem = cause.code === 'EADDRINUSE' ? 'is in use' : `cannot be opened (${cause.code})`;
    throw new HoldpointError('invalid-value', `Port ${port} ${problem}. Choose another for the console.`, { cause });
  });
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url,
    token,
    // A browser sends no fragment, so the token reaches no log.
    link: `${url}/#token=${encodeURIComponent(token)}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
