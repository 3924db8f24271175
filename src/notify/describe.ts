import { amountInWords } from '../present/amounts';
import { wordingOf } from '../present/hold';
import { plain } from '../present/phrase';
import { describeUse } from '../protocol/budget';
import { isOmitted } from '../protocol/calls';
import type { Hold } from '../protocol/checkpoint';
import type { Notice } from '../protocol/notice';
import { requestOf, stepOf } from '../protocol/status';
import { line } from '../present/text';

/** A notice in words. Each string is one line of plain text in which no link or mention works. Escape it for your markup. */
export interface NoticeText {
  /** Has ids and names from code, and nothing that a model wrote. */
  title: string;
  facts: Record<string, string>;
  /** Where the review page shows it. */
  link?: string;
}

interface Words {
  title: string;
  facts?: Record<string, string | undefined>;
}

/** Services find links and mentions even in plain text, and pass it on to others that do. */
export function inert(text: string): string {
  return line(text)
    .replace(/:\/\//g, '[:]//')
    .replace(/\b(www)\./gi, '$1[.]')
    .replace(/@(?=(channel|here|everyone)\b)/gi, '[@]')
    .replace(/<(?=[!@#])|\](?=\()/g, '$& ');
}

/** Cuts to `length` UTF-16 units, and never through a character. */
export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

const needOf = (hold: Hold) => plain(wordingOf(hold).need);

function factsOf({
  hold,
  input,
  approvers,
  summary,
  micros,
  currency,
  tenant,
}: Extract<Notice, { type: 'held' | 'reminder' | 'escalated' }>) {
  return {
    Call: summary,
    Amount: micros === undefined ? undefined : amountInWords('micros', micros, currency),
    Scope: tenant?.scope,
    Reason: hold.reason,
    Step: stepOf(hold),
    Input: isOmitted(input) ? 'Too large to show here.' : (JSON.stringify(input) as string | undefined),
    Request: requestOf(hold),
    Approvers: approvers?.join(', '),
    Expires: 'expiresAt' in hold ? hold.expiresAt : undefined,
    'Queued for room from': 'until' in hold ? hold.until : undefined,
  };
}

function wordsOf(notice: Notice): Words {
  if (!('task' in notice)) {
    const { type, name, by, reason, tasks } = notice;
    const title = `Fleet ${name} is ${type === 'fleet-paused' ? 'paused' : 'resumed'}`;
    return { title, facts: { Tasks: String(tasks), By: by, Reason: reason } };
  }
  const task = `Task ${notice.task} (${notice.agent})`;
  switch (notice.type) {
    case 'held':
      return { title: `${task} ${needOf(notice.hold)}`, facts: factsOf(notice) };
    case 'reminder':
      return { title: `Reminder: ${task} ${needOf(notice.hold)}`, facts: factsOf(notice) };
    case 'escalated':
      return { title: `Escalated: ${task} ${needOf(notice.hold)}`, facts: factsOf(notice) };
    case 'lifted': {
      const facts = { Request: requestOf(notice.hold) };
      if (notice.withdrawn)
        return {
          title: `${task} withdrew its call, which will not run`,
          facts: { ...facts, Reason: notice.withdrawn },
        };
      return { title: `${task} no longer has its ${notice.hold.kind} hold`, facts };
    }
    case 'refused':
      return { title: `${task} was not resumed (${notice.code})`, facts: { Reason: notice.message } };
    case 'recovered':
      return { title: `${task} is past the checkpoint that was refused` };
    case 'budget-warning':
      return { title: describeUse(notice) };
  }
}

/** `reviewUrl` is the base URL of the review page. */
export function describeNotice(notice: Notice, reviewUrl?: string): NoticeText {
  const { title, facts = {} } = wordsOf(notice);
  const shared = notice.type === 'budget-warning' && notice.scope === 'fleet';
  const page = 'task' in notice && !shared ? `tasks/${encodeURIComponent(notice.task)}` : 'fleets';
  return {
    title: inert(title),
    facts: Object.fromEntries(Object.entries(facts).flatMap(([label, text]) => (text ? [[label, inert(text)]] : []))),
    link: reviewUrl && `${reviewUrl.replace(/\/+$/, '')}/#/${page}`,
  };
}
