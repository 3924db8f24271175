import type { KnownBlock } from '@slack/web-api';
import { inert } from '../notify/describe';
import { fit, plainSection } from '../notify/slack';
import { amountInWords } from '../present/amounts';
import { costOf, presentCall } from '../present/call';
import { presentHold } from '../present/hold';
import { visibleJson } from '../present/invisible';
import { plain, type Part } from '../present/phrase';
import type { Hold } from '../protocol/checkpoint';
import type { Json } from '../protocol/json';
import type { TaskRecord } from '../store/records';

/** Slack folds or cuts a longer text, and a reviewer could take the part for the whole. */
const WHOLE = { characters: 2500, lines: 40 };

export const ACTIONS = { approve: 'holdpoint_approve', reject: 'holdpoint_reject', link: 'holdpoint_link' };

/** What stays of a message once its request has closed. */
export interface Shown {
  text: string;
  blocks: KnownBlock[];
}

const fitsWhole = (json: string) => json.length <= WHOLE.characters && json.split('\n').length <= WHOLE.lines;

const label = (text: string) => ({ type: 'plain_text', text }) as const;
/** Slack reads no markup in this. */
const literal = (text: string): KnownBlock => ({
  type: 'rich_text',
  elements: [{ type: 'rich_text_preformatted', elements: [{ type: 'text', text }] }],
});

const readable = (part: Part) =>
  typeof part === 'object' && 'time' in part ? new Date(part.time).toUTCString() : part;

/** The request as it stands: what is `shown` for good, and what is there only while it is `open`. */
export function messageFor(
  record: TaskRecord,
  hold: Hold & { request: string },
  { currency, link }: { currency?: string; link?: string },
): { shown: Shown; open: KnownBlock[] } {
  const { task, agent, scope } = record.head;
  const { title, facts, advice, step } = presentHold(hold, { ...record.head, signedIn: true, currency });
  const { input, changes = [] } = step ? presentCall(step) : {};
  const json = step && visibleJson(input);
  const isWhole = json !== undefined && fitsWhole(json);
  const micros = step && costOf(record, step);
  const heading = [step?.summary, plain(title)].filter((line) => line !== undefined).map(inert);
  const about = [
    micros !== undefined && amountInWords('micros', micros, currency),
    scope,
    `task ${task} (${agent.name})`,
    hold.request,
  ];
  const lines = (...all: (string | undefined)[]) => {
    const text = all.flatMap((line) => (line ? inert(line) : [])).join('\n');
    return text ? [plainSection(text)] : [];
  };
  const blocks = [
    plainSection(heading.join('\n')),
    ...lines(about.filter(Boolean).join(' · '), hold.reason),
    ...(isWhole
      ? [literal(json)]
      : lines(step && 'The call is too long to show whole, so it can be approved only on the review page.')),
    ...lines(...changes.map(plain)),
  ];

  const value = JSON.stringify([task, hold.request]);
  const isApproval = hold.kind === 'approval';
  const elements = [
    ...(isApproval && isWhole
      ? [{ type: 'button', action_id: ACTIONS.approve, text: label('Approve'), style: 'primary', value } as const]
      : []),
    ...(isApproval ? [{ type: 'button', action_id: ACTIONS.reject, text: label('Reject…'), value } as const] : []),
    ...(link && link.length <= 3000
      ? [{ type: 'button', action_id: ACTIONS.link, text: label('Open the review page'), url: link } as const]
      : []),
  ];
  const open: KnownBlock[] = [
    ...lines(...facts.map(([name, phrase]) => `${name}: ${plain(phrase.map(readable))}`), ...advice.map(plain)),
    ...(elements.length > 0 ? [{ type: 'actions', elements } as const] : []),
  ];
  return { shown: { text: fit(heading[0] ?? ''), blocks }, open };
}

export const ending = (words: string): KnownBlock => plainSection(inert(words));

export function replacement(input: Json): KnownBlock[] {
  const json = visibleJson(input);
  const words = 'The call above does not run. It was edited';
  return fitsWhole(json) ? [ending(`${words} to this:`), literal(json)] : [ending(`${words}: see the review page.`)];
}

export function reasonDialog(context: string) {
  return {
    type: 'modal' as const,
    callback_id: ACTIONS.reject,
    private_metadata: context,
    title: label('Reject the call'),
    submit: label('Reject'),
    blocks: [
      {
        type: 'input',
        block_id: 'reason',
        label: label('Reason'),
        hint: label('The call will not run, and the agent is told why.'),
        element: { type: 'plain_text_input', action_id: 'reason', multiline: true, max_length: 3000 },
      },
    ],
  };
}
