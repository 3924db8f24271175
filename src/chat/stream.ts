import type { UIMessageChunk } from 'ai';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TaskHandle } from '../client';
import type { Conversation } from './conversation';
import type { Turn } from './turn';

/** Proxies cut a connection that is silent for long, and a reviewer may take hours. */
const KEEP_ALIVE = 15_000;

/** Sends the chunks of the turn that `find` gives, once it gives one, from chunk `from` until the turn is at rest. */
export async function* chunksOf(
  task: TaskHandle,
  conversation: Conversation,
  { find, from = 0, signal }: { find: () => Turn | undefined; from?: number; signal: AbortSignal },
): AsyncGenerator<UIMessageChunk, void, void> {
  const events = task.events({ after: conversation.cursor, signal })[Symbol.asyncIterator]();
  let turn: Turn | undefined;
  for (let sent = from; ;) {
    if (!turn && (turn = find())) yield { type: 'start', messageId: turn.id };
    for (const chunk of turn?.chunks.slice(sent) ?? []) yield (sent++, chunk);
    if (turn && conversation.isAtRest(turn)) return yield { type: 'finish' };
    const next = await events.next();
    if (next.done) return yield { type: 'error', errorText: 'The chat has ended. Start a new one.' };
    conversation.hear(next.value);
  }
}

/** As server-sent events. */
export async function* framed(
  chunks: AsyncGenerator<UIMessageChunk, void, void>,
  onError: (error: unknown) => void,
): AsyncGenerator<string, void, void> {
  const frame = (chunk: UIMessageChunk) => `data: ${JSON.stringify(chunk)}\n\n`;
  const read = () => chunks.next().catch((error: unknown) => (onError(error), 'failed' as const));
  yield ':\n\n';
  for (let reading = read(); ;) {
    const quiet = new AbortController();
    const next = await Promise.race([reading, sleep(KEEP_ALIVE, 'quiet' as const, { signal: quiet.signal })]);
    quiet.abort('');
    if (next === 'failed')
      return yield frame({ type: 'error', errorText: 'The reply cannot be read just now. Reload the chat.' });
    if (next !== 'quiet' && next.done) return yield 'data: [DONE]\n\n';
    yield next === 'quiet' ? ':\n\n' : frame(next.value);
    if (next !== 'quiet') reading = read();
  }
}
