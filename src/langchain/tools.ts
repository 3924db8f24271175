import { ToolMessage, type ToolCall } from '@langchain/core/messages';
import type { RunnableConfig } from '@langchain/core/runnables';
import { isRunnableToolLike, ToolInputParsingException, type StructuredToolInterface } from '@langchain/core/tools';
import { isCommand, isGraphInterrupt } from '@langchain/langgraph';
import { AttemptError, NotApplied } from '../agent/errors';
import { digest } from '../protocol/digest';
import { messageOf } from '../protocol/errors';
import { isObject, type Json } from '../protocol/json';
import type { Live } from '../wrap/live';
import { dataBeside } from '../wrap/mcp';
import { overlay } from '../wrap/overlay';
import { isAsync, schemaOf } from '../wrap/schemas';
import { textOf, type Outcome, type WrappedTool } from '../wrap/tools';
import { here, impatient, type Place } from './place';
import { decode, encode, messagesIn } from './values';
import { watched } from './watch';

export type Tool = StructuredToolInterface & { metadata?: { annotations?: { readOnlyHint?: boolean } } };

/** An MCP server reports any exception this way, even one thrown after the work was done, so it proves nothing. */
function mcpErrorIn(output: unknown, metadata: object = {}): Error | undefined {
  if (!('annotations' in metadata) || !ToolMessage.isInstance(output) || output.status !== 'error') return undefined;
  return new AttemptError(messageOf(output.text), { retry: false });
}

export function wrappedTool({ name, description, schema, metadata }: Tool): WrappedTool {
  return { name, description, input: schemaOf(schema, name), readOnly: metadata?.annotations?.readOnlyHint === true };
}

/**
 * Runs a tool, or a node, as the code of its step. It may call other tools, as a sub-agent does. Those are no steps, so
 * when one throws the whole step does: the sub-agent's model would otherwise try again. So would a graph's retry policy.
 */
export async function asStep(
  place: Place,
  context: Parameters<Live>[1],
  config: RunnableConfig,
  kind: 'tool' | 'node',
  invoke: (config: RunnableConfig) => Promise<unknown>,
): Promise<unknown> {
  const { signal, idempotencyKey } = context;
  const inner = new Map<string, { name: string; metadata?: object }>();
  const begun = new Set<unknown>();
  let isOwn = kind === 'tool';
  const tools: Parameters<typeof watched>[2] = (end) => ({
    toolStarts(run, name, metadata) {
      if (!isOwn) inner.set(run, { name, metadata });
      isOwn = false;
    },
    async toolEnds(run, ending) {
      const tool = inner.get(run);
      if (!idempotencyKey || !tool) return;
      const cause = 'error' in ending ? (ending.error ?? new Error()) : mcpErrorIn(ending.output, tool.metadata);
      if (cause !== undefined) await end(new Error(`It called ${tool.name}, which threw.`, { cause }));
    },
    async nodeStarts(task, node) {
      if (idempotencyKey && begun.has(task)) await end(new Error(`Node ${node} failed, and was not tried again.`));
      begun.add(task);
    },
  });
  const configurable = { ...config.configurable, idempotencyKey };
  try {
    return await watched(place, context, tools, () => invoke({ ...config, signal, configurable }));
  } catch (error) {
    if (isOwn && error instanceof ToolInputParsingException) throw new NotApplied(error.message, { retry: false });
    if (!isGraphInterrupt(error)) throw error;
    const problem = 'It called interrupt(), which holdpoint cannot resume. Give it `approval` in `tools` instead.';
    throw new AttemptError(problem, { retry: false });
  }
}

/** What the tool returned, where its message adds nothing to that. `undo`, `recover` and stand-ins deal in this form. */
function resultOf(output: unknown): Json {
  if (!ToolMessage.isInstance(output)) return encode(output);
  const { content, status } = output;
  if (typeof content !== 'string' || output.artifact !== undefined || status === 'error') return encode(output);
  try {
    const value: unknown = JSON.parse(content);
    return isObject(value) && JSON.stringify(value) === content ? encode(value) : content;
  } catch {
    return content;
  }
}

/** LangChain's MCP tools keep `structuredContent` from the model, which may then have only a line about it. */
function showData(message: ToolMessage): void {
  const artifacts: unknown[] = Array.isArray(message.artifact) ? message.artifact : [];
  const structuredContent = artifacts.filter(isObject).find(({ type }) => type === 'mcp_structured_content')?.data;
  const { content, text } = message;
  const more = dataBeside({ content: [{ type: 'text', text }], structuredContent });
  if (more)
    message.content = typeof content === 'string' ? `${content}\n${more}` : [...content, { type: 'text', text: more }];
}

/** The outcome as LangChain's own approvals tell it: an error message for a rejection, and a notice before an edited call's result. */
function told(ended: Outcome, { name, id = '' }: ToolCall): unknown {
  const message = (content: string, status: 'success' | 'error') =>
    new ToolMessage({ content, status, name, tool_call_id: id });
  if (ended.outcome !== 'done') return message(textOf(ended), 'error');
  const value = ended.delegated ? ended.result : decode(ended.result);
  const isWhole = ToolMessage.isInstance(value) || isCommand(value);
  const output = isWhole ? value : message(typeof value === 'string' ? value : JSON.stringify(value), 'success');
  // A business key can bring the result of another task's call.
  const own = messagesIn(output).findLast((one) => ToolMessage.isInstance(one));
  if (own) own.tool_call_id = id;
  if (ToolMessage.isInstance(own)) showData(own);
  if (own && ended.edit) {
    const { content } = own;
    own.content =
      typeof content === 'string' ? `${ended.edit}\n${content}` : [{ type: 'text', text: ended.edit }, ...content];
  }
  return output;
}

async function stepFor(
  tool: Tool,
  call: ToolCall,
  config: RunnableConfig,
  place: Place,
  breakpoint: boolean,
): Promise<Outcome> {
  if (isAsync(tool.schema, call.args)) {
    return place.session.refuse(
      `The schema of ${tool.name} has an async check, so a step cannot know its input. Move that check into the tool.`,
    );
  }
  const live: Live = async (args, context) => {
    const invoke = (config: RunnableConfig) => tool.invoke({ ...call, args: args as ToolCall['args'] }, config);
    // What `asTool` gives is not reported as a tool when it starts.
    const output = await asStep(place, context, config, isRunnableToolLike(tool) ? 'node' : 'tool', invoke);
    const error = mcpErrorIn(output, tool.metadata);
    if (error) throw error;
    return resultOf(output);
  };
  return place.session.tool(tool.name, call.args, () => breakpoint || place.flagged.has(call.id), live);
}

const modelFirst = (tool: string) =>
  `Middleware calls a model before it lets ${tool} run, which cannot be recorded, so the tool was not called. ` +
  'Move that check from wrapToolCall to afterModel.';

/** The tool, with a step in the place of each call. `breakpoint` says that each needs approval. */
export function stepped(tool: Tool, breakpoint: boolean): Tool {
  async function invoke(call: ToolCall, config: RunnableConfig) {
    const place = here();
    const { visit } = place;
    if (!visit) return place.watch.toolStarts('', tool.name);
    const key = digest([call.id, tool.name, call.args]);
    if (visit.within) {
      const ended = visit.outcomes.get(key);
      return ended ? told(ended, call) : visit.within.refuse(modelFirst(tool.name));
    }
    // Middleware may send a call again, or another in its place, after a timer of its own.
    let step = visit.steps.get(key);
    if (!step) {
      const id = visit.hasOneCall ? '' : (call.id ?? key);
      if (visit.unfinished.has(id)) return impatient(place, 'Middleware');
      visit.unfinished.add(id);
      step = stepFor(tool, call, config, place, breakpoint).finally(() => visit.unfinished.delete(id));
      visit.steps.set(key, step);
    }
    const ended = await step;
    visit.outcomes.set(key, ended);
    // Only a call that is known to have failed can be a new step.
    if (ended.outcome === 'failed') visit.steps.delete(key);
    return told(ended, call);
  }
  return overlay(tool, { invoke });
}
