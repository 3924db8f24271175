import { BaseCallbackHandler } from '@langchain/core/callbacks/base';
import * as required from '@langchain/core/context';
import { isLangChainTool } from '@langchain/core/tools';
import type { AIMessage } from '@langchain/core/messages';
import type { LLMResult } from '@langchain/core/outputs';
import { Command, isParentCommand } from '@langchain/langgraph';
import type { ToolContext } from '../agent/tool';
import { isObject } from '../protocol/json';
import type { Answered } from '../wrap/models';
import { finishOf } from '../wrap/reading';
import { hourlyWrites } from '../wrap/replies';
import { never } from '../wrap/session';
import { here, places, type Place, type Watch } from './place';

// Code can call a model or a tool that it keeps in a closure. LangChain's callbacks can see such a call, and hold it up,
// but cannot answer it.

/** `provider/model`, from what LangChain reports of a model. */
export function modelName(about: { ls_provider?: unknown; ls_model_name?: unknown } = {}): string {
  const { ls_provider: provider = 'unknown', ls_model_name: model = 'unknown' } = about;
  return `${String(provider).replace(/^google_.*/, 'google')}/${String(model)}`;
}

const textAmong = (...values: unknown[]) => values.find((value) => typeof value === 'string') ?? '';

/** LangChain leaves out a call whose arguments it cannot read, and the agent would end as if none had been made. */
function isEmpty({ content, tool_calls: calls, invalid_tool_calls: unread }: Partial<AIMessage>): boolean {
  if (content === undefined || calls?.length) return false;
  if (unread?.length || typeof content === 'string') return Boolean(unread?.length) || !textAmong(content).trim();
  return content.every((block) => isReasoning(block) || (block.type === 'text' && !textAmong(block.text).trim()));
}

export const isReasoning = ({ type }: { type: string }) => /^(reasoning|(redacted_)?thinking)/.test(type);

export function measure(message: unknown): Omit<Answered<unknown>, 'reply'> {
  const { usage_metadata: used, response_metadata: about = {} } = Object(message) as Partial<AIMessage>;
  const { cache_read: cacheRead, cache_creation: cacheWrite } = used?.input_token_details ?? {};
  const incomplete = about.incomplete_details as { reason?: string } | undefined;
  const reason = textAmong(about.finish_reason, about.stop_reason, about.finishReason, incomplete?.reason);
  const usage = { input: used?.input_tokens, output: used?.output_tokens, cacheRead, cacheWrite };
  return {
    usage: { ...usage, cacheWriteHour: hourlyWrites(about.usage) },
    // Not every model reports one.
    finish: reason || about.finish_reason === null ? finishOf(reason) : undefined,
    empty: isEmpty(Object(message) as Partial<AIMessage>),
  };
}

/** Why these tools cannot be offered to a model, if one of them is the provider's own. */
export function hostedAmong(tools: unknown): string | undefined {
  const isDeclared = ({ type, input_schema, functionDeclarations, toolSpec }: Record<string, unknown>) =>
    type === 'function' || type === 'custom' || (input_schema ?? functionDeclarations ?? toolSpec) !== undefined;
  const hosted = (Array.isArray(tools) ? tools : [])
    .filter(isObject)
    .find((tool) => !isLangChainTool(tool) && !isDeclared(tool));
  if (!hosted) return undefined;
  return (
    `Tool ${textAmong(hosted.name, hosted.type, ...Object.keys(hosted))} runs at the model's provider, where holdpoint can ` +
    'neither gate it nor keep it from running twice. Leave it out, or give the agent a tool of its own that calls it.'
  );
}

type Fields = Record<string, unknown>;
type Rest = [parent?: string, extra?: Fields, tags?: string[], metadata?: Fields];

/** A graph waits for each `task()` that was begun, so one cannot be dropped to record its model call. Its path holds its caller's. */
function faultOfTask({ langgraph_path: path, langgraph_node: task }: Fields = {}): string | undefined {
  if (!Array.isArray(path) || !Array.isArray(path[1])) return undefined;
  return (
    `Task ${String(task)} calls a model, which cannot be recorded there. Call the model in a node, or name the task's ` +
    'node or entrypoint in `tools`, so that it runs whole.'
  );
}

class Watcher extends BaseCallbackHandler {
  name = 'holdpoint';
  override awaitHandlers = true;

  /** This also hears of chat models. */
  override async handleLLMStart(_: unknown, __: unknown, run: string, ...[, extra, , metadata]: Rest) {
    const { session, watch } = here();
    const fault = hostedAmong((extra?.options as Fields | undefined)?.tools) ?? faultOfTask(metadata);
    await (fault && !watch.modelEnds ? session.refuse(fault) : watch.modelStarts(run, modelName(metadata)));
  }

  override handleLLMEnd({ generations }: LLMResult, run: string) {
    here().watch.modelEnds?.(run, { reply: (Object(generations[0]?.[0]) as Fields).message });
  }

  override handleLLMError(error: unknown, run: string) {
    here().watch.modelEnds?.(run, { error });
  }

  override handleToolStart(
    _: unknown,
    __: unknown,
    run: string,
    ...[, , metadata, name]: [string?, string[]?, Fields?, string?]
  ) {
    return here().watch.toolStarts(run, name ?? 'a tool', metadata);
  }

  override handleToolEnd(output: unknown, run: string) {
    return here().watch.toolEnds?.(run, { output });
  }

  override handleToolError(error: unknown, run: string) {
    return here().watch.toolEnds?.(run, { error });
  }

  override handleChainStart(
    _: unknown,
    __: unknown,
    ___: string,
    ...[, tags, metadata]: [string?, string[]?, Fields?]
  ) {
    if (!tags?.some((tag) => tag.startsWith('graph:step:'))) return undefined;
    return here().watch.nodeStarts?.(metadata?.langgraph_checkpoint_ns, String(metadata?.langgraph_node));
  }
}

/** The build for `import` keeps its own list of hooks, and the agent may be made of either. */
let imported: Promise<Pick<typeof required, 'registerConfigureHook'>> | undefined;

/** Runs code with the watcher hearing of its calls, even those that are given other callbacks. The hook ends with the code. */
export async function observed<Result>(place: Place, code: () => Promise<Result>): Promise<Result> {
  const builds = [required, await (imported ??= import('@langchain/core/context'))];
  required.setContextVariable('holdpoint', new Watcher());
  for (const build of builds) build.registerConfigureHook({ contextVar: 'holdpoint' });
  return places.run(place, code);
}

/** Hears nothing, for a call that the wrapper makes itself. */
export const UNWATCHED: Watch = { modelStarts: () => Promise.resolve(), modelEnds() {}, toolStarts() {} };

/** A graph that the code runs hands off by throwing a command, which is then the code's own to give. */
function handoffIn(error: unknown): unknown {
  if (!isParentCommand(error)) throw error;
  return new Command({ update: error.command.update, goto: error.command.goto });
}

/**
 * Runs code within a step, which pays for each model call that the code makes. `end` fails the step where the code cannot
 * catch the error, and the code is then held up for good.
 */
export function watched(
  place: Place,
  context: ToolContext,
  tools: (end: (error: unknown) => Promise<never>) => Pick<Watch, 'toolStarts' | 'toolEnds' | 'nodeStarts'>,
  code: () => Promise<unknown>,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const end = (error: unknown) => (reject(error), never());
    const endings = new Map<string, NonNullable<Watch['modelEnds']>>();
    const watch: Watch = {
      ...tools(end),
      modelStarts: (run, model) =>
        new Promise((begin) => {
          let failed = false;
          const call = () =>
            new Promise<Answered<null>>((answered, threw) => {
              if (!context.signal.aborted) begin();
              endings.set(run, (_, ending) => {
                failed = 'error' in ending;
                if ('error' in ending) threw(ending.error);
                else answered({ reply: null, ...measure(ending.reply) });
              });
            });
          // The code hears of the provider's errors in its own way.
          paid.push(place.session.meter({ model, call }, context).catch((error: unknown) => failed || end(error)));
        }),
      modelEnds: (run, ending) => endings.get(run)?.(run, ending),
    };
    const paid: Promise<unknown>[] = [];
    observed({ ...place, watch }, code)
      .catch(handoffIn)
      .then((result) => Promise.all(paid).then(() => resolve(result)))
      .catch(end);
  });
}
