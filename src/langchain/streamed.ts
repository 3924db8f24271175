import { AIMessage, defaultToolCallParser, type AIMessageChunk } from '@langchain/core/messages';
import type { Stream } from '../agent/stream';

/** Reads a model's chunks to their end, and gives the message that it would have given whole. */
export async function gathered(chunks: AsyncIterable<AIMessageChunk>, stream: Stream): Promise<AIMessage> {
  let whole: AIMessageChunk | undefined;
  for await (const chunk of chunks) {
    for (const block of chunk.contentBlocks) {
      if (block.type === 'text') stream.text(block.text);
      if (block.type === 'reasoning') stream.reasoning(block.reasoning);
    }
    whole = whole ? whole.concat(chunk) : chunk;
  }
  if (!whole) throw new Error('The stream ended before the reply began.');
  const {
    id,
    name,
    content,
    additional_kwargs,
    response_metadata,
    usage_metadata,
    tool_call_chunks: written = [],
  } = whole;
  // Chunks mend arguments that are cut short, so that a page can show them. A call must be read as it was written.
  const calls = written.map(({ id, name = '', args }) => ({ id, function: { name, arguments: args || '{}' } }));
  const [tool_calls, invalid_tool_calls] =
    calls.length > 0 ? defaultToolCallParser(calls) : [whole.tool_calls, whole.invalid_tool_calls];
  return new AIMessage({
    ...{ id, name, content, response_metadata, usage_metadata, invalid_tool_calls },
    tool_calls: tool_calls?.map((call) => ({ ...call, type: 'tool_call' })),
    additional_kwargs: additional_kwargs.tool_calls
      ? { ...additional_kwargs, tool_calls: calls.map((call) => ({ ...call, id: call.id ?? '', type: 'function' })) }
      : additional_kwargs,
  });
}
