import { asSchema, UI_MESSAGE_STREAM_HEADERS, uiMessageChunkSchema } from 'ai';
import { LRUCache } from 'lru-cache';
import { Reach } from '../access/reach';
import { Denial } from '../http/denial';
import { PRIVATE, whole, type Incoming, type Outgoing } from '../http/exchange';
import { digest } from '../protocol/digest';
import { parseDefinition } from '../protocol/parse';
import { answer, chatEnded, hasCode, say, stop } from './commands';
import { Conversation } from './conversation';
import { historyOf } from './history';
import { optionsSchema, userSchema, type ChatOptions } from './options';
import { wishOf } from './request';
import { chunksOf, framed } from './stream';
import type { Turn } from './turn';

const NOTHING: Outgoing = { status: 204, headers: PRIVATE };

/** The chat, for any server. `own` is the server's request, which only the user's functions read. */
export function serving<Request>(options: ChatOptions<Request>, name: string) {
  parseDefinition(optionsSchema, options, name);
  const { client, agent, tags, budget, show = {}, sdk, onError = console.error } = options;
  const agentName = typeof agent === 'string' ? agent : agent.name;
  /** Replies that were left out of a history, which the next resume must give even if they have ended since. */
  const owed = new LRUCache<string, string[]>({ max: 10_000, ttl: 60_000 });
  const resets = async () =>
    sdk ? sdk >= 7 : (await asSchema(uiMessageChunkSchema).validate?.({ type: 'reset-step' }))?.success === true;

  async function serve(request: Incoming, own: Request): Promise<Outgoing> {
    const user = await options.authenticate(own);
    if (!user) throw new Denial(401, 'sign-in-required', 'You are not signed in. Sign in, and try again.');
    const { name: by, scopes } = parseDefinition(userSchema, user, 'authenticate()');
    const { scope = scopes?.length === 1 ? scopes[0] : undefined, context } = (await options.tenant?.(user, own)) ?? {};
    if (!new Reach(scopes).has({ scope })) throw new Denial(403, 'out-of-scope', 'You may not chat for this account.');
    const wish = await wishOf(request);
    // The user's name is in the id, so no chat id that a browser gives can reach another's task.
    const task = client.task(
      `chat-${digest([agentName, by, wish.chat, ...(scope === undefined ? [] : [scope])]).slice(0, 32)}`,
    );
    if (wish.to === 'stop') return stop(task, by).then(() => NOTHING);

    const conversation = new Conversation({
      task: task.id,
      user: by,
      isScoped: scopes !== undefined,
      show,
      canReset: await resets(),
    });
    const { turns } = conversation;
    const { signal } = request;
    async function catchUp(): Promise<boolean> {
      try {
        for await (const event of task.events({ after: conversation.cursor, follow: false, signal }))
          conversation.hear(event);
        return true;
      } catch (error) {
        if (hasCode(error, 'unknown-task')) return false;
        throw error;
      }
    }
    const stream = (find: () => Turn | undefined, from?: number): Outgoing => ({
      status: 200,
      headers: { ...UI_MESSAGE_STREAM_HEADERS, ...PRIVATE },
      body: framed(chunksOf(task, conversation, { find, from, signal }), (error) => signal.aborted || onError(error)),
    });
    const exists = await catchUp();
    const open = turns.slice(-1).find((turn) => !conversation.isAtRest(turn));

    switch (wish.to) {
      case 'load':
        if (open) owed.set(task.id, [...(owed.get(task.id) ?? []).slice(-9), open.id]);
        return whole(200, 'application/json', JSON.stringify(await historyOf(turns, open)));
      case 'resume': {
        const due = owed.get(task.id)?.pop();
        const turn = open ?? turns.slice(-1).find(({ id }) => id === due);
        return turn ? stream(() => turn) : NOTHING;
      }
      case 'say': {
        const find = () => turns.findLast(({ said }) => said?.id === wish.id);
        if (find()) return stream(find);
        if (conversation.hasEnded) throw chatEnded();
        if (!exists) {
          const input: unknown = (await options.input?.(user, own)) ?? null;
          await client
            .start(agent as string, { id: task.id, input, by, tags, budget, scope, context })
            .catch((error: unknown) => {
              // Another request has started it, with an input that was worked out a moment earlier.
              if (!hasCode(error, 'task-conflict')) throw error;
            });
        }
        await say(task, by, wish);
        return stream(find);
      }
      case 'answer': {
        const turn = turns.find(({ id }) => id === wish.turn);
        const { answers } = wish;
        const asked = turn?.chunks.findLastIndex(
          (chunk) =>
            chunk.type === 'tool-approval-request' && answers.some(({ request }) => request === chunk.approvalId),
        );
        if (asked === undefined || asked < 0)
          throw new Denial(
            403,
            'unknown-request',
            'This reply asked you no such thing, so nothing was changed. Reload the chat.',
          );
        // This reply has ended with no outcome for the call, so without an error `useChat` would resend the answer for ever.
        if (turn?.isPast && turn.chunks.slice(asked).every(({ type }) => !type.startsWith('tool-output')))
          throw new Denial(409, 'request-changed', 'The chat has moved on since this page showed that. Reload it.');
        await answer(client, conversation, by, answers);
        await catchUp();
        return stream(() => turn, asked + 1);
      }
    }
  }

  return (request: Incoming, own: Request): Promise<Outgoing> =>
    serve(request, own).catch((error: unknown) => {
      // `useChat` shows the body as the error's message. holdpoint's own errors name stores and reviewers.
      if (error instanceof Denial) return whole(error.status, 'text/plain', error.message);
      if (!request.signal.aborted) onError(error);
      return whole(503, 'text/plain', 'The chat cannot be reached just now. It is safe to try again.');
    });
}
