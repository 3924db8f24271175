import { createHmac, timingSafeEqual } from 'node:crypto';
import { z } from 'zod';
import { Denial } from '../http/denial';
import { readBytes, type Incoming } from '../http/exchange';
import { HoldpointError } from '../protocol/errors';
import { ACTIONS } from './message';

/** In seconds: how far a request's time may be from ours. */
const FRESH = 5 * 60;
const MOST_BYTES = 1024 * 1024;

const fromJson = <T extends z.ZodType>(schema: T) =>
  z
    .string()
    .transform((text) => JSON.parse(text) as unknown)
    .pipe(schema);
const who = {
  user: z.object({ id: z.string(), team_id: z.string().optional() }),
  team: z.object({ id: z.string() }).nullish(),
};

const clickSchema = z.object({
  ...who,
  type: z.literal('block_actions'),
  trigger_id: z.string(),
  channel: z.object({ id: z.string() }),
  actions: z.tuple([
    z.object({
      action_id: z.literal([ACTIONS.approve, ACTIONS.reject]),
      value: fromJson(z.tuple([z.string(), z.string()])),
    }),
  ]),
});
const reasonSchema = z.object({
  ...who,
  type: z.literal('view_submission'),
  view: z.object({
    callback_id: z.literal(ACTIONS.reject),
    private_metadata: fromJson(z.tuple([z.string(), z.string(), z.string()])),
    state: z.object({ values: z.object({ reason: z.object({ reason: z.object({ value: z.string().nullish() }) }) }) }),
  }),
});
const interactionSchema = fromJson(z.discriminatedUnion('type', [clickSchema, reasonSchema]));

export type Interaction = z.output<typeof interactionSchema> & { signature: string };

/** Checks that Slack sent the request, and lately. It gives nothing for one that is about something else of the app's. */
export async function interactionOf(request: Incoming, secret: string): Promise<Interaction | undefined> {
  if (request.method !== 'POST') throw new Denial(405, 'invalid-command', 'Slack sends only POST.');
  if ('parsed' in request.body)
    throw new HoldpointError(
      'invalid-definition',
      "Slack's signature covers the raw body, which a parser has read. Mount createSlackHandler before any body parser.",
    );
  const [time, signature] = [
    request.header('x-slack-request-timestamp') ?? '',
    request.header('x-slack-signature') ?? '',
  ];
  const forged = new Denial(
    401,
    'bad-signature',
    "This request does not have Slack's signature of the last five minutes.",
  );
  if (!(Math.abs(Date.now() / 1000 - Number(time)) <= FRESH) || !/^v0=[0-9a-f]{64}$/.test(signature)) throw forged;
  const body = await readBytes(request, request.body.chunks, MOST_BYTES, 'Slack sends less.');
  const expected = createHmac('sha256', secret).update(`v0:${time}:`).update(body).digest();
  if (!timingSafeEqual(expected, Buffer.from(signature.slice(3), 'hex'))) throw forged;
  try {
    return { ...interactionSchema.parse(new URLSearchParams(body.toString()).get('payload')), signature };
  } catch {
    return undefined;
  }
}
