import type { UIMessageChunk } from 'ai';
import type { Hold } from '../protocol/checkpoint';

/** The data parts of a chat's messages, for `UIMessage<unknown, ChatData>`. */
export type ChatData = {
  /** Someone else is to decide a call. `moved`: it is still open, and is shown again in a later reply. */
  review: { state: 'waiting' | 'moved' | 'closed'; toolCallId?: string; by?: string };
  hold: { kind: Hold['kind']; reason?: string; lifted: boolean };
  /** The chat takes no more messages. */
  ended: { status: 'completed' | 'failed' | 'cancelled' };
};

const WITHDRAWN = { holdpoint: { withdrawn: true } };

interface Draft {
  /** How many chunks the turn had when the reply began. */
  from: number;
  /** Its parts, which stay open until it ends so that they can be marked as withdrawn. */
  parts: { type: 'text' | 'reasoning'; id: string }[];
}

/** One of the assistant's messages, as the chunks that build it. `said` is the user's message that it answers. */
export class Turn {
  readonly chunks: UIMessageChunk[] = [];
  readonly drafts = new Map<string, Draft>();
  /** The agent has finished it, or the user has written again. */
  isPast = false;

  constructor(
    readonly id: string,
    readonly said?: { id: string; text: string },
  ) {}

  add(chunk: UIMessageChunk): void {
    this.chunks.push(chunk);
  }

  data<Name extends keyof ChatData>(name: Name, id: string, data: ChatData[Name]): void {
    this.add({ type: `data-${name}`, id, data });
  }

  begin(reply: string): void {
    this.add({ type: 'start-step' });
    this.drafts.set(reply, { from: this.chunks.length, parts: [] });
  }

  write(reply: string, type: 'text' | 'reasoning', delta: string): void {
    const parts = this.drafts.get(reply)?.parts ?? [];
    if (parts.at(-1)?.type !== type) {
      parts.push({ type, id: `${reply}.${parts.length}` });
      this.add({ type: `${type}-start`, id: `${reply}.${parts.length - 1}` });
    }
    this.add({ type: `${type}-delta`, id: `${reply}.${parts.length - 1}`, delta });
  }

  /** AI SDK 7 can remove all of a step's parts, which will do if the step has no others. AI SDK 6 can remove none. */
  end(reply: string, isWithdrawn: boolean, canReset: boolean): void {
    const { from = 0, parts = [] } = this.drafts.get(reply) ?? {};
    this.drafts.delete(reply);
    const isAlone = () =>
      this.drafts.size === 0 && this.chunks.slice(from).every((chunk) => 'id' in chunk && chunk.id?.startsWith(reply));
    if (isWithdrawn && canReset && parts.length > 0 && isAlone()) return this.add({ type: 'reset-step' } as never);
    for (const { type, id } of parts)
      this.add({ type: `${type}-end`, id, ...(isWithdrawn && { providerMetadata: WITHDRAWN }) });
  }
}
