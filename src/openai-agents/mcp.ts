import type { MCPServer } from '@openai/agents';
import { z } from 'zod';
import type { Json } from '../protocol/json';
import { checkMcp, legible, resultSchema } from '../wrap/mcp';
import { fromJsonSchema } from '../wrap/json-schema';
import { inputProblem } from '../wrap/schemas';
import type { Session } from '../wrap/session';
import { textOf, type Outcome, type WrappedTool } from '../wrap/tools';

// A server names its tools only when asked, and an agent's must be known when it is wrapped. So the calls of those that
// have no override are steps of two tools, which carry the name in their input.

const [ACT, READ] = ['mcp', 'mcp-read'];

export type Listed = Awaited<ReturnType<MCPServer['listTools']>>;
type Call = NonNullable<MCPServer['callToolResult']>;
type Result = Awaited<ReturnType<Call>>;

const fields = z.record(z.string(), z.unknown());

export function mcpSteps(named: string[]): WrappedTool[] {
  const input = z.strictObject({ tool: z.string(), arguments: fields });
  return [
    { name: ACT, input, readOnly: false },
    { name: READ, input, readOnly: true },
    ...mcpNames(named).map((name) => ({ name, input: fields, readOnly: false })),
  ];
}

/** Those of the overrides that are for one tool of a server's. */
export const mcpNames = (named: string[]) => named.filter((name) => name !== ACT && name !== READ);

function resultOf(ended: Outcome): Result {
  // A person who resolves a doubt may give any result.
  const whole = ended.outcome === 'done' && !ended.edit && resultSchema.safeParse(ended.result).data;
  return (whole && legible(whole as Result)) || { content: [{ type: 'text', text: textOf(ended) }] };
}

/** The server as a run sees it: its list of tools is the recorded one, and each call is a step. */
export function steppedServer(server: MCPServer, listed: Listed, named: string[], session: Session): MCPServer {
  const callToolResult: Call = async (tool, given, meta) => {
    const { inputSchema = {}, annotations } = (listed.find(({ name }) => name === tool) ?? {}) as {
      inputSchema?: object;
      annotations?: { readOnlyHint?: boolean };
    };
    const written = given ?? {};
    const invalid = inputProblem(tool, fromJsonSchema(inputSchema), written);
    if (invalid) return resultOf({ outcome: 'failed', message: invalid });
    const isNamed = named.includes(tool);
    async function run(input: Json, { signal, idempotencyKey }: { signal: AbortSignal; idempotencyKey?: string }) {
      const call = (isNamed ? { tool, arguments: input } : input) as {
        tool: string;
        arguments: Record<string, unknown>;
      };
      const keyed = { ...meta, ...(idempotencyKey && { 'holdpoint/idempotency-key': idempotencyKey }) };
      if (server.callToolResult)
        return checkMcp(await server.callToolResult(call.tool, call.arguments, keyed, { signal }));
      const content = await server.callTool(call.tool, call.arguments, keyed, { signal });
      return checkMcp({ content, isError: (content as { isError?: boolean }).isError });
    }
    const step = isNamed ? tool : annotations?.readOnlyHint === true ? READ : ACT;
    return resultOf(await session.tool(step, isNamed ? written : { tool, arguments: written }, undefined, run));
  };
  const { name, toolFilter, toolMetaResolver: resolver, customDataExtractor, useStructuredContent } = server;
  // Steps are named in the order in which calls get past the resolver, so it answers them one at a time.
  let last: Promise<unknown> = Promise.resolve();
  const toolMetaResolver: typeof resolver =
    resolver &&
    ((context) => {
      const meta = last.then(() => resolver(context));
      last = meta.catch(() => undefined);
      return meta;
    });
  const nothing = async () => undefined;
  return {
    ...{ name, toolFilter, toolMetaResolver, customDataExtractor, useStructuredContent },
    cacheToolsList: false,
    connect: nothing,
    close: nothing,
    invalidateToolsCache: nothing,
    listTools: async () => listed,
    callToolResult,
    callTool: async (...args) => (await callToolResult(...args)).content,
  };
}
