import { asSchema } from 'ai';
import type { InferToolInput, InferToolOutput, ModelMessage, Tool as AiTool, ToolSet } from 'ai';
import { z } from 'zod';
import { NotApplied } from '../agent/errors';
import type { Effect, Tool } from '../agent/tool';
import { messageOf } from '../protocol/errors';
import { isObject } from '../protocol/json';
import { looksRounded, roundingIn } from '../protocol/numbers';
import { fromJsonSchema } from '../wrap/json-schema';
import { checkMcp, presentMcp } from '../wrap/mcp';
import type { Offering } from '../agent/offering';
import { adaptOffered, type Offered } from '../wrap/offers';
import { asSent, badDefinition, checkOverrides, overrideFor } from '../wrap/overrides';
import type { ToolOverride } from '../wrap/overrides';
import { needsAwait } from '../wrap/schemas';
import { jsonSchemaOf } from './offers';

export type AiToolOverride<T extends AiTool> = ToolOverride<InferToolInput<T>, InferToolOutput<T>> & {
  /** What `execute` gets as its context. */
  context?: unknown;
};

type Adapted<T extends AiTool> =
  Tool<InferToolInput<T>, InferToolOutput<T>> | Effect<InferToolInput<T>, InferToolOutput<T>>;

const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  isObject(value) && typeof value.then === 'function';

/** The last value of a tool that streams is its result. */
async function finalOf(returned: unknown): Promise<unknown> {
  if (!isObject(returned) || !(Symbol.asyncIterator in returned)) return returned;
  let last: unknown;
  for await (const value of returned as AsyncIterable<unknown>) last = value;
  return last;
}

interface Checks {
  input: z.ZodType;
  schema: Offering['schema'];
  /** Whether the tool's own schema has yet to see this parsed input. */
  isRaw: (input: unknown) => boolean;
}

/** A step's input is checked inside a transaction, which cannot wait. Checks that might are left until the step runs. */
function checksOf(name: string, { inputSchema }: AiTool): Checks {
  if (!(inputSchema instanceof z.ZodType)) {
    const { jsonSchema } = asSchema<unknown>(inputSchema);
    const input = isThenable(jsonSchema) ? z.unknown() : fromJsonSchema(jsonSchema, name);
    return { input, schema: () => jsonSchema, isRaw: () => true };
  }
  const raw = new WeakSet<object>();
  // zod says that a check is async only when it comes to it.
  function safeParse(value: unknown) {
    try {
      return (inputSchema as z.ZodType).safeParse(value);
    } catch (error) {
      if (!needsAwait(error) || !isObject(value)) throw error;
      raw.add(value);
      return fromJsonSchema(jsonSchemaOf(inputSchema as z.ZodType)).safeParse(value);
    }
  }
  return {
    input: Object.defineProperty(inputSchema.clone(), 'safeParse', { value: safeParse }),
    schema: () => {
      try {
        return asSchema(inputSchema).jsonSchema;
      } catch {
        // It has a type that JSON lacks, such as a coerced date.
        return jsonSchemaOf(inputSchema);
      }
    },
    isRaw: (input) => isObject(input) && raw.has(input),
  };
}

async function finish({ inputSchema }: AiTool, input: unknown): Promise<unknown> {
  const checked = (await asSchema<unknown>(inputSchema).validate?.(input)) ?? { success: true, value: input };
  const problem = checked.success ? roundingIn([checked.value], looksRounded) : messageOf(checked.error);
  if (checked.success && !problem) return checked.value;
  throw new NotApplied(`The arguments are invalid, so nothing ran. ${problem}`, { retry: false });
}

/** The SDK's MCP client would send a resource as the text of its base64, and leave `structuredContent` out. */
export const presenterOf = ({ toModelOutput }: AiTool): Offering['present'] =>
  toModelOutput?.name === 'mcpToModelOutput' ? presentMcp : toModelOutput;

export function foreignOf(name: string, source: AiTool, context: unknown, messages: ModelMessage[] = []): Offered {
  const { execute, needsApproval, toModelOutput, onInputStart, onInputDelta, onInputAvailable, ...declared } = source;
  if (typeof execute !== 'function')
    throw badDefinition(
      `Tool ${name} has no execute function, so a worker cannot run it. Give it one, or leave it out.`,
    );
  const { input, schema, isRaw } = checksOf(name, source);
  // AI SDK 6 and 7 name the context differently.
  const options = (toolCallId: string) => ({ toolCallId, messages, context, experimental_context: context });

  function asks(value: unknown): boolean {
    // `execute` gets the arguments with defaults and transforms applied, so a "no" about these would be about another call.
    if (isRaw(value)) return true;
    const answer = typeof needsApproval === 'function' ? needsApproval(value, options('')) : needsApproval;
    // The gate cannot wait for a promise, so it asks a person.
    if (isThenable(answer)) answer.then(undefined, () => undefined);
    return answer !== false;
  }
  return {
    name,
    description: typeof source.description === 'string' ? source.description : undefined,
    input,
    readOnly: false,
    approval: needsApproval ? asks : undefined,
    offering: { schema, declared: { ...declared, contextSchema: undefined }, present: presenterOf(source) },
    async run(value, { idempotencyKey, step, signal }) {
      const checked = isRaw(value) ? await finish(source, value) : value;
      const returned: unknown = await execute(checked, { ...options(idempotencyKey ?? step), abortSignal: signal });
      // The SDK's MCP client returns an error as a result.
      return checkMcp(asSent(await finalOf(returned)));
    },
  };
}

/** Makes AI SDK tools an agent's. Each is an effect, unless its override says `readOnly`. */
export function aiTools<Set extends ToolSet>(
  tools: Set,
  overrides: { [Name in keyof NoInfer<Set>]?: AiToolOverride<NoInfer<Set>[Name]> } = {},
): { [Name in keyof Set]: Adapted<Set[Name]> } {
  checkOverrides(overrides, Object.keys(tools));
  const adapted = Object.entries(tools).map(([name, source]) => {
    const given = overrides as Record<string, ToolOverride<never> & { context?: unknown }>;
    const { context, ...override } = overrideFor(given, name) ?? {};
    return [name, adaptOffered(foreignOf(name, source, context), override)];
  });
  return Object.fromEntries(adapted) as { [Name in keyof Set]: Adapted<Set[Name]> };
}
