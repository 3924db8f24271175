import type { ToolHooks } from '@mastra/core/tools';
import { NotApplied } from '../agent/errors';
import { isObject } from '../protocol/json';
import { hopeless } from '../wrap/failures';
import type { Live } from '../wrap/live';
import { checkMcp, legible } from '../wrap/mcp';
import { badDefinition } from '../wrap/overrides';
import type { Session } from '../wrap/session';
import { textOf, type WrappedTool } from '../wrap/tools';
import { lenient, withoutIdleNulls } from './inputs';

type Rule = (input: unknown, context: object) => unknown;

/** What is read of a tool, whether as its author wrote it or as Mastra has built it for one run. */
export interface Tool {
  type?: string;
  description?: string;
  inputSchema?: unknown;
  execute?: (input: unknown, options: { toolCallId: string }) => Promise<unknown>;
  requireApproval?: boolean | Rule;
  needsApprovalFn?: Rule;
  beforeApproval?: Rule;
  validateInput?: (input: unknown) => { data?: unknown; error?: { message: string } };
  toModelOutput?: (output: unknown) => unknown;
  suspendSchema?: unknown;
  hasSuspendSchema?: boolean;
  mcp?: { annotations?: { readOnlyHint?: boolean } };
}

/** Why a tool cannot be a step, if it cannot. */
export function faultOf(name: string, { type, execute, suspendSchema, hasSuspendSchema }: Tool): string | undefined {
  if (type?.startsWith('provider') || !execute) {
    return (
      `Tool ${name} runs at the model's provider or in a client, where holdpoint can neither gate it nor keep it from ` +
      'running twice. Leave it out, or give the agent a tool of its own that calls it.'
    );
  }
  // Mastra gives every workflow's tool such a schema.
  if ((suspendSchema ?? hasSuspendSchema) && !name.startsWith('workflow-'))
    return `Tool ${name} suspends itself, which holdpoint cannot resume. Give it requireApproval instead.`;
  return undefined;
}

interface Flow {
  retries?: number;
  retryConfig?: { attempts?: number };
  steps?: Record<string, Flow>;
}

const retries = ({ retries: own, retryConfig, steps = {} }: Flow): boolean =>
  Boolean(own) || Boolean(retryConfig?.attempts) || Object.values(steps).some(retries);

/** Why a workflow cannot be one effect, if it cannot. */
export function faultOfWorkflow(name: string, workflow: Flow = {}): string | undefined {
  if (!retries(workflow)) return undefined;
  return (
    `Tool ${name} is a workflow that tries a failed step again, even one that may have had its effect. ` +
    'Take out its `retries` and `retryConfig`, or declare it `readOnly`.'
  );
}

export function wrappedTool(name: string, tool: Tool): WrappedTool {
  const fault = faultOf(name, tool);
  if (fault) throw badDefinition(fault);
  const { description, inputSchema, requireApproval, needsApprovalFn, mcp } = tool;
  // The run's options can ask for approval of any tool.
  const approval = requireApproval === true && !needsApprovalFn ? true : 'per-call';
  return {
    name,
    description,
    input: lenient(inputSchema),
    readOnly: mcp?.annotations?.readOnlyHint === true,
    approval,
  };
}

/** The options of the calls that steps make. */
const fromSteps = new WeakSet<object>();

/** A hook on Mastra's own tools, in case it ever runs one that `prepareStep` has replaced. `theirs` is the agent's hook. */
export function onlyInSteps(session: Session, theirs?: ToolHooks['beforeToolCall']): ToolHooks['beforeToolCall'] {
  return (call) =>
    fromSteps.has(call.context as object)
      ? theirs?.(call)
      : session.halt(new Error(`Mastra was about to run ${call.toolName} outside a step, and was stopped.`));
}

/** The tool's code, as its step runs it. Mastra would turn some errors into results, and wraps the others. */
function liveOf(tool: Tool, options: object): Live {
  return async (input, { signal, step, idempotencyKey }) => {
    const invalid = tool.validateInput?.(input).error;
    if (invalid) throw new NotApplied(invalid.message, { retry: false });
    const suspend = () => Promise.reject(hopeless('It suspended itself, which holdpoint cannot resume.'));
    const own = {
      ...options,
      toolCallId: idempotencyKey ?? step,
      abortSignal: signal,
      outputWriter: undefined,
      suspend,
    };
    fromSteps.add(own);
    const result = await tool.execute?.(input, own).catch((error: Error & { id?: string }) => {
      throw error.id === 'TOOL_EXECUTION_FAILED' && error.cause instanceof Error ? error.cause : error;
    });
    if (!isObject(result)) return result;
    // A result that does not fit its schema, an MCP server's error and a failed workflow may each come after the work was done.
    if (result.error === true && 'validationErrors' in result) throw hopeless(String(result.message));
    checkMcp(result);
    if (result.error && 'runId' in result)
      throw hopeless(`The workflow did not finish: ${JSON.stringify(result.error)}`);
    return result;
  };
}

export interface Setting {
  /** The session for the call with this id. */
  sessionOf: (toolCallId: string) => Session;
  /** What an approval rule is told of the run, as it is at that moment. */
  about: () => object;
  requireToolApproval?: boolean | ((context: never) => unknown);
  /** Each call needs approval, whatever the rules say. */
  isReviewed: boolean;
}

/** The run's rule for one call. One that throws asks. */
export async function runAsks(rule: Setting['requireToolApproval'], call: object): Promise<boolean> {
  try {
    return Boolean(typeof rule === 'function' ? await rule(call as never) : rule);
  } catch {
    return true;
  }
}

/** The tool, with a step in the place of each call, and its approval left to that step. */
export function stepped(
  toolName: string,
  tool: Tool,
  { sessionOf, about, requireToolApproval, isReviewed }: Setting,
): Tool {
  const { needsApprovalFn, requireApproval, beforeApproval, toModelOutput } = tool;
  const rule = needsApprovalFn ?? (typeof requireApproval === 'function' ? requireApproval : undefined);
  const notices = new Set<unknown>();

  async function needsApproval(args: unknown, context: object): Promise<boolean> {
    if (isReviewed) return true;
    if (rule) return Boolean(await rule(args, context));
    return Boolean(requireApproval) || runAsks(requireToolApproval, { ...context, toolName });
  }

  async function execute(written: unknown, options: { toolCallId: string }): Promise<unknown> {
    const { toolCallId } = options;
    const session = sessionOf(toolCallId);
    const parse = (value: unknown) => tool.validateInput?.(value).data;
    const args = parse(structuredClone(written)) ?? written;
    const context = { args, ...about() };
    const asks = await needsApproval(args, context).catch(() => true);
    if (asks && beforeApproval) {
      const check = () => beforeApproval(args, { ...context, toolName, toolCallId });
      const verdict: unknown = await session.record(`${toolName}-check`, check);
      if (isObject(verdict) && verdict.proceed === false) return verdict.output;
    }
    const ended = await session.tool(toolName, withoutIdleNulls(written, parse), () => asks, liveOf(tool, options));
    if (ended.outcome === 'failed') throw new Error(textOf(ended));
    if (ended.outcome === 'done' && !ended.edit && !ended.delegated)
      return tool.mcp ? legible(ended.result) : ended.result;
    // Mastra gives the reason for a declined call as the tool's result. An edit, or a child task's result, goes there too.
    const shown =
      ended.outcome === 'done' &&
      !ended.delegated &&
      toModelOutput &&
      ((await toModelOutput(ended.result)) as { value: never });
    const notice = textOf(shown ? { ...ended, result: shown.value } : ended);
    notices.add(notice);
    return notice;
  }

  return {
    ...tool,
    execute,
    requireApproval: false,
    needsApprovalFn: undefined,
    beforeApproval: undefined,
    toModelOutput:
      toModelOutput && ((output) => (notices.has(output) ? { type: 'text', value: output } : toModelOutput(output))),
  };
}
