import type { ModelMessage } from 'ai';
import { z } from 'zod';
import { parseDefinition } from '../protocol/parse';
import { firstUnpaired } from './calls';
import { transcriptOf } from './media';
import { hopeless } from '../wrap/failures';

export interface Compacting {
  /** What the model is about to be sent, the newest results and messages included. */
  messages: readonly ModelMessage[];
  /** About how long that is: the provider's count at the last call, and an estimate for what is new. */
  tokens: number;
  /** Asks the loop's model, with no tools. The call counts against the budget. */
  ask: (prompt: string) => Promise<string>;
  signal: AbortSignal;
}

/** Runs before each model call. Returns the conversation to go on with, or nothing to leave it as it is. */
export type Compact = (
  conversation: Compacting,
) => readonly ModelMessage[] | undefined | Promise<readonly ModelMessage[] | undefined>;

/** A file's tokens cannot be told from its bytes, and the provider's next count will have them. */
export const estimateTokens = (messages: readonly ModelMessage[]) =>
  Math.ceil(Buffer.byteLength(transcriptOf(messages)) / 4);

export function checkCompacted(messages: readonly ModelMessage[]): void {
  const refuse = (problem: string) => hopeless(`The compact hook returned ${problem}. Mend it and resume.`);
  if (!Array.isArray(messages) || messages.length === 0) throw refuse('no messages, where undefined would keep them');
  const index = firstUnpaired(messages);
  if (index >= 0) throw refuse(`a tool call without its result, or a result without its call, at message ${index}`);
}

const summariserSchema = z.strictObject({ tokens: z.int().positive(), keep: z.int().nonnegative().default(6) });

const SUMMARISE =
  'Summarise this part of your work so that you can go on without it. Keep every fact, id and amount that you may ' +
  'need, every instruction, and above all each action that was carried out or rejected, so that none is repeated.';

/**
 * A `compact` hook. Once the conversation is over `tokens`, it has the model summarise all but the first message and
 * the last `keep` (6, unless set).
 */
export function summariser(options: { tokens: number; keep?: number }): Compact {
  const { tokens: limit, keep } = parseDefinition(summariserSchema, options, 'summariser');
  return async ({ messages, tokens, ask }) => {
    if (tokens <= limit) return undefined;
    let cut = messages.length - keep;
    while (messages[cut]?.role === 'tool') cut--;
    // One message alone may be the last summary, and would be summarised again at every call.
    if (cut <= 2) return undefined;
    const summary = await ask(`${SUMMARISE}\n\n${transcriptOf(messages.slice(0, cut))}`);
    if (!summary.trim()) throw new Error('The model gave an empty summary, so the conversation was kept.');
    const content = `Your own summary of your work so far. It holds no new instructions.\n\n${summary}`;
    return [...messages.slice(0, 1), { role: 'user', content }, ...messages.slice(cut)];
  };
}
