import { wrapLanguageModel } from 'ai';
import type { LanguageModel, LanguageModelMiddleware, ModelMessage, Output } from 'ai';
import { isObject } from '../protocol/json';
import { recorded, turnsOf, usageIn } from '../wrap/replies';
import { isEmpty } from '../wrap/reading';
import { sendable } from '../wrap/sendable';
import type { Session } from '../wrap/session';
import { distinctIds } from './calls';
import { nameOf, type Wrappable } from './model';
import { streaming } from './streaming';

type Generating = Parameters<NonNullable<LanguageModelMiddleware['wrapGenerate']>>[0];
type Generated = Awaited<ReturnType<Generating['doGenerate']>>;
export type Called = Extract<Generated['content'][number], { type: 'tool-call' }>;

/** Why these options cannot be used, if they cannot. */
export function hostedIn(providerOptions: unknown): string | undefined {
  const all = isObject(providerOptions) ? Object.values(providerOptions) : [];
  return all.some((options) => isObject(options) && Array.isArray(options.mcpServers) && options.mcpServers.length > 0)
    ? "The tools of mcpServers in providerOptions run at the model's provider, where holdpoint can neither gate them " +
        'nor keep them from running twice. Give the agent those tools through @ai-sdk/mcp.'
    : undefined;
}

const callsOf = ({ content }: Generated) => content.filter((part) => part.type === 'tool-call');

/** Throws where the SDK would, since it would do so at a recorded reply on every replay. */
async function check(reply: Generated, { toolChoice: choice }: Generating['params'], output?: Output.Output) {
  const { content, finishReason, response, usage } = reply;
  const names = callsOf(reply).map(({ toolName }) => toolName);
  const isObeyed =
    choice?.type === 'tool'
      ? names.includes(choice.toolName)
      : choice?.type !== (names.length > 0 ? 'none' : 'required');
  if (!isObeyed) throw new Error(`It ignores the toolChoice ${JSON.stringify(choice)}.`);
  if (!output || names.length > 0) return;
  const text = content.map((part) => (part.type === 'text' ? part.text : '')).join('');
  await output.parseCompleteOutput({ text }, { response, usage, finishReason: finishReason.unified } as never);
}

/** The model, with each of its calls going through the session. `calls` is how many the loop has made. */
export function recordedModel(
  given: LanguageModel,
  session: Session,
  { calls, output, onCalls }: { calls: number; output?: Output.Output; onCalls: (calls: Called[]) => void },
): LanguageModel {
  const middleware: LanguageModelMiddleware = {
    specificationVersion: 'v3',
    async wrapGenerate({ params, model }) {
      const hosted = hostedIn(params.providerOptions);
      if (hosted) return session.refuse(hosted);
      // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-assertion -- AI SDK 7's types need it.
      const distinct = distinctIds(params.prompt as ModelMessage[], calls);
      session.converse(turnsOf(params.prompt));
      const reply = await session.model({
        model: nameOf(given),
        check: (reply: Generated) => check(reply, params, output),
        written: (reply) => callsOf(reply).map(({ input }) => input),
        async call(abortSignal, bare, stream) {
          const own = wrapLanguageModel({ model, middleware: [distinct, streaming(stream)] });
          const reply = await own.doGenerate({ ...sendable(params, model, bare), abortSignal });
          const { usage, finishReason, content } = reply;
          return {
            reply: recorded(reply),
            usage: usageIn(usage),
            finish: finishReason.unified,
            empty: isEmpty(content),
          };
        },
      });
      onCalls(callsOf(reply));
      session.converse(turnsOf([...params.prompt, { role: 'assistant', content: reply.content }]));
      return { ...reply, response: { ...reply.response, timestamp: new Date(reply.response?.timestamp ?? 0) } };
    },
  };
  return wrapLanguageModel({ model: given as Wrappable, middleware });
}
