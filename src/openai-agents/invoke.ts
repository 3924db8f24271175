import { promiseHooks } from 'node:v8';
import type { FunctionTool, RunContext, Span, SpanData } from '@openai/agents';
import { z } from 'zod';
import { isObject } from '../protocol/json';
import { inBase64 } from '../wrap/replies';
import type { Sdk } from './sdk';

export type Details = Parameters<FunctionTool['invoke']>[2];

/** The SDK sends these to the model as they are, and takes their bytes in base64 as well. */
const isMedia = (result: unknown) =>
  [result].flat().some((part) => isObject(part) && (part.type === 'image' || part.type === 'file'));

/**
 * Calls a tool with no timer, and throws if it did. `tool()` catches every error and answers "Please try again", which
 * would buy twice. It tells the current span that it has done so, but not what it caught, so the promise that it catches
 * is watched as well. Either one is enough to count as a failure.
 */
export async function invokeBare(
  sdk: Sdk,
  tool: FunctionTool,
  runContext: RunContext,
  input: string,
  details: Details,
): Promise<unknown> {
  let caught: Promise<unknown> | undefined;
  const invoke: FunctionTool['invoke'] = (...args) => {
    const stop = promiseHooks.onInit((_, parent?: Promise<unknown>) => void (caught = parent ?? caught)) as () => void;
    try {
      return tool.invoke(...args);
    } finally {
      stop();
    }
  };
  // The tool that threw may be another one, which this one called.
  let thrower: string | undefined;
  const span = new sdk.NoopSpan({ type: 'custom', name: tool.name, data: {} }, undefined as never) as Span<SpanData>;
  span.setError = ({ data }) => void (thrower ??= data?.tool_name as string | undefined);

  const result = await sdk.withTraceContext({ trace: new sdk.NoopTrace(), span }, () =>
    sdk.invokeFunctionTool({ tool: { ...tool, invoke, timeoutMs: undefined }, runContext, input, details }),
  );
  // Only `tool()` sets this field. A tool that was written by hand may catch what it likes.
  if ('customDataExtractor' in tool) await caught;
  if (thrower) throw new Error(`Tool ${thrower} threw, and its errorFunction answered: ${JSON.stringify(result)}`);
  return isMedia(result) ? JSON.parse(JSON.stringify(result, inBase64)) : result;
}

/** The arguments as the tool's schema gives them. The SDK shows those only to an approval rule, so one is asked. */
async function parsedBy(sdk: Sdk, tool: FunctionTool, input: string): Promise<unknown> {
  const seen: unknown[] = [];
  const { type, name, description, parameters, strict, invoke } = tool;
  const stub: FunctionTool = {
    ...{ type, name, description, parameters, strict, invoke },
    isEnabled: async () => true,
    needsApproval: async (_, parsed) => seen.push(parsed) > 0,
    inputGuardrails: [
      { type: 'tool_input', name: 'never', run: async () => sdk.ToolGuardrailFunctionOutputFactory.throwException() },
    ],
  };
  const output = [{ type: 'function_call' as const, callId: 'call', name, arguments: input }];
  const model = { getResponse: async () => ({ usage: new sdk.Usage(), output }), getStreamedResponse: unstreamed };
  await new sdk.Runner({ tracingDisabled: true }).run(new sdk.Agent({ name: 'parser', model, tools: [stub] }), '', {
    maxTurns: 1,
  });
  if (seen.length === 0) throw new Error('The arguments were not parsed.');
  return seen[0];
}

export function unstreamed(): never {
  throw new Error('This model does not stream.');
}

/** What the tool's own flag says of a call. The flag is always a function, and most never look at the arguments. */
export async function needsApproval(
  sdk: Sdk,
  tool: FunctionTool,
  runContext: RunContext,
  input: string,
  callId?: string,
): Promise<boolean> {
  const ask = async (parsed: unknown) => Boolean(await tool.needsApproval(runContext, parsed as never, callId));
  let looks = tool.needsApproval.length > 1;
  const handler = new Proxy({}, { get: () => void (looks = true) });
  const blind = looks || (await ask(new Proxy({}, handler)).catch(() => true));
  return looks ? ask(await parsedBy(sdk, tool, input)) : blind;
}

/** The flag of a tool that has none. With any other function, the SDK stops the run at arguments that it cannot read. */
export const noApproval = (sdk: Sdk): FunctionTool['needsApproval'] =>
  sdk.tool({ name: 'none', description: '', parameters: z.object({}), execute: () => '' }).needsApproval as never;
