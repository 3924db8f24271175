import type { Agent as OpenAIAgent, AgentOutputType, MCPServer, ModelProvider } from '@openai/agents';
import { z } from 'zod';
import { TaskFailure } from '../agent/errors';
import { aFunction } from '../agent/options';
import type { Agent } from '../agent/plan';
import { messageOf } from '../protocol/errors';
import { parseDefinition } from '../protocol/parse';
import { overridesSchema, type Delegation, type WrapOptions } from '../wrap/options';
import { fromJsonSchema } from '../wrap/json-schema';
import { isCallable } from '../wrap/mcp';
import type { ToolOverride } from '../wrap/overrides';
import type { WrappedTool } from '../wrap/tools';
import { wrap, type Running } from '../wrap/wrap';
import { withPlainUndo } from './context';
import { graphOf, type Graph } from './graph';
import { Loop, type Run } from './loop';
import { mcpNames, mcpSteps, type Listed } from './mcp';
import type { AnyAgent, Sdk } from './sdk';
import { fitViews } from './views';

export interface WrapAgentOptions<Schema extends z.ZodType, Context> extends WrapOptions<
  Schema,
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- an agent's type does not have its tools' types.
  Record<string, ToolOverride<any> | Delegation<any>>
> {
  /** The run's context. It is made anew for each replay. */
  context?: (input: z.output<Schema>) => Context;
  /** As in `run`. Ten, unless set. */
  maxTurns?: number;
  /** As in a `Runner`. The SDK's default, unless set. */
  modelProvider?: ModelProvider;
}

/** Makes a holdpoint agent of an OpenAI Agents SDK one. Its result is the run's `finalOutput`. */
export type WrapAgent = <Context, Output extends AgentOutputType, Schema extends z.ZodType = z.ZodString>(
  agent: OpenAIAgent<Context, Output>,
  options: WrapAgentOptions<Schema, NoInfer<Context>>,
) => Agent<z.input<Schema>, ReturnType<OpenAIAgent<Context, Output>['processFinalOutput']>>;

const ownSchema = z.looseObject({
  tools: overridesSchema,
  context: aFunction.optional(),
  maxTurns: z.int().positive().optional(),
  modelProvider: z.looseObject({ getModel: aFunction }).optional(),
});

/** The agent has come to its end, where any other error is a fault that a deploy can mend. */
function verdictIn(sdk: Sdk, error: unknown): string | undefined {
  const verdicts = [
    sdk.InputGuardrailTripwireTriggered,
    sdk.OutputGuardrailTripwireTriggered,
    sdk.ToolInputGuardrailTripwireTriggered,
    sdk.ToolOutputGuardrailTripwireTriggered,
    sdk.ModelRefusalError,
  ];
  if (error instanceof sdk.ToolCallError) return verdictIn(sdk, error.error);
  return verdicts.some((verdict) => error instanceof verdict) ? messageOf(error) : undefined;
}

async function listTools({ servers }: Graph, named: string[], { session }: Running) {
  const listings = new Map<MCPServer, Listed>();
  for (const server of servers)
    listings.set(server, await session.record('mcp-list', async () => (await server.listTools()).filter(isCallable)));
  const names = [...listings.values()].flat().map(({ name }) => name);
  const stray = named.find((name) => !names.includes(name));
  if (stray !== undefined)
    await session.refuse(`There is an override for ${stray}, but no such tool. The servers have: ${names.join(', ')}.`);
  return listings;
}

function wrapWith(sdk: Sdk, agent: AnyAgent, options: WrapAgentOptions<z.ZodType, unknown>): Agent {
  parseDefinition(ownSchema, options, 'wrapAgent');
  const { context, maxTurns, modelProvider, ...common } = options;
  const graph = graphOf(sdk, agent);
  const tools = [...graph.tools.keys()].map(({ name, description, parameters }): WrappedTool => ({
    name,
    description,
    input: fromJsonSchema(parameters),
    readOnly: false,
    approval: 'per-call',
  }));
  const others = Object.keys(options.tools ?? {}).filter((name) => !tools.some((tool) => tool.name === name));
  if (graph.servers.size > 0) tools.push(...mcpSteps(others));
  const named = mcpNames(others);

  async function run(running: Running) {
    const { session, prompt, input } = running;
    const shared: Run = {
      ...{ sdk, graph, named, priced: Object.keys(options.prices ?? {}) },
      provider: modelProvider ?? new sdk.Runner().config.modelProvider,
      listings: await listTools(graph, named, running),
      stop(error) {
        const verdict = verdictIn(sdk, error);
        return session.halt(verdict === undefined ? error : new TaskFailure(verdict));
      },
    };
    const loop = new Loop(shared, session);
    // Each replay would send the whole trace again.
    const runner = new sdk.Runner({
      modelProvider: loop,
      tracingDisabled: true,
      toolNotFoundBehavior: 'return_error_to_model',
    });
    const result = await loop.around(() => runner.run(agent, prompt, { context: context?.(input), maxTurns }));
    return result.finalOutput as unknown;
  }

  const overrides = Object.entries(options.tools ?? {}).map(([name, one]) => [name, withPlainUndo(one)] as const);
  const wrapped = wrap({ ...common, tools: Object.fromEntries(overrides) }, { tools, run });
  for (const one of graph.agents) fitViews(one);
  return wrapped;
}

export const wrapperOn = (sdk: Sdk) => ((agent, options) => wrapWith(sdk, agent, options)) as WrapAgent;
