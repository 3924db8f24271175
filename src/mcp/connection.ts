import type * as Sdk from '@modelcontextprotocol/client';
import { z } from 'zod';
import { openConnections } from '../agent/connections';
import { NotApplied } from '../agent/errors';
import { aFunction } from '../agent/options';
import { messageOf } from '../protocol/errors';
import { nameSchema, parseDefinition } from '../protocol/parse';
import { badDefinition } from '../wrap/overrides';
import { fetchFor, type HeaderSource } from './http';
import { DetachedStdio, type Program } from './stdio';
import type { McpClient } from './tools';

/** `name` is what messages and `holdpoint doctor` call the server. */
export type McpConnectionOptions = { name: string } & (Program | { url: string; headers?: HeaderSource });

/** Pass it to `mcpTools`. */
export interface McpConnection extends McpClient {
  /** Tries the server, and connects again if need be. */
  health(): Promise<{ ok: boolean; problem?: string }>;
  /** Ends the connection for good, and a program that it started. The end of the process does so too. */
  close(): Promise<void>;
}

const texts = z.record(z.string(), z.string());
const programSchema = z.strictObject({
  name: nameSchema,
  command: z.string().min(1),
  args: z.array(z.string()).optional(),
  env: texts.optional(),
  cwd: z.string().optional(),
});
const urlSchema = z.strictObject({
  name: nameSchema,
  url: z
    .url({ protocol: /^https?$/ })
    .refine((url) => !/^[^/]*\/\/[^/?#]*@/.test(url), 'give the user and password in an authorization header'),
  headers: z.union([texts, aFunction]).optional(),
});

const TIMEOUT = { connect: 45_000, health: 10_000 };

/** A result that does not fit its declared schema is still the result of work that was done. */
const ANY_OUTPUT: Sdk.jsonSchemaValidator = {
  getValidator: () => (data) => ({ valid: true, data: data as never, errorMessage: undefined }),
};

function loadSdk() {
  try {
    /* eslint-disable @typescript-eslint/no-require-imports -- an optional peer, which `mcpTools` does without */
    return {
      ...(require('@modelcontextprotocol/client') as typeof Sdk),
      ...(require('@modelcontextprotocol/client/stdio') as typeof import('@modelcontextprotocol/client/stdio')),
    };
    /* eslint-enable @typescript-eslint/no-require-imports */
  } catch (error) {
    throw badDefinition(
      `mcpConnection needs a package. Run \`npm install @modelcontextprotocol/client\`. ${messageOf(error, 80)}`,
    );
  }
}

/** A server can have the SDK make one call in several requests. If a later one is not taken, the first still was. */
function doubtingLaterRounds(transport: Sdk.Transport): Sdk.Transport {
  const send = transport.send.bind(transport);
  transport.send = (message, options) =>
    send(message, options).catch((error: unknown) => {
      const { requestState, inputResponses } = ('params' in message && message.params) || {};
      if (!(error instanceof NotApplied) || (requestState ?? inputResponses) === undefined) throw error;
      throw new Error('The MCP server took the first request of the call, and not a later one.', { cause: error });
    });
  return transport;
}

interface Link {
  client: Promise<Sdk.Client>;
  /** Requests under way, which its closing must not cut off. */
  users: number;
}

/** A connection to an MCP server that holdpoint opens when it is needed, and again when it has been lost. */
export function mcpConnection(options: McpConnectionOptions): McpConnection {
  parseDefinition<unknown>('url' in Object(options) ? urlSchema : programSchema, options, 'mcpConnection');
  const sdk = loadSdk();
  const { name } = options;
  let current: Link | undefined;
  let closed = false;

  async function handshake(mode: 'legacy' | 'auto'): Promise<Sdk.Client> {
    const client = new sdk.Client(
      { name: 'holdpoint', version: '1' },
      { jsonSchemaValidator: ANY_OUTPUT, versionNegotiation: { mode } },
    );
    const transport =
      'url' in options
        ? new sdk.StreamableHTTPClientTransport(new URL(options.url), { fetch: fetchFor(options.headers) })
        : new DetachedStdio({ ...options, env: { ...sdk.getDefaultEnvironment(), ...options.env } });
    await client.connect(doubtingLaterRounds(transport), { timeout: TIMEOUT.connect }).catch(async (error: unknown) => {
      await transport.close();
      throw error;
    });
    return client;
  }

  function open(): Link {
    // Some older servers exit when asked for their protocol version, so the older handshake is tried first.
    const connecting = handshake('legacy').catch((error: unknown) =>
      error instanceof sdk.ProtocolError || error instanceof sdk.SdkHttpError
        ? handshake('auto')
        : Promise.reject(error as Error),
    );
    const forget = () => void (current === link && (current = undefined));
    const client = connecting.then(
      (connected) => Object.assign(connected, { onclose: forget }),
      (cause: unknown) => {
        forget();
        // With no cause, which would put the program's arguments in the audit trail.
        throw new NotApplied(`Could not connect to MCP server ${name}: ${messageOf(cause, 300)}`);
      },
    );
    const link: Link = { client, users: 0 };
    return link;
  }

  const end = (link?: Link) => link?.client.then((client) => client.close()).catch(() => undefined);

  /** Makes a request, and once more on a new connection if an old one turns out not to have taken it. */
  async function request<Result>(send: (client: Sdk.Client) => Promise<Result>, again = true): Promise<Result> {
    if (closed) throw new NotApplied(`The connection to MCP server ${name} has been closed.`);
    const isNew = !current;
    const link = (current ??= open());
    link.users++;
    try {
      return await send(await link.client);
    } catch (error) {
      if (!(error instanceof NotApplied)) throw error;
      if (current === link) current = undefined;
      if (isNew || !again) throw error;
      return await request(send, false);
    } finally {
      if (--link.users === 0 && current !== link) void end(link);
    }
  }

  const connection: McpConnection & { name: string } = {
    name,
    listTools: (params) => request((client) => client.listTools(params?.cursor ? params : undefined)),
    callTool: (params, _, callOptions) =>
      request((client) => {
        if (callOptions?.signal?.aborted)
          throw new NotApplied(`MCP server ${name} was not ready in time, so nothing was sent.`);
        return client.callTool(params, callOptions);
      }),
    health: () =>
      request((client) => client.listTools(undefined, { timeout: TIMEOUT.health, cacheMode: 'bypass' })).then(
        () => ({ ok: true }),
        (error: unknown) => ({ ok: false, problem: messageOf(error, 400) }),
      ),
    async close() {
      closed = true;
      openConnections.delete(connection);
      await end(current);
    },
  };
  openConnections.add(connection);
  return connection;
}
