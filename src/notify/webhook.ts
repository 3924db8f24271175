import { Webhook } from 'standardwebhooks';
import { z } from 'zod';
import { sizeOf } from '../protocol/json';
import type { Notice, Notifier } from '../protocol/notice';
import { parseDefinition } from '../protocol/parse';
import { clip, describeNotice } from './describe';
import { post, reviewUrlSchema, urlSchema } from './post';

const BODY_BYTES = 20_000;
const GONE = 410;

export interface WebhookOptions {
  url: string;
  /** `whsec_` and 24 to 64 random bytes in base64. Give two while you rotate, and each signs. */
  secret: string | string[];
  /** The base URL of the review page, for each body to link to. */
  reviewUrl?: string;
}

const SECRET = 'expected whsec_ and 24 to 64 bytes in base64, as from `echo whsec_$(openssl rand -base64 32)`';
const secretSchema = z
  .string(SECRET)
  .trim()
  .transform((secret) => secret.replace(/^whsec_/, ''))
  .pipe(z.base64(SECRET).min(32, SECRET).max(88, SECRET));
const optionsSchema = z.strictObject({
  url: urlSchema,
  secret: z.preprocess((secret) => [secret].flat(), z.array(secretSchema).min(1)),
  reviewUrl: reviewUrlSchema,
});

/** The notice without the parts that have no small bound. */
function abridge(notice: Notice): object {
  const json = JSON.stringify(notice, (key, value: unknown) => {
    if (key === 'input' || key === 'approvers') return undefined;
    return (key === 'reason' || key === 'message') && typeof value === 'string' ? clip(value, 500) : value;
  });
  return { ...(JSON.parse(json) as object), abridged: true };
}

/** Posts each notice as a Standard Webhook. */
export function webhook(options: WebhookOptions): Notifier {
  const { url, secret, reviewUrl } = parseDefinition(optionsSchema, options, 'webhook');
  const signers = secret.map((key) => new Webhook(key));
  return function webhook(notice, { signal }) {
    const { title, link } = describeNotice(notice, reviewUrl);
    const type = `holdpoint.${notice.type.replaceAll('-', '_')}`;
    const eventOf = (data: object) => ({ type, timestamp: notice.at, data: { ...data, title, link } });
    const whole = eventOf(notice);
    const body = JSON.stringify(sizeOf(whole) < BODY_BYTES ? whole : eventOf(abridge(notice)));
    const now = new Date();
    const headers = {
      'webhook-id': notice.id,
      'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
      'webhook-signature': signers.map((signer) => signer.sign(notice.id, now, body)).join(' '),
    };
    // Any other status may be a receiver in mid-deploy, or one that has yet to learn a new secret.
    return post({ service: 'The webhook', url, body, headers, signal, isFinal: (status) => status === GONE });
  };
}
