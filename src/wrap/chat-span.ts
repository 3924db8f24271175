import { SpanKind } from '@opentelemetry/api';
import { isObject } from '../protocol/json';
import { addContent, markThrown, said, startSpan, within } from '../tracing/spans';
import type { Measured } from './meter';

/** The GenAI conventions' names for providers, where those are not the SDKs'. */
const PROVIDERS = new Map([
  ['amazon-bedrock', 'aws.bedrock'],
  ['azure', 'azure.ai.openai'],
  ['google', 'gcp.gemini'],
  ['mistral', 'mistral_ai'],
  ['vertex', 'gcp.vertex_ai'],
  ['xai', 'x_ai'],
]);

/** What a span tells of a reply. */
interface Spanned extends Measured {
  /** As `provider/model`, if the request could not give it. */
  model?: string;
}

function split(name: string): { provider?: string; model: string } {
  const [, provider, model = name] = /^(?:gateway\/)?([^./]+)[^/]*\/(.+)$/.exec(name) ?? [];
  return { provider: PROVIDERS.get(provider ?? '') ?? provider, model };
}

function partOf({ type, text, toolCallId: id, toolName: name, input, output }: Record<string, unknown>) {
  if (type === 'tool-call') return { type: 'tool_call', id, name, arguments: input };
  if (type === 'tool-result')
    return { type: 'tool_call_response', id, response: isObject(output) ? (output.value ?? output) : output };
  // A file has no text, so only its type is recorded.
  return { type, content: text };
}

/** A message of the AI SDK's in the form that the GenAI conventions give. */
export function conventional({ role, content }: { role: string; content: unknown }) {
  return Array.isArray(content) ? { role, parts: content.filter(isObject).map(partOf) } : said(role, content);
}

/** Makes one model call in a span. `name` is `provider/model`, and `content` gives the attributes that quote the call. */
export async function inChatSpan<Reply extends Spanned>(
  name: string | undefined,
  call: () => Promise<Reply>,
  content: (reply: Reply) => Record<string, unknown> = () => ({}),
): Promise<Reply> {
  const span = startSpan('chat', { kind: SpanKind.CLIENT, attributes: { 'gen_ai.operation.name': 'chat' } });
  try {
    const reply = await within(span, call);
    name ??= reply.model;
    span.setAttributes({
      'gen_ai.usage.input_tokens': reply.usage?.input,
      'gen_ai.usage.output_tokens': reply.usage?.output,
      'gen_ai.usage.cache_read.input_tokens': reply.usage?.cacheRead,
      'gen_ai.usage.cache_creation.input_tokens': reply.usage?.cacheWrite,
      'gen_ai.response.finish_reasons': reply.finish === undefined ? undefined : [reply.finish],
    });
    addContent(span, () => content(reply));
    return reply;
  } catch (error) {
    markThrown(span, error);
    throw error;
  } finally {
    if (name !== undefined) {
      const { provider, model } = split(name);
      span
        .updateName(`chat ${model}`)
        .setAttributes({ 'gen_ai.provider.name': provider, 'gen_ai.request.model': model });
    }
    span.end();
  }
}
