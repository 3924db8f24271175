import { isObject } from '../protocol/json';
import { notShown } from './mcp';

// Mends a request, in the AI SDK's specification of a model, so that whatever was saved can be sent. What is saved stays
// as it is, and the same messages are always mended alike, since caches and signatures cover them.

type Options = Record<string, Record<string, unknown> | undefined>;

interface Part {
  type: string;
  text?: string;
  toolName?: string;
  toolCallId?: string;
  input?: unknown;
  output?: { type: string; value?: unknown };
  providerOptions?: Options;
}

interface Message {
  role: string;
  content: string | readonly object[];
}

interface Request {
  prompt: readonly Message[];
  tools?: readonly { name: string }[];
  providerOptions?: Options;
}

interface Target {
  provider: string;
  modelId: string;
}

function withParts<M extends Message>(messages: readonly M[], change: (part: Part, role: string) => Part[]): M[] {
  return messages.flatMap((message) => {
    if (typeof message.content === 'string') return [message];
    const content = (message.content as Part[]).flatMap((part) => change(part, message.role));
    // A message that needs no change stays the same object, by which it is known to be saved.
    if (content.length === message.content.length && content.every((part, index) => part === message.content[index]))
      return [message];
    return content.length > 0 ? [{ ...message, content }] : [];
  });
}

/** OpenAI looks up a part that has its id, and refuses it once that has expired or has lost its reasoning. */
function unreferenced(part: Part): Part {
  const entries = Object.entries(part.providerOptions ?? {});
  if (part.type === 'reasoning' || !entries.some(([, options]) => options?.itemId)) return part;
  const rest = entries.map(([name, { itemId, ...options } = {}]) => [name, options] as const);
  return { ...part, providerOptions: Object.fromEntries(rest) };
}

export function withoutReasoning<M extends Message>(messages: readonly M[]): M[] {
  return withParts(messages, (part) => (part.type === 'reasoning' ? [] : [unreferenced(part)]));
}

/** Text that was cut through a character is not valid in a request. */
const whole = (text: string) => text.replace(/\p{Surrogate}/gu, '\ufffd');
const plain = (name: string) => name.replace(/[^\w-]/g, '_').slice(0, 64) || '_';

/** Chat completions take only text as a result, and the SDK would send a file's base64 as that. */
function inWords(piece: Part & { data?: unknown; mediaType?: string }): string {
  const data = isObject(piece.data) ? piece.data.data : piece.data;
  return piece.text ?? (typeof data === 'string' ? notShown(piece.mediaType ?? 'file', data) : JSON.stringify(piece));
}

function mended(part: Part, role: string, { provider }: Target, tools: Request['tools'] = []): Part[] {
  const { type, text = '', toolName = '', toolCallId = '', input, output } = part;
  if (type === 'text') return role === 'assistant' && !text.trim() ? [] : [{ ...part, text: whole(text) }];
  if (type !== 'tool-call' && type !== 'tool-result') return [part];
  // A model can make up a tool's name, and another provider may have given the id.
  const call = {
    ...part,
    toolName: tools.some(({ name }) => name === toolName) ? toolName : plain(toolName),
    toolCallId: provider.includes('anthropic') ? plain(toolCallId) : toolCallId,
  };
  if (type === 'tool-call') return [{ ...call, input: isObject(input) ? input : {} }];
  if (output?.type === 'content' && /(?<!vertex)\.chat$/.test(provider))
    return [{ ...call, output: { type: 'text', value: whole((output.value as Part[]).map(inWords).join('\n')) } }];
  return [typeof output?.value === 'string' ? { ...call, output: { ...output, value: whole(output.value) } } : call];
}

/** The name of the options of a provider that keeps replies for a time, and is sent references to them. */
function keeperOf({ provider, modelId }: Target): string | undefined {
  if (provider === 'azure.responses') return 'azure';
  return provider.endsWith('.responses') || (provider === 'gateway' && modelId.startsWith('openai/'))
    ? 'openai'
    : undefined;
}

export function sendable<Params extends Request>(params: Params, model: Target, bare: boolean): Params {
  const { providerOptions: all = {} } = params;
  const prompt = withParts(bare ? withoutReasoning(params.prompt) : params.prompt, (part, role) =>
    mended(part, role, model, params.tools),
  );
  const keeper = keeperOf(model);
  const options = (keeper && (all[keeper] ?? all.openai)) || {};
  if (!keeper || (options.store ?? options.previousResponseId ?? options.conversation)) return { ...params, prompt };
  return {
    ...params,
    prompt: withParts(prompt, (part) => [unreferenced(part)]),
    providerOptions: { ...all, [keeper]: { ...options, store: false } },
  };
}
