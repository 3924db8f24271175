import { unescape } from 'node:querystring';
import { z } from 'zod';
import { Denial, isJson } from '../http/denial';
import { readBytes, type Incoming } from '../http/exchange';
import { parse } from '../protocol/parse';

/** A request's bytes, and a message's characters. */
const MOST = { bytes: 4 * 1024 * 1024, text: 32_000 };

export interface Answer {
  request: string;
  approved: boolean;
  reason?: string;
}

export type Wish = { chat: string } & (
  | { to: 'load' | 'resume' | 'stop' }
  | { to: 'say'; id: string; text: string }
  /** `turn` is the id of the reply that the page will add to. */
  | { to: 'answer'; turn: string; answers: Answer[] }
);

const ROUTES = new Map<string, 'load' | 'resume' | 'stop'>([
  ['GET messages', 'load'],
  ['GET stream', 'resume'],
  ['POST stop', 'stop'],
]);

const malformed = (problem: string) =>
  new Denial(400, 'invalid-command', `${problem.replace(/\.$/, '')}. Nothing was sent.`);

const idSchema = z.string().regex(/^[!-~]{1,128}$/, 'expected 1 to 128 printable ASCII characters, with no space');
const messageSchema = z.looseObject({ id: idSchema, role: z.string(), parts: z.array(z.unknown()).max(10_000) });
const bodySchema = z.looseObject({
  id: idSchema,
  messages: z.custom<unknown[]>(Array.isArray, 'expected an array').optional(),
  message: z.unknown().optional(),
  trigger: z.literal('submit-message', 'a reply cannot be made again, since it may have had effects').optional(),
  messageId: idSchema.nullish(),
});
const textSchema = z.looseObject({ type: z.literal('text', 'only text can be sent'), text: z.string() });
const answerSchema = z.looseObject({
  approval: z.looseObject({ id: idSchema, approved: z.boolean(), reason: z.string().max(4000).optional() }),
});

async function readBody(request: Incoming): Promise<unknown> {
  if ('parsed' in request.body) return request.body.parsed;
  const bytes = await readBytes(request, request.body.chunks, MOST.bytes, 'Send only the last message.');
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch {
    throw malformed('The request is not JSON in UTF-8');
  }
}

/** Of all the history that the page sends, only the last message is read. */
function wishIn(body: unknown): Wish {
  const { id: chat, messages, message, messageId } = parse(bodySchema, body, 'request', malformed);
  const { id, role, parts } = parse(messageSchema, message ?? messages?.at(-1), 'message', malformed);
  if (role === 'assistant') {
    const answered = parts.filter((part) => (Object(part) as { state?: unknown }).state === 'approval-responded');
    const answers = parse(
      z.array(answerSchema).min(1, 'expected an answer to a request'),
      answered,
      'message.parts',
      malformed,
    );
    return {
      chat,
      to: 'answer',
      turn: id,
      answers: answers.map(({ approval: { id, approved, reason } }) => ({ request: id, approved, reason })),
    };
  }
  if (role !== 'user') throw malformed("The last message must be the user's");
  if (messageId === id) throw malformed('A message that was sent cannot be edited. Write a new one');
  const text = parse(z.array(textSchema), parts, 'message.parts', malformed)
    .map(({ text }) => text)
    .join('\n');
  if (!text.trim()) throw malformed('The message is empty');
  if (text.length > MOST.text)
    throw new Denial(413, 'invalid-command', `A message may have at most ${MOST.text} characters. Send a shorter one.`);
  return { chat, to: 'say', id, text };
}

/** Only the end of the path is read, so the handler works wherever it is mounted. */
export async function wishOf(request: Incoming): Promise<Wish> {
  const { method, url, header } = request;
  const [, segment = '', route] = /\/([^/]+)\/(messages|stream|stop)\/?$/.exec(url.replace(/\?.*/, '')) ?? [];
  if (method === 'POST' && !isJson(header('content-type')))
    throw new Denial(415, 'invalid-command', 'Send the request as application/json.');
  if (method === 'POST' && route === undefined) return wishIn(await readBody(request));
  const to = ROUTES.get(`${method} ${route}`);
  if (!to)
    throw new Denial(
      404,
      'invalid-command',
      'The chat takes POST /, GET /ID/messages, GET /ID/stream and POST /ID/stop.',
    );
  return { to, chat: parse(idSchema, unescape(segment), 'id', malformed) };
}
