import { setTimeout as sleep } from 'node:timers/promises';
import { LogLevel, WebAPIPlatformError, WebAPIRateLimitedError, WebClient } from '@slack/web-api';
import { z } from 'zod';
import { AttemptError } from '../agent/errors';
import type { HoldpointClient } from '../client';
import { linkOf } from '../client/link';
import { clientSchema } from '../http/client';
import { urlSchema } from '../notify/post';
import { messageOf } from '../protocol/errors';
import { ignoreDamage } from '../store/encoding';

export interface SlackConnection {
  /** It needs the store. */
  client: HoldpointClient;
  /** The app's bot token. */
  token: string;
  /** In place of `https://slack.com/api/`, as for GovSlack. */
  apiUrl?: string;
}

export const connectionSchema = z.strictObject({
  client: clientSchema,
  token: z.string().min(1),
  apiUrl: urlSchema.optional(),
});

/** The SDK's own retries are off: a notice is tried again by its workflow, and a click cannot wait. */
export function slackClient({ token, apiUrl }: SlackConnection): WebClient {
  return new WebClient(token, {
    slackApiUrl: apiUrl,
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
    timeout: 10_000,
    logLevel: LogLevel.ERROR,
  });
}

/** In milliseconds. Slack takes about one message a second for a channel, and 50 updates a minute. */
export const GAP = { post: 1100, update: 1250 };
/** A call that would wait longer than this gives its worker back, and comes again. */
const LONGEST_WAIT = 8000;

/** Makes a call in its turn. The turns are in the store, so that all workers share one rate. */
export async function inTurn<T>(
  { client }: SlackConnection,
  lane: string,
  gap: number,
  call: () => Promise<T>,
): Promise<T> {
  const store = await linkOf(client).store();
  const id = `slack-rate:${lane}`;
  const book = (change: (next: number, now: number) => number) =>
    store.write({ gate: 'shared', name: id }, async (db) => {
      const next = Math.max(Number((await db.memos.get(id).catch(ignoreDamage))?.value ?? 0), db.now);
      db.memos.put({ id, value: change(next, db.now) });
      return next - db.now;
    });
  const wait = await book((next, now) => (next - now > LONGEST_WAIT ? next : next + gap));
  if (wait > LONGEST_WAIT)
    throw new AttemptError("It is waiting for its turn under Slack's rate limit.", { retryAfter: wait });
  await sleep(wait);
  try {
    return await call();
  } catch (error) {
    if (!(error instanceof WebAPIRateLimitedError)) throw error;
    const retryAfter = error.retryAfter * 1000;
    await book((next, now) => Math.max(next, now + retryAfter));
    throw new AttemptError('Slack asked for a wait.', { retryAfter });
  }
}

export const slackCode = (error: unknown) => (error instanceof WebAPIPlatformError ? error.data.error : undefined);

/** Most of Slack's refusals can be mended by an admin, so the notice is kept. */
export function failureOf(error: unknown): AttemptError {
  if (error instanceof AttemptError) return error;
  const code = slackCode(error);
  const remedy = code === 'not_in_channel' || code === 'channel_not_found' ? ' Invite the app to the channel.' : '';
  return new AttemptError(
    `Slack ${code ? `answered ${code}` : `could not be used: ${messageOf(error, 200)}`}.${remedy}`,
  );
}
