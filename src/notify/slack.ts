import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { Notifier } from '../protocol/notice';
import { parseDefinition } from '../protocol/parse';
import { clip, describeNotice } from './describe';
import { post, reviewUrlSchema, urlSchema } from './post';

const SECTION = 3000;
/** In milliseconds. A webhook takes a message a second, and may drop a burst. */
const GAP = 1000;
const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };

export interface SlackOptions {
  /** An incoming webhook's URL. */
  url: string;
  /** The base URL of the review page, for each message to link to. */
  reviewUrl?: string;
}

const optionsSchema = z.strictObject({ url: urlSchema, reviewUrl: reviewUrlSchema });

const escape = (text: string) => text.replace(/[&<>]/g, (character) => ENTITIES[character] ?? '');
export const fit = (text: string) => clip(escape(text), SECTION).replace(/&\w*…$/, '…');
export const plainSection = (text: string) =>
  ({ type: 'section', text: { type: 'plain_text', text: fit(text), emoji: false } }) as const;

/** Posts each notice to a Slack channel. */
export function slack(options: SlackOptions): Notifier {
  const { url, reviewUrl } = parseDefinition(optionsSchema, options, 'slack');
  let next = 0;
  return async function slack(notice, { signal }) {
    const { title, facts, link } = describeNotice(notice, reviewUrl);
    const lines = [title, ...Object.entries(facts).map(([label, text]) => `${label}: ${text}`)];
    // The one piece of markup in a message is this link, so it is the only thing that can be clicked.
    const review = link && `<${escape(link)}|Open the review page>`;
    const blocks = [
      ...lines.map(plainSection),
      ...(review && review.length <= SECTION
        ? [{ type: 'section', text: { type: 'mrkdwn', text: review, verbatim: true } }]
        : []),
    ];
    const message = { text: fit(title), mrkdwn: false, unfurl_links: false, unfurl_media: false, blocks };
    const wait = Math.max(next - Date.now(), 0);
    next = Date.now() + wait + GAP;
    await sleep(wait, undefined, { signal });
    return post({ service: 'Slack', url, body: JSON.stringify(message), signal });
  };
}
