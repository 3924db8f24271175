import type { Stream } from '../agent/stream';

// A streamed reply in the AI SDK's specification, which Mastra also uses. Nothing here loads that SDK.

export interface Part {
  type: string;
  id?: string;
  delta?: string;
  text?: string;
  providerMetadata?: unknown;
  error?: unknown;
}

/** Tokens of a tool call's arguments, and the provider's own chunks, repeat what another part has. */
export const isRepeat = ({ type }: Part) => type === 'raw' || type.startsWith('tool-input-');

export function show({ type, delta = '' }: Part, stream?: Stream): void {
  if (type === 'text-delta') stream?.text(delta);
  if (type === 'reasoning-delta') stream?.reasoning(delta);
}

/** A stream that ends with no `finish` part has broken off. */
const UNFINISHED = { finishReason: { unified: 'other' }, usage: { inputTokens: {}, outputTokens: {} } };

/** Reads a model's stream to its end, and gives what the model would have given whole. */
export async function gathered<Whole>(
  { stream: parts, ...about }: { stream: AsyncIterable<Part> },
  stream: Stream,
): Promise<Whole> {
  const content: Part[] = [];
  const blocks = new Map<string, Part & { text: string }>();
  const whole: Record<string, unknown> = { ...about, ...UNFINISHED, warnings: [] };
  for await (const part of parts) {
    const { type, ...fields } = part;
    const [, kind] = /^(text|reasoning)-(start|delta|end)$/.exec(type) ?? [];
    if (type === 'error') throw part.error;
    if (kind) {
      const key = `${kind} ${part.id}`;
      const block = blocks.get(key) ?? { type: kind, text: '' };
      if (!blocks.has(key)) content.push(block);
      blocks.set(key, block);
      block.text += part.delta ?? '';
      // A signature comes with one of a block's last parts.
      if (part.providerMetadata) block.providerMetadata = part.providerMetadata;
      if (type.endsWith('-end')) blocks.delete(key);
      show(part, stream);
    } else if (type === 'finish' || type === 'stream-start') Object.assign(whole, fields);
    else if (type === 'response-metadata') whole.response = { ...(whole.response as object), ...fields };
    else if (!isRepeat(part)) content.push(part);
  }
  return { ...whole, content: content.filter((part) => part.text !== '' || part.providerMetadata) } as Whole;
}
