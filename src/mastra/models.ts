import type { MastraLanguageModel } from '@mastra/core/agent';
import type { Stream } from '../agent/stream';
import type { Answered } from '../wrap/models';
import { recorded, turnsOf, usageIn, type Tokens } from '../wrap/replies';
import { isEmpty } from '../wrap/reading';
import { sendable } from '../wrap/sendable';
import type { Session } from '../wrap/session';
import { isRepeat, show, type Part as StreamPart } from '../wrap/streamed';
import { overlay } from '../wrap/overlay';

// Mastra's models follow the AI SDK's specification, but give a stream of parts even for a whole reply. The parts are recorded.

interface Part extends StreamPart {
  toolCallId?: string;
  input?: unknown;
  usage?: Tokens;
  finishReason?: string | { unified: string };
  timestamp?: string;
}

interface Params {
  prompt: Parameters<typeof turnsOf>[0];
  abortSignal?: AbortSignal;
}

type Method = (params: Params) => PromiseLike<{ stream: AsyncIterable<Part> }>;

export interface Reply {
  text: string;
  calls: Part[];
}

export interface Listener {
  session: Session;
  /** Whether reviewers are to see this conversation. */
  shown?: boolean;
  /** Throws if Mastra would. */
  check?: (reply: Reply) => unknown;
  hear?: (reply: Reply) => void;
}

const replyIn = (parts: Part[]): Reply => ({
  text: parts.map(({ type, delta }) => (type === 'text-delta' ? delta : '')).join(''),
  calls: parts.filter(({ type }) => type === 'tool-call'),
});

async function collect(stream: AsyncIterable<Part>, shown?: Stream): Promise<Answered<{ parts: Part[] }>> {
  const parts: Part[] = [];
  for await (const part of stream) {
    if (part.type === 'error') throw part.error;
    show(part, shown);
    const last = parts.at(-1);
    if (last?.delta !== undefined && last.type === part.type && last.id === part.id) {
      last.delta += part.delta ?? '';
      last.providerMetadata = part.providerMetadata ?? last.providerMetadata;
    } else if (!isRepeat(part)) parts.push({ ...part });
  }
  const { usage, finishReason: reason = 'error' } = parts.findLast(({ type }) => type === 'finish') ?? {};
  const reply = recorded({ parts, response: undefined });
  return {
    reply: { parts: reply.parts },
    usage: usageIn(usage),
    finish: typeof reason === 'string' ? reason : reason.unified,
    empty: isEmpty(parts),
  };
}

function streamOf(parts: Part[]): ReadableStream {
  return new ReadableStream({
    start(controller) {
      for (const part of parts)
        controller.enqueue(part.timestamp ? { ...part, timestamp: new Date(part.timestamp) } : part);
      controller.close();
    },
  });
}

/** Mastra's router speaks OpenAI's Responses API, unless it is given a URL. */
function targetOf({ provider, modelId, config }: MastraLanguageModel & { config?: { url?: unknown; api?: string } }) {
  const isResponses = config?.api === 'responses' || (provider === 'openai' && config && !config.url);
  return { provider: isResponses ? 'openai.responses' : config?.url ? `${provider}.chat` : provider, modelId };
}

/** Given a URL, Mastra's router does not ask for a stream's usage, so such a reply would cost the task nothing. */
const countsStreams = ({ config }: MastraLanguageModel & { config?: { url?: unknown; api?: string } }) =>
  typeof config?.url !== 'string' || config.api === 'responses';

/** The model, with each of its calls going through the session. */
export function recordedModel(
  model: MastraLanguageModel,
  { session, shown, check, hear }: Listener,
): MastraLanguageModel {
  const doStream = model.doStream.bind(model) as unknown as Method;
  const through = (method: Method) => async (params: Params) => {
    if (shown) session.converse(turnsOf(params.prompt));
    const { parts } = await session.model({
      model: `${model.provider}/${model.modelId}`,
      async call(abortSignal, bare, wanted) {
        const stream = shown ? wanted : undefined;
        const made = await (stream && countsStreams(model) ? doStream : method)({
          ...sendable(params, targetOf(model), bare),
          abortSignal,
        });
        return collect(made.stream, stream);
      },
      check: ({ parts }) => check?.(replyIn(parts)),
      written: ({ parts }) => replyIn(parts).calls.map(({ input }) => input),
    });
    const reply = replyIn(parts);
    const content = [...(reply.text ? [{ type: 'text', text: reply.text }] : []), ...reply.calls];
    if (shown) session.converse(turnsOf([...params.prompt, { role: 'assistant', content }]));
    hear?.(reply);
    return { stream: streamOf(parts) };
  };
  return overlay(model, {
    doGenerate: through(model.doGenerate.bind(model) as unknown as Method),
    doStream: through(doStream),
  });
}
