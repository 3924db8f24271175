import { z } from 'zod';
import { aFunction } from '../agent/options';
import { linkOf } from '../client/link';
import { describeNotice } from '../notify/describe';
import { reviewUrlSchema } from '../notify/post';
import type { Json } from '../protocol/json';
import { PROGRESS, showsProgress, type Notice, type Notifier } from '../protocol/notice';
import { parseDefinition } from '../protocol/parse';
import { hasEnded, requestOf } from '../protocol/status';
import { ignoreDamage } from '../store/encoding';
import { findTask } from '../store/tasks';
import { connectionSchema, failureOf, GAP, inTurn, slackClient, slackCode, type SlackConnection } from './api';
import { ending, messageFor, replacement, type Shown } from './message';

type RequestNotice = Extract<Notice, { type: 'held' | 'reminder' | 'escalated' }>;

export interface SlackRequestsOptions extends SlackConnection {
  /** A channel's id, or a function that gives one. Everyone in it sees the call. If it gives nothing, nothing is posted. */
  channel: string | ((notice: RequestNotice) => string | undefined | Promise<string | undefined>);
  /** The base URL of the review page, for what cannot be decided in Slack. */
  reviewUrl: string;
}

/** Where a request's message is. */
interface Posted extends Shown {
  channel: string;
  ts: string;
}

const optionsSchema = connectionSchema.extend({
  channel: z.union([z.string().min(1), aFunction]),
  reviewUrl: reviewUrlSchema.unwrap(),
});
const QUIET = { unfurl_links: false, unfurl_media: false, mrkdwn: false };

/**
 * Posts each request to Slack, and keeps its message true. Whatever the notice, the message is made from the request as the
 * store has it now, so a notice that is late or repeated does no harm.
 */
export function slackRequests(options: SlackRequestsOptions): Notifier {
  const { reviewUrl } = parseDefinition(optionsSchema, options, 'slackRequests');
  const slack = slackClient(options);

  async function sync(notice: Extract<Notice, { hold: unknown }>, request: string): Promise<void> {
    const store = await linkOf(options.client).store();
    const id = `slack:${notice.subject}`;
    const remember = (posted?: Posted) =>
      store.write({ gate: 'shared', name: id }, (db) =>
        posted ? db.memos.put({ id, value: posted as unknown as Json }) : db.memos.delete({ id }),
      );
    const [record, memo, closing] = await store.read((db) =>
      Promise.all([
        findTask(db, notice.task),
        db.memos.get(id).catch(ignoreDamage),
        db.verdicts.get(notice.task, request).catch(ignoreDamage),
      ]),
    );
    const posted = memo?.value as unknown as Posted | undefined;
    const update = ({ channel, ts }: Posted, { text, blocks }: Shown) =>
      inTurn(options, 'update', GAP.update, () =>
        slack.chat.update({ channel, ts, text, blocks, parse: 'none' }),
      ).catch((error: unknown) => {
        if (slackCode(error) !== 'message_not_found') throw error;
      });

    const hold =
      record &&
      !hasEnded(record.head.status) &&
      record.head.holds.find((one) => !one.task && requestOf(one) === request);
    if (!hold) {
      if (!posted) return;
      const words = closing?.verdict.message ?? 'This request is no longer open: its task has ended.';
      // A trail can be long, so it is read only if the verdict speaks of an edit.
      const trail = words.includes('edited') ? await options.client.records.trail(notice.task) : [];
      const edits = trail.flatMap((entry) =>
        entry.type === 'edited' && entry.request === request ? replacement(entry.effective ?? entry.to) : [],
      );
      await update(posted, { ...posted, blocks: [...posted.blocks, ...edits, ending(words)] });
      // The agent may yet withdraw a call that has been approved.
      const mayChange =
        record?.listening &&
        record.head.pending.some(({ approval, claimed }) => approval?.request === request && !claimed);
      return mayChange ? undefined : remember();
    }
    const { shown, open } = messageFor(
      record,
      { ...hold, request },
      { currency: notice.currency, link: describeNotice(notice, reviewUrl).link },
    );
    const message = { text: shown.text, blocks: [...shown.blocks, ...open] };
    if (posted) {
      await update(posted, message);
      // Slack alerts nobody to an updated message, so these also get a reply in its thread.
      if ((notice.type === 'reminder' || notice.type === 'escalated') && !showsProgress(notice)) {
        const text = notice.type === 'reminder' ? 'This is still waiting.' : 'This has been escalated.';
        await inTurn(options, posted.channel, GAP.post, () =>
          slack.chat.postMessage({
            channel: posted.channel,
            thread_ts: posted.ts,
            reply_broadcast: true,
            text,
            ...QUIET,
          }),
        );
      }
      return;
    }
    const channel =
      typeof options.channel === 'string' ? options.channel : await options.channel(notice as RequestNotice);
    if (!channel) return;
    const sent = await inTurn(options, channel, GAP.post, () =>
      slack.chat.postMessage({ channel, ...message, ...QUIET }),
    );
    await remember({ ...shown, channel: sent.channel ?? channel, ts: sent.ts ?? '' });
  }

  async function slackRequests(notice: Notice): Promise<void> {
    const request = 'hold' in notice && requestOf(notice.hold);
    if (request) await sync(notice, request).catch((error: unknown) => Promise.reject(failureOf(error)));
  }
  return Object.assign(slackRequests, PROGRESS);
}
