import { AsyncLocalStorage } from 'node:async_hooks';
import type { Agent, AgentExecutionOptions, MastraLanguageModel } from '@mastra/core/agent';
import type { ProcessInputStepArgs } from '@mastra/core/processors';
import { TaskFailure } from '../agent/errors';
import { overlay } from '../wrap/overlay';
import type { Session } from '../wrap/session';
import { lenient } from './inputs';
import { recordedModel, type Reply } from './models';
import { faultOfProcessor, isAgent, withAgents, withRecordedAnswers } from './processors';
import { faultOf, faultOfWorkflow, onlyInSteps, runAsks, stepped, type Tool } from './tools';

// Each step of Mastra's loop ends its preparation with `prepareStep`, which can replace the model and the tools.

export type Options = AgentExecutionOptions<object> | AgentExecutionOptions<undefined>;
type Output = Awaited<ReturnType<Agent['generate']>>;

export interface Loop {
  session: Session;
  /** The names of the tools that have steps, and of those among them that are declared read-only. */
  known: ReadonlySet<string>;
  reads: ReadonlySet<string>;
  /** Reviewers do not see a guardrail's conversation, and its errors go to its processor. */
  isGuardrail?: boolean;
  /** The rule of the agent that called this one. */
  requireToolApproval?: Options['requireToolApproval'];
  /** The call of this agent needed approval. It is no step, so each of its effects does. */
  isReviewed?: boolean;
}

/** Ends the replay if the run has ended badly. The model that called a sub-agent would be told that nothing was done. */
async function outcomeOf(run: Promise<Output>, session: Session, { structuredOutput }: Options): Promise<Output> {
  const result = await run.catch((error: unknown) => session.halt(error));
  const { tripwire, finishReason, object } = result;
  if (tripwire)
    return session.halt(new TaskFailure(`Processor ${tripwire.processorId} stopped the agent: ${tripwire.reason}`));
  if (finishReason === 'suspended') return session.refuse('The agent suspended itself, which holdpoint cannot resume.');
  if (structuredOutput && object === undefined && finishReason === 'tool-calls')
    return session.refuse(
      'The agent was stopped before it gave its structured output. Raise maxSteps, or change stopWhen.',
    );
  return result;
}

/** The agent, with its runs going through sessions that `begin` gives. It has no memory, which a replay would write to again. */
export function intercepted(agent: Agent, begin: () => Loop): Agent {
  async function generate(messages: never, given?: Options) {
    const loop = begin();
    const options = await optionsFor(agent, loop, given);
    const run = agent.generate(messages, options as never);
    return loop.isGuardrail ? run : outcomeOf(run, loop.session, options);
  }
  const stream = async (messages: never, given?: Options) =>
    agent.stream(messages, (await optionsFor(agent, begin(), given)) as never);
  return overlay(agent, { generate, stream, getMemory: () => undefined });
}

/** Tools as Mastra builds them for a run. It does so only for an agent's own, so an agent is made to hold them. */
async function built(
  parent: Agent,
  held: object,
  { model, requestContext }: ProcessInputStepArgs,
  options: object = {},
) {
  const { id, name, constructor } = parent;
  const mastra = parent.getMastraInstance();
  const holder = new (constructor as typeof Agent)({ id, name, instructions: '', model, mastra, ...held });
  return (await holder.getToolsForExecution({ ...options, requestContext, methodType: 'generate' })) as Record<
    string,
    Tool
  >;
}

/** The loop for the sub-agent that is being called. */
const delegating = new AsyncLocalStorage<Loop>();

/** Mastra's own tools for sub-agents, built around the intercepted ones. They are no steps: the sub-agents' calls are. */
function delegations(parent: Agent, agents: object, step: ProcessInputStepArgs, { hooks, delegation }: Options) {
  const own = Object.entries(agents).map(
    ([key, agent]) => [key, intercepted(agent as Agent, () => delegating.getStore() as Loop)] as const,
  );
  return built(parent, { hooks, agents: Object.fromEntries(own) }, step, { delegation });
}

/** Mastra throws at a final answer that does not fit, and a recorded one would do so on every replay. */
function checkOutput(output: Options['structuredOutput'], { text, calls }: Reply): void {
  if (output && (output.errorStrategy ?? 'strict') === 'strict' && calls.length === 0)
    lenient(output.schema).parse(JSON.parse(text.replace(/^[^]*?```json|```\s*$/g, '')));
}

/** Marks what `createTool` gives. A processor can bring such a tool, which Mastra has then not yet built. */
const UNBUILT = Symbol.for('mastra.core.tool.Tool');

function prepareStep(agent: Agent, loop: Loop, options: Options) {
  const { session, known, reads, isGuardrail, isReviewed = false } = loop;
  const requireToolApproval = options.requireToolApproval || loop.requireToolApproval;
  let delegates: ReturnType<typeof delegations> | undefined;
  return async (step: ProcessInputStepArgs) => {
    const {
      model,
      tools = {},
      modelSettings,
      requestContext,
      workspace,
    } = step as typeof step & { workspace?: unknown };
    if ((Object(requestContext?.get('MastraMemory')) as { thread?: unknown }).thread) return session.refuse(HAS_THREAD);
    let calls: Reply['calls'] = [];
    const sessionOf = (id: string) => session.forCall(calls.findIndex(({ toolCallId }) => toolCallId === id) + 1);
    const about = () => ({ requestContext: Object.fromEntries(requestContext?.entries() ?? []), workspace });
    const agents = await agent.listAgents({ requestContext });
    const workflows = await agent.listWorkflows({ requestContext });

    async function asStep(name: string, given: Tool): Promise<Tool> {
      const isRead = reads.has(name);
      const workflow = Object.entries(workflows).find(([key]) => toolName(`workflow-${key}`) === name)?.[1];
      const unknown = `The agent has a tool ${name} that could not be seen when it was wrapped. Name it in \`dynamicTools\`.`;
      const fault =
        faultOf(name, given) ?? (isRead ? undefined : known.has(name) ? faultOfWorkflow(name, workflow) : unknown);
      if (fault) return session.refuse(fault);
      // Unless they come from a function, the holder would add its tools to the user's Mastra.
      const [tool = given] =
        UNBUILT in given ? Object.values(await built(agent, { tools: () => ({ [name]: given }) }, step)) : [];
      return stepped(name, tool, {
        sessionOf,
        about,
        // A rule for all tools means all effects.
        requireToolApproval: isRead && requireToolApproval === true ? false : requireToolApproval,
        isReviewed: isReviewed && !isRead,
      });
    }

    async function toolFor(name: string, tool: Tool): Promise<Tool> {
      const key = Object.keys(agents).find((key) => toolName(`agent-${key}`) === name);
      if (key === undefined) return asStep(name, tool);
      if (!isAgent(agents[key])) return session.refuse(remoteAgent(key));
      const own = (await (delegates ??= delegations(agent, agents, step, options)))[name];
      const execute: Tool['execute'] = async (args, context) => {
        const lane = sessionOf(context.toolCallId).branch(key);
        const asks = isReviewed || (await runAsks(requireToolApproval, { ...about(), toolName: name, args }));
        return delegating.run({ ...loop, requireToolApproval, isReviewed: asks, session: lane }, () =>
          own?.execute?.(args, context),
        );
      };
      return { ...tool, execute };
    }

    const entries = Object.entries(tools).map(
      async ([name, tool]) => [name, await toolFor(name, tool as Tool)] as const,
    );
    const output = options.structuredOutput;
    return {
      tools: Object.fromEntries(await Promise.all(entries)),
      model: recordedModel(model, {
        session,
        shown: !isGuardrail,
        check: (reply) => output?.model ?? checkOutput(output, reply),
        hear: (reply) => (calls = reply.calls),
      }),
      // These timers would run while a step waits. Each step has its own.
      modelSettings: { ...modelSettings, timeout: {} },
    };
  };
}

const HAS_THREAD = 'The run has a memory thread, which each replay would read and write again. Leave the thread out.';

/** As Mastra names a tool to the model. */
export const toolName = (key: string) =>
  key
    .replace(/[^\w-]/g, '_')
    .replace(/^(?![a-z_])/i, '_')
    .slice(0, 63);

export const remoteAgent = (key: string) =>
  `Sub-agent ${key} is not a Mastra Agent, so its calls cannot be steps. Call it from a tool, which runs whole as one effect.`;

/** Mastra merges a plain object into the agent's defaults, which can take nothing away. Any other replaces them. */
class Replacing {}

/** The options for one run of the agent, with all that leaves the process going through the session. */
async function optionsFor(agent: Agent, loop: Loop, given: Options = {}): Promise<Options> {
  const { session } = loop;
  const { requestContext } = given;
  const defaults = (await agent.getDefaultOptions({ requestContext })) as Options;
  const structuredOutput = (defaults.structuredOutput ?? given.structuredOutput) && {
    ...defaults.structuredOutput,
    ...given.structuredOutput,
  };
  const set = Object.entries(given).filter(([, value]) => value !== undefined);
  const hooks = { ...agent.getConfiguredToolHooks(), ...defaults.hooks, ...given.hooks };
  const options = { ...defaults, ...Object.fromEntries(set), structuredOutput, hooks } as Options;
  if (options.memory ?? requestContext?.get('mastra__threadId')) return session.refuse(HAS_THREAD);
  if (options.isTaskComplete) return session.refuse('The scorers of isTaskComplete cannot be recorded. Leave it out.');

  async function guarded(processors: { id: string }[], phase: string) {
    const [fault] = processors.flatMap((processor) => faultOfProcessor(processor) ?? []);
    if (fault) return session.refuse(fault);
    return processors.map((processor) => {
      const begin = () => ({ ...loop, session: session.lane(phase).branch(processor.id), isGuardrail: true });
      const own = withAgents(processor, (judge) => intercepted(judge, begin));
      return withRecordedAnswers(own, session.lane(phase));
    });
  }
  const before = options.inputProcessors ?? (await agent.listConfiguredInputProcessors(requestContext));
  const after = options.outputProcessors ?? (await agent.listConfiguredOutputProcessors(requestContext));
  const theirs = options.prepareStep && { id: 'their-prepare-step', processInputStep: options.prepareStep };
  const modelConfig = options.structuredOutput?.model;
  const structurer = modelConfig && ((await agent.getModel({ requestContext, modelConfig })) as MastraLanguageModel);
  const check = (reply: Reply) => checkOutput(options.structuredOutput, reply);
  return {
    ...given,
    inputProcessors: await guarded([...before, ...(theirs ? [theirs] : [])], 'input'),
    outputProcessors: await guarded(after, 'output'),
    prepareStep: prepareStep(agent, loop, options),
    structuredOutput: structurer
      ? { ...structuredOutput, model: recordedModel(structurer, { session: session.lane('output'), check }) }
      : structuredOutput,
    modelSettings: Object.assign(new Replacing(), defaults.modelSettings, given.modelSettings, { timeout: undefined }),
    hooks: { ...hooks, beforeToolCall: onlyInSteps(session, hooks.beforeToolCall) },
    // Mastra keeps a run in memory until it ends, so a replay that is dropped must abort its run.
    abortSignal: session.dropped,
    onAbort: () => undefined,
    requireToolApproval: false,
    disableBackgroundTasks: true,
    // Scorers would call their models after the task had ended.
    scorers: new Replacing() as Options['scorers'],
  } as Options;
}
