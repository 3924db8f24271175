import { z } from 'zod';
import { failedValidation, type Notice, type Notifier } from '../protocol/notice';
import { parseDefinition } from '../protocol/parse';
import { clip, describeNotice } from './describe';
import { post, reviewUrlSchema, urlSchema } from './post';

const EVENTS_URL = 'https://events.pagerduty.com/v2/enqueue';
const SUMMARY = 1024;

const level = z.union([z.enum(['critical', 'error', 'warning', 'info']), z.literal(false)]);
const severitySchema = z.strictObject({
  budget: level.default('critical'),
  'in-doubt': level.default('critical'),
  failure: level.default('error'),
  refused: level.default('error'),
  approval: level.default('warning'),
  fleet: level.default('info'),
});
type Cause = keyof z.output<typeof severitySchema>;

export interface PagerDutyOptions {
  /** The integration key of an Events API v2 integration. */
  routingKey: string;
  /** The base URL of the review page, for each alert to link to. */
  reviewUrl?: string;
  /** For each cause of an alert. `false` sends none. */
  severity?: z.input<typeof severitySchema>;
  /** Where events go, if not to the US service region. */
  url?: string;
}

const optionsSchema = z.strictObject({
  routingKey: z.string().trim().length(32, 'expected the 32 characters of an Events API v2 integration key'),
  reviewUrl: reviewUrlSchema,
  severity: severitySchema.prefault({}),
  url: urlSchema.default(EVENTS_URL),
});

/** Only what a later notice will resolve is worth an alert, so a warning, or a resume sent too soon, has no cause. */
function causeOf(notice: Notice): Cause | undefined {
  switch (notice.type) {
    case 'held':
    case 'reminder':
    case 'escalated':
    case 'lifted':
      return notice.hold.kind === 'operator' ? undefined : notice.hold.kind;
    case 'refused':
      return failedValidation(notice.code) ? 'refused' : undefined;
    case 'recovered':
      return 'refused';
    case 'fleet-paused':
    case 'fleet-resumed':
      return 'fleet';
    case 'budget-warning':
      return undefined;
  }
}

/** Opens an alert for each hold, and resolves it when the hold lifts. */
export function pagerDuty(options: PagerDutyOptions): Notifier {
  const { routingKey, reviewUrl, severity: severities, url } = parseDefinition(optionsSchema, options, 'pagerDuty');

  function trigger(notice: Notice, cause: Cause) {
    const { title, facts, link } = describeNotice(notice, reviewUrl);
    return {
      event_action: 'trigger',
      payload: {
        summary: clip(title, SUMMARY),
        severity: severities[cause],
        source: `holdpoint/${notice.namespace}`,
        timestamp: notice.at,
        class: cause,
        custom_details: facts,
      },
      links: link ? [{ href: link, text: 'Open the review page' }] : [],
    };
  }

  return async function pagerDuty(notice, { signal }) {
    const cause = causeOf(notice);
    if (!cause || !severities[cause]) return;
    const over = notice.type === 'lifted' || notice.type === 'recovered' || notice.type === 'fleet-resumed';
    const event = over ? { event_action: 'resolve' } : trigger(notice, cause);
    const body = JSON.stringify({ routing_key: routingKey, dedup_key: notice.subject, ...event });
    await post({ service: 'PagerDuty', url, body, signal });
  };
}
