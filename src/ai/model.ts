import { generateText, wrapLanguageModel } from 'ai';
import type {
  AssistantModelMessage,
  LanguageModel,
  LanguageModelMiddleware,
  LanguageModelUsage,
  ModelMessage,
  ToolSet,
} from 'ai';
import { interceptModelCall } from '../agent/model-calls';
import type { PlanContext } from '../agent/plan';
import type { Stream } from '../agent/stream';
import { messageOf } from '../protocol/errors';
import type { Json } from '../protocol/json';
import { hourlyWrites } from '../wrap/replies';
import { distinctIds } from './calls';
import { revived } from './media';
import { streaming } from './streaming';
import { findChangedNumber } from '../present/exact-json';
import { sendable } from '../wrap/sendable';
import { withSlowFetch } from '../wrap/slow-fetch';
import { failureOf, shedding } from '../wrap/failures';
import { conventional, inChatSpan } from '../wrap/chat-span';
import { metered } from '../wrap/meter';
import { usageFrom, type Tariff, type Usage } from '../wrap/prices';

type Request = Parameters<typeof generateText>[0];
export type Wrappable = Parameters<typeof wrapLanguageModel>[0]['model'];

export const SETTINGS = [
  'maxOutputTokens',
  'temperature',
  'topP',
  'topK',
  'presencePenalty',
  'frequencyPenalty',
  'stopSequences',
  'seed',
  'headers',
  'providerOptions',
  'experimental_telemetry',
] as const;

/** Passed to the AI SDK with each call. */
export type ModelSettings = Pick<Request, (typeof SETTINGS)[number]>;
export type Instructions = NonNullable<Request['system']>;

export interface Model {
  model: LanguageModel;
  settings?: ModelSettings;
  tariff?: Tariff;
}

export interface Question {
  system?: Instructions;
  messages: ModelMessage[];
  tools?: ToolSet;
}

type Part = Exclude<AssistantModelMessage['content'], string>[number];

/** All that the loop uses of a model's reply, as JSON, so that it can be recorded. */
export interface Reply {
  parts: Part[];
  /** For each tool call, why the SDK could not read it. */
  unreadable: (string | null)[];
  /** For each, its arguments as they were written, if parsing them changed a number. */
  misread?: (string | null)[];
  /** The provider refused the conversation's earlier reasoning, and was asked without it. */
  bare?: boolean;
  finish: string;
  usage: Usage | null;
}

export type Meter = Pick<PlanContext, 'task' | 'budget' | 'spend' | 'signal'> & { stream?: Stream };

function usageOf({ inputTokens: input, outputTokens: output, inputTokenDetails: cached, raw }: LanguageModelUsage) {
  const { cacheReadTokens: cacheRead, cacheWriteTokens: cacheWrite } = cached;
  return usageFrom({ input, output, cacheRead, cacheWrite, cacheWriteHour: hourlyWrites(raw) });
}

export function nameOf(model: LanguageModel): string {
  return typeof model === 'string' ? model : `${model.provider}/${model.modelId}`;
}

const COMPACT = 'Give the loop a `compact` hook that shortens it, or a larger model, and resume';

/** Sends the request, and notes in `seen` what the SDK would not pass on. */
function sending(seen: Pick<Reply, 'misread' | 'bare'>): LanguageModelMiddleware {
  return {
    specificationVersion: 'v3',
    wrapGenerate: ({ params, model }) =>
      shedding(async (bare) => {
        const generated = await withSlowFetch(() => model.doGenerate(sendable(params, model, bare)));
        const misread = generated.content.flatMap((part) => {
          if (part.type !== 'tool-call' || part.providerExecuted) return [];
          return findChangedNumber(part.input) ? part.input : null;
        });
        Object.assign(seen, { misread, bare });
        return generated;
      }),
  };
}

async function generate(
  { model, settings }: Model,
  call: number,
  question: Question,
  { signal: abortSignal, stream }: Meter,
): Promise<Json> {
  const seen: Pick<Reply, 'misread' | 'bare'> = {};
  const middleware = [distinctIds(question.messages, call), sending(seen), streaming(stream)];
  const result = await generateText({
    ...settings,
    ...question,
    messages: revived(question.messages),
    // System messages can come only from the agent's own `prompt`.
    allowSystemInMessages: true,
    model,
    abortSignal,
    maxRetries: 0,
    // By this point the SDK has turned a model's name, or an older kind of model, into one that can be wrapped.
    prepareStep: (step) => ({ model: wrapLanguageModel({ model: step.model as Wrappable, middleware }) }),
  }).catch((error: unknown) => Promise.reject(failureOf(nameOf(model), error, COMPACT)));
  const content = result.response.messages.find((message) => message.role === 'assistant')?.content ?? [];
  const reply: Reply = {
    ...seen,
    parts: typeof content === 'string' ? [{ type: 'text', text: content }] : content,
    unreadable: result.toolCalls
      .filter((call) => !call.providerExecuted)
      .map((call) => (call.invalid ? messageOf(call.error) : null)),
    finish: result.finishReason,
    usage: usageOf(result.usage),
  };
  return JSON.parse(JSON.stringify(reply)) as Json;
}

/** Makes model call number `call` of the task, and counts it against the budget even if its reply is of no use. */
export async function callModel(model: Model, meter: Meter, call: number, question: Question): Promise<Reply> {
  const { task } = meter;
  const priced = { name: nameOf(model.model), tariff: model.tariff };
  const ask = async () =>
    (await interceptModelCall({ task, call }, () => generate(model, call, question, meter))) as unknown as Reply;
  const content = ({ parts, finish }: Reply) => ({
    'gen_ai.input.messages': question.messages.map(conventional),
    'gen_ai.output.messages': [{ ...conventional({ role: 'assistant', content: parts }), finish_reason: finish }],
  });
  return metered(priced, meter, 'the loop', () => inChatSpan(priced.name, ask, content));
}

export function textOf({ parts }: Reply): string {
  return parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
}
