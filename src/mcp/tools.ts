import { z } from 'zod';
import { NotApplied } from '../agent/errors';
import type { Effect, EffectDefinition, Tool } from '../agent/tool';
import { messageOf } from '../protocol/errors';
import { parseDefinition } from '../protocol/parse';
import { LONGEST_TIMER } from '../protocol/time';
import { fromJsonSchema } from '../wrap/json-schema';
import { checkMcp, isCallable, presentMcp, resultSchema, ToolError } from '../wrap/mcp';
import { adaptOffered, type Offered } from '../wrap/offers';
import { badDefinition, checkOverrides, EFFECT_OPTIONS, overrideFor, type ToolOverride } from '../wrap/overrides';

interface Listed {
  name: string;
  description?: string;
  inputSchema: object;
  annotations?: { readOnlyHint?: boolean; idempotentHint?: boolean };
  execution?: { taskSupport?: string };
}

/** What is used of the `Client` of `@modelcontextprotocol/sdk` 1. */
export interface McpClient {
  listTools(params?: { cursor?: string }): Promise<{ tools: Listed[]; nextCursor?: string }>;
  callTool(
    params: { name: string; arguments?: Record<string, unknown>; _meta?: Record<string, unknown> },
    resultSchema?: undefined,
    options?: { signal?: AbortSignal; timeout?: number },
  ): Promise<unknown>;
}

/** What is used of the `Client` of `@modelcontextprotocol/client` 2, which takes its options second. */
export interface McpClient2 extends Pick<McpClient, 'listTools'> {
  getProtocolEra(): unknown;
  callTool(
    params: Parameters<McpClient['callTool']>[0],
    options?: Parameters<McpClient['callTool']>[2],
  ): Promise<unknown>;
}

export interface McpToolsOptions {
  /** Put before each name, to tell two servers' tools apart. */
  prefix?: string;
  /** By the server's name for the tool. `false` leaves a tool out. */
  overrides?: Record<string, ToolOverride | false>;
  /** For every tool, under its own override. A read-only tool takes only `timeout` and `retry`. */
  defaults?: Pick<
    EffectDefinition<z.ZodType<Record<string, unknown>>, unknown>,
    'timeout' | 'retry' | 'approval' | 'edit' | 'settle'
  > & {
    /** Whether this error, which the server gave as a result, proves that nothing was changed. */
    notApplied?: (error: Error) => boolean;
  };
  /** Send a call again when its outcome is unknown, if the server marks its tool with `idempotentHint`. */
  trustIdempotentHint?: boolean;
}

/** The step's own timeout applies, through its signal, and not the SDK's minute. */
const NO_TIMEOUT = LONGEST_TIMER;

const optionsSchema = z.object({
  defaults: z
    .partialRecord(z.enum(['timeout', 'retry', 'approval', 'edit', 'settle', 'notApplied']), z.unknown())
    .optional(),
  trustIdempotentHint: z.boolean().optional(),
});
const replySchema = z.object({ ...resultSchema.shape, content: resultSchema.shape.content.default([]) });

/** Both SDKs refuse in these words before they send anything. A server's own error has a number for its code. */
const wasClosed = (error: unknown) =>
  messageOf(error) === 'Not connected' && typeof (error as { code?: unknown }).code !== 'number';

function foreignOf(client: McpClient | McpClient2, { name, description, inputSchema, annotations }: Listed): Offered {
  return {
    name,
    description,
    input: fromJsonSchema(inputSchema, name),
    readOnly: annotations?.readOnlyHint === true,
    offering: { schema: () => inputSchema, present: presentMcp },
    async run(input, { signal, idempotencyKey }) {
      const _meta = idempotencyKey === undefined ? undefined : { 'holdpoint/idempotency-key': idempotencyKey };
      const call = { name, arguments: input as Record<string, unknown>, _meta };
      const options = { signal, timeout: NO_TIMEOUT };
      const calling =
        'getProtocolEra' in client ? client.callTool(call, options) : client.callTool(call, undefined, options);
      const reply = await calling.catch((error: unknown) => {
        if (!wasClosed(error)) throw error;
        throw new NotApplied('The MCP client is not connected, so nothing was sent.', { cause: error });
      });
      const { isError, ...result } = checkMcp(replySchema.parse(reply));
      return result;
    },
  };
}

/** A tool's override, over what the options say of all the server's tools. */
function overrideOf({ annotations = {} }: Listed, own: ToolOverride, options: McpToolsOptions): ToolOverride {
  const { notApplied, timeout, retry, ...forEffects } = options.defaults ?? {};
  const given: object = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  const isRead = own.readOnly ?? (annotations.readOnlyHint === true && !EFFECT_OPTIONS.some((name) => name in own));
  if (isRead) return { timeout, retry, ...own, readOnly: true };
  return {
    ...{ timeout, retry, ...forEffects },
    // A timeout or a broken connection proves nothing, whatever its words.
    notApplied: notApplied && ((error) => error instanceof ToolError && notApplied(error)),
    recover: options.trustIdempotentHint && annotations.idempotentHint === true ? { retryWithin: '1d' } : undefined,
    ...given,
    readOnly: own.readOnly ?? false,
  };
}

async function listAll(client: Pick<McpClient, 'listTools'>): Promise<Listed[]> {
  const listed: Listed[] = [];
  const seen = new Set<string | undefined>();
  for (let cursor: string | undefined; !seen.has(cursor);) {
    seen.add(cursor);
    const page = await client.listTools({ cursor });
    listed.push(...page.tools);
    cursor = page.nextCursor;
  }
  return listed;
}

/** Makes an MCP server's tools an agent's. Each is an effect, unless the server or its override says read-only. */
export async function mcpTools(
  client: McpClient | McpClient2,
  options: McpToolsOptions = {},
): Promise<Record<string, Tool | Effect>> {
  const { prefix = '', overrides = {}, defaults, trustIdempotentHint, ...stray } = options;
  const [unknown] = Object.keys(stray);
  if (unknown) throw badDefinition(`mcpTools has no option ${unknown}. A tool's options go under \`overrides\`.`);
  parseDefinition(optionsSchema, options, 'mcpTools');
  const listed = await listAll(client);
  checkOverrides(
    overrides,
    listed.map(({ name }) => name),
  );
  const tools = new Map<string, Tool | Effect>();
  for (const source of listed) {
    const override = overrideFor(overrides, source.name) ?? {};
    if (override === false || !isCallable(source)) continue;
    // MCP allows names that model providers refuse.
    const name = `${prefix}${source.name}`.replace(/[^\w-]/g, '_').slice(0, 64);
    if (tools.has(name)) throw badDefinition(`Two of the server's tools would be named ${name}. Leave one out.`);
    tools.set(name, adaptOffered(foreignOf(client, source), overrideOf(source, override, options)));
  }
  return Object.fromEntries(tools);
}
