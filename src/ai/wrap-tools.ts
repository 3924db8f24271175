import { asSchema, jsonSchema, type ModelMessage, type Tool as AiTool, type ToolSet } from 'ai';
import { NotApplied } from '../agent/errors';
import { isObject } from '../protocol/json';
import { parse } from '../protocol/parse';
import type { Live } from '../wrap/live';
import { badDefinition, overrideFor } from '../wrap/overrides';
import type { Session } from '../wrap/session';
import { textOf, type Outcome, type WrappedTool } from '../wrap/tools';
import { foreignOf, presenterOf } from './ai-tools';
import { presented } from './calls';

type Calling = { toolCallId: string; messages: ModelMessage[]; experimental_context?: unknown; context?: unknown };
type SessionOf = (tool: string, toolCallId: string) => Session;
type Rule = (...args: unknown[]) => unknown;

/** The settings that bear on tools. All but the first two are AI SDK 7's. */
export interface ToolSettings {
  tools?: ToolSet;
  experimental_context?: unknown;
  toolsContext?: Record<string, unknown>;
  runtimeContext?: unknown;
  toolApproval?: Rule | Record<string, unknown>;
}

const approvalOf = ({ toolApproval = {} }: ToolSettings, name: string) =>
  typeof toolApproval === 'function' ? toolApproval : overrideFor(toolApproval, name);

export function wrappedTools(settings: ToolSettings): WrappedTool[] {
  return Object.entries(settings.tools ?? {}).map(([name, source]) => {
    if (source.type === 'provider' && !source.execute) {
      throw badDefinition(
        `Tool ${name} runs at the model's provider, where holdpoint can neither gate it nor keep it from running twice. ` +
          'Leave it out, or give the agent a tool of its own that calls it.',
      );
    }
    const { needsApproval } = source;
    const isRule = typeof needsApproval === 'function' || approvalOf(settings, name) != null;
    const { run, ...foreign } = foreignOf(name, source, undefined);
    return { ...foreign, approval: isRule ? 'per-call' : needsApproval };
  });
}

/** What AI SDK 7's `toolApproval` says of a call, if it speaks for this tool. */
async function verdictOn(settings: ToolSettings, toolName: string, input: unknown, options: Calling) {
  const { tools, toolsContext, runtimeContext, toolApproval } = settings;
  const given = approvalOf(settings, toolName);
  if (given == null) return undefined;
  const toolCall = { type: 'tool-call', toolCallId: options.toolCallId, toolName, input };
  const said = await (typeof toolApproval === 'function'
    ? toolApproval({ ...options, toolCall, tools, toolsContext, runtimeContext })
    : typeof given === 'function'
      ? (given as Rule)(input, { ...options, toolContext: options.context, runtimeContext })
      : given);
  return (isObject(said) ? said : { type: said ?? 'not-applicable' }) as { type: string; reason?: string };
}

function steppedTool(name: string, source: AiTool, settings: ToolSettings, sessionOf: SessionOf, own: unknown): AiTool {
  const { needsApproval } = source;
  const schema = asSchema<unknown>(source.inputSchema);
  const validate = async (value: unknown) => (await schema.validate?.(value)) ?? { success: true as const, value };
  const outcomes = new Map<string, Outcome>();

  async function run(written: unknown, given: Calling): Promise<Outcome> {
    const session = sessionOf(name, given.toolCallId);
    // AI SDK 6 and 7 name the context differently.
    const context = own ?? given.experimental_context ?? given.context;
    const options = { ...given, context, experimental_context: context };
    const live: Live = async (input, step) => {
      const tool = foreignOf(name, source, context, options.messages);
      return tool.run(
        parse(tool.input, input, 'input', (problem) => new NotApplied(problem, { retry: false })),
        step,
      );
    };
    const parsed = validate(written).then((checked) => (checked.success ? checked.value : written));
    if (approvalOf(settings, name) == null) {
      const rule = async () =>
        Boolean(
          typeof needsApproval === 'function' ? await (needsApproval as Rule)(await parsed, options) : needsApproval,
        );
      return session.tool(name, written, rule, live);
    }
    // It may refuse the call, so a replay must hear what it said then.
    const verdict = await session.record(`${name}-rule`, async () => verdictOn(settings, name, await parsed, options));
    if (verdict?.type === 'denied') return { outcome: 'rejected', message: verdict.reason ?? 'The call was denied.' };
    return session.tool(name, written, () => verdict?.type !== 'approved' && verdict?.type !== 'not-applicable', live);
  }

  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-assertion -- AI SDK 7's types need it.
  return {
    ...source,
    needsApproval: undefined,
    // A step's input is what the model wrote, since a reviewer may edit it before the schema has its turn.
    inputSchema: jsonSchema(() => schema.jsonSchema, {
      validate: (value) => validate(value).then((checked) => (checked.success ? { success: true, value } : checked)),
    }),
    async execute(written: unknown, options: Calling) {
      const ended = await run(written, options);
      if (ended.outcome === 'failed') throw new Error(textOf(ended));
      outcomes.set(options.toolCallId, ended);
      return ended.outcome === 'done' ? ended.result : textOf(ended);
    },
    toModelOutput({ toolCallId }: { toolCallId: string }) {
      const ended = outcomes.get(toolCallId) ?? { outcome: 'failed', message: 'The call did not run.' };
      if (ended.outcome === 'rejected') return { type: 'execution-denied', reason: textOf(ended) };
      return presented(ended, toolCallId, presenterOf(source));
    },
  } as AiTool;
}

/** The tools of one call of the agent, each of which asks for a step in place of running. */
export async function steppedTools(
  settings: ToolSettings,
  contexts: Map<string, unknown>,
  session: Session,
  sessionOf: SessionOf,
): Promise<ToolSet> {
  const tools = Object.entries(settings.tools ?? {});
  for (const [name, { execute }] of tools) {
    if (!execute || !contexts.has(name))
      await session.refuse(`prepareCall gave a tool ${name} that the agent did not have. Put it in the agent's tools.`);
  }
  return Object.fromEntries(
    tools.map(([name, source]) => [name, steppedTool(name, source, settings, sessionOf, contexts.get(name))]),
  );
}
