import type { ToolDefinition } from '@langchain/core/language_models/base';
import type { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessage, type AIMessageChunk, type BaseMessage } from '@langchain/core/messages';
import { RunnableLambda, type Runnable, type RunnableConfig } from '@langchain/core/runnables';
import type { AgentMiddleware } from 'langchain';
import type { Stream } from '../agent/stream';
import { overlay } from '../wrap/overlay';
import { here, places } from './place';
import { gathered } from './streamed';
import { decode, encode } from './values';
import { hostedAmong, isReasoning, measure, modelName, UNWATCHED } from './watch';

type Model = BaseChatModel & { _getModelInstance?: () => Promise<BaseChatModel> };
type Answer = (bound: Runnable, messages: BaseMessage[], config: RunnableConfig, formats: string[]) => unknown;

/** The tools that stand for `responseFormat`. LangChain numbers them with a counter that all of a process's agents share. */
const formatsAmong = (tools: unknown[]) =>
  tools.flatMap((tool) => /^extract-\d+$/.exec((tool as Partial<ToolDefinition>).function?.name ?? '') ?? []);

/** A recorded reply, whose calls of those tools have the names that they go by now. */
function replyIn(stored: unknown, now: string[]): unknown {
  const { message, formats } = stored as { message: unknown; formats: string[] };
  const reply = decode(message);
  for (const call of (AIMessage.isInstance(reply) && reply.tool_calls) || [])
    call.name = now[formats.indexOf(call.name)] ?? call.name;
  return reply;
}

/** Without its reasoning, and without the metadata from which a provider's client would put that back. */
function bareOf(message: BaseMessage): BaseMessage {
  if (!AIMessage.isInstance(message)) return message;
  const { content, tool_calls } = message;
  return new AIMessage({
    content: typeof content === 'string' ? content : content.filter((block) => !isReasoning(block)),
    tool_calls,
  });
}

function writtenIn(reply: unknown): unknown[] {
  const { tool_calls: calls } = (AIMessage.isInstance(reply) ? reply.additional_kwargs : {}) as {
    tool_calls?: { function?: { arguments?: string } }[];
  };
  return calls?.map((call) => call.function?.arguments) ?? [];
}

/** The model, with `answer` in the place of its calls. The agent still binds tools to it, and reads its profile. */
function answering(model: Model, answer: Answer): Model {
  const bindTools = (...args: Parameters<NonNullable<Model['bindTools']>>) => {
    const bound = model.bindTools?.(...args) as Runnable;
    return RunnableLambda.from((messages: BaseMessage[], config) =>
      answer(bound, messages, config, formatsAmong(args[0])),
    );
  };
  return overlay(model, { bindTools });
}

/** Goes last among an agent's middleware, and makes each call of its model a step. */
export const recordModelCalls: AgentMiddleware = {
  name: 'holdpoint',
  async wrapModelCall(request, handler) {
    const place = here();
    const { session, visit } = place;
    const model = request.model as Model;
    const hosted = hostedAmong(request.tools);
    if (hosted) return session.refuse(hosted);
    // A chain that has a model in it is recorded with its node.
    if (!model.bindTools || !visit) return handler(request);
    const name = modelName(((await model._getModelInstance?.()) ?? model).getLsParams({}));

    /** The agent throws at a final answer that does not fit, and a recorded one would do so on every replay. */
    async function check(stored: unknown) {
      const reply = replyIn(stored, []);
      if (request.responseFormat && AIMessage.isInstance(reply) && !reply.tool_calls?.length)
        await places.run(place, () => handler({ ...request, model: answering(model, () => reply) }));
    }

    const answer: Answer = async (bound, messages, config, formats) => {
      // The task does the waiting between attempts, so that a freeze stops them.
      const invoke = async (signal: AbortSignal, bare = false, stream?: Stream): Promise<unknown> => {
        const call = [
          bare ? messages.map(bareOf) : messages,
          { ...config, signal, maxRetries: 0 } as RunnableConfig,
        ] as const;
        return stream
          ? gathered((await bound.stream(...call)) as AsyncIterable<AIMessageChunk>, stream)
          : bound.invoke(...call);
      };
      if (visit.within)
        return visit.replies.length > 0 ? replyIn(visit.replies.shift(), formats) : invoke(visit.within.signal);
      visit.unfinished.add(bound);
      const stored = await visit.models.model({
        model: name,
        check,
        written: (stored) => writtenIn(replyIn(stored, formats)),
        async call(signal, bare, stream) {
          const reply: unknown = await places.run({ ...place, watch: UNWATCHED }, invoke, signal, bare, stream);
          return { reply: { message: encode(reply), formats }, ...measure(reply) };
        },
      });
      visit.unfinished.delete(bound);
      visit.replies.push(stored);
      return replyIn(stored, formats);
    };
    return handler({ ...request, model: answering(model, answer) });
  },
};
