import type { AgentInputItem, Model, ModelRequest, ModelResponse, Usage } from '@openai/agents';
import type { Stream } from '../agent/stream';
import { shortId } from '../protocol/digest';
import { isObject } from '../protocol/json';
import { parse } from '../protocol/parse';
import type { Answered } from '../wrap/models';
import { fromJsonSchema } from '../wrap/json-schema';
import { finishOf } from '../wrap/reading';
import { turnsOf } from '../wrap/replies';
import type { Session } from '../wrap/session';
import { unstreamed } from './invoke';
import type { AnyAgent, Sdk } from './sdk';
import { streamedResponse } from './streamed';

type Reply = Pick<ModelResponse, 'output' | 'responseId'> & { usage: Partial<Usage> };

/** As `provider/model`. Of the SDK's classes, only the Responses model says which it is. */
export function nameOf(sdk: Sdk, model: string | Model): string | undefined {
  const id = typeof model === 'string' ? model || sdk.getDefaultModel() : (model as { _model?: string })._model;
  return id && (id.includes('/') ? id : `openai/${id}`);
}

export function countsIn({
  inputTokens: input,
  outputTokens: output,
  inputTokensDetails,
}: Usage): Answered<never>['usage'] {
  const sum = (field: string) => inputTokensDetails.reduce((sum, details) => sum + (details[field] ?? 0), 0);
  return { input, output, cacheRead: sum('cached_tokens'), cacheWrite: sum('cache_write_tokens') };
}

const itemsOf = ({ input }: ModelRequest): AgentInputItem[] =>
  typeof input === 'string' ? [{ role: 'user', content: input }] : input;

/** The SDK stops for good at a call id that is empty or was used before, and treats empty arguments as invalid. */
function withDistinctIds(output: Reply['output'], earlier: Set<string>): Reply['output'] {
  const used = new Set(['', ...earlier]);
  return output.map((item, index) => {
    if (item.type !== 'function_call') return item;
    const callId = used.has(item.callId) ? shortId('call', earlier.size, index) : item.callId;
    used.add(callId);
    return { ...item, callId, arguments: item.arguments.trim() || '{}' };
  });
}

const withoutReasoning = (items: AgentInputItem[]) =>
  items.flatMap((item) => (item.type === 'reasoning' ? [] : { ...item, id: undefined }));

/** The Responses API keeps reasoning for a time, unless it is told to hand that over. */
function sendable(sdk: Sdk, model: Model, request: ModelRequest, bare: boolean): ModelRequest {
  const { modelSettings: settings, previousResponseId, conversationId } = request;
  const input = bare ? withoutReasoning(itemsOf(request)) : request.input;
  const name = nameOf(sdk, model);
  if (!name || (settings.store ?? previousResponseId ?? conversationId)) return { ...request, input };
  const asked = (settings.providerData?.include ?? []) as string[];
  // A model that does not reason refuses a request for encrypted reasoning.
  const reasons = settings.reasoning !== undefined || /\/(o\d|gpt-[5-9](?!.*chat))/.test(name);
  const include = reasons ? [...new Set([...asked, 'reasoning.encrypted_content'])] : asked;
  return {
    ...request,
    input,
    modelSettings: { ...settings, store: false, providerData: { ...settings.providerData, include } },
  };
}

function textIn(output: Reply['output']): string {
  const parts = output.flatMap((item) => (item.type === 'message' && item.role === 'assistant' ? item.content : []));
  return parts.map((part) => (part.type === 'output_text' ? part.text : '')).join('');
}

const isSilent = (item: Reply['output'][number]) =>
  item.type === 'reasoning' ||
  (item.type === 'message' &&
    item.role === 'assistant' &&
    item.content.every((part) => part.type === 'output_text' && !part.text.trim()));

/** One request. It has a run of its own, since only a run is told the usage of a reply that was cut off. */
async function ask(
  sdk: Sdk,
  model: Model,
  request: ModelRequest,
  callIds: Set<string>,
  signal: AbortSignal,
  stream?: Stream,
): Promise<Answered<Reply>> {
  let response: ModelResponse | undefined;
  async function getResponse({ _internal }: ModelRequest & { _internal?: object }) {
    // This turns off the client's own retries, which would go on under a freeze.
    const once = Object.assign(_internal ?? {}, (request as { _internal?: object })._internal, {
      runnerManagedRetry: true,
    });
    const sent = { ...request, signal, _internal: once } as ModelRequest;
    response = await (stream ? streamedResponse(sdk, model, sent, stream) : model.getResponse(sent));
    return { usage: response.usage, output: [sdk.assistant('Received.')] };
  }
  const context = new sdk.RunContext();
  const agent = new sdk.Agent({ name: 'caller', model: { getResponse, getStreamedResponse: unstreamed } });
  const failure = await new sdk.Runner({ tracingDisabled: true }).run(agent, '', { context }).then(
    () => undefined,
    (error: unknown) => (error instanceof sdk.ModelBehaviorError ? error : Promise.reject(error as Error)),
  );
  const { output = [], responseId, usage = context.usage, providerData = {} } = response ?? {};
  const raw = providerData as { model?: string; choices?: { finish_reason?: string }[] };
  const stopped = failure && (/incomplete|length|truncat/.test(failure.message) ? 'length' : 'error');
  return {
    reply: { output: withDistinctIds(output, callIds), responseId, usage },
    usage: countsIn(context.usage),
    finish: stopped ?? (raw.choices && finishOf(raw.choices[0]?.finish_reason)),
    empty: output.every(isSilent),
    model: raw.model && nameOf(sdk, raw.model),
  };
}

/** The SDK throws at a final answer that does not fit. */
function checkOutput(agent: AnyAgent, { output }: Reply): void {
  if (output.some(({ type }) => type === 'function_call')) return;
  const text = textIn(output);
  if (text) agent.processFinalOutput(text);
}

/** It also throws at bad arguments for a handoff, or for a tool whose errors must fit an `outputSchema`. */
function checkCalls({ handoffs, tools }: ModelRequest, { output }: Reply): void {
  for (const { name, arguments: text } of output.filter((item) => item.type === 'function_call')) {
    const schema = handoffs.find(({ toolName }) => toolName === name)?.inputJsonSchema;
    if (schema && Object.keys(schema.properties as object).length > 0)
      parse(fromJsonSchema(schema), JSON.parse(text), name, (problem) => new Error(problem));
    if (tools.some((tool) => tool.type === 'function' && tool.name === name && tool.outputSchema)) JSON.parse(text);
  }
}

function messageOf(item: AgentInputItem): { role: string; content: object[] } {
  const texts = (content: unknown, type: string) =>
    [content]
      .flat()
      .map((part) =>
        isObject(part) && !('text' in part) ? { type: part.type } : { type, text: isObject(part) ? part.text : part },
      );
  if (item.type === 'function_call')
    return { role: 'assistant', content: [{ type: 'tool-call', toolName: item.name, input: item.arguments }] };
  if (item.type === 'function_call_result')
    return { role: 'tool', content: [{ type: 'tool-result', toolName: item.name, output: item.output }] };
  if (item.type === 'reasoning') return { role: 'assistant', content: texts(item.content, 'reasoning') };
  return 'role' in item && 'content' in item
    ? { role: item.role, content: texts(item.content, 'text') }
    : { role: 'tool', content: [{ type: item.type }] };
}

interface Source {
  agent: AnyAgent;
  name?: string;
  /** Gives the real model. It is called only for a request that is really made. */
  resolve: () => Model | Promise<Model>;
  /** Those that the run has used, which a handoff's filter may have taken out of the conversation. */
  callIds: Set<string>;
  onCall: () => void;
}

export function recordedModel(sdk: Sdk, session: Session, { agent, name, resolve, callIds, onCall }: Source): Model {
  async function getResponse(request: ModelRequest): Promise<ModelResponse> {
    onCall();
    const converse = (items: AgentInputItem[]) => session.converse(turnsOf(items.map(messageOf)));
    converse(itemsOf(request));
    const reply = await session.model({
      model: name,
      async call(signal, bare, stream) {
        const model = await resolve();
        return ask(sdk, model, sendable(sdk, model, request, bare), callIds, signal, stream);
      },
      written: ({ output }) => output.map((item) => item.type === 'function_call' && item.arguments),
      check(reply) {
        checkOutput(agent, reply);
        checkCalls(request, reply);
      },
    });
    for (const item of reply.output) if (item.type === 'function_call') callIds.add(item.callId);
    converse([...itemsOf(request), ...reply.output]);
    return { ...reply, usage: new sdk.Usage(reply.usage) };
  }
  return {
    getResponse,
    async *getStreamedResponse(request) {
      const { responseId: id = '', usage, output } = await getResponse(request);
      yield { type: 'response_done', response: { id, usage, output: output as never } };
    },
  };
}
