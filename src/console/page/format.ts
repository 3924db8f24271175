import { amountInWords, limitName, type Limit } from '../../present/amounts';
import { wordingOf } from '../../present/hold';
import type { Part, Phrase } from '../../present/phrase';
import type { Limits, Spend } from '../../protocol/budget';
import type { Hold, HoldOf, Status } from '../../protocol/checkpoint';
import { h, type Child } from './dom';

const KINDS: Record<Hold['kind'], string> = {
  approval: 'Approval',
  'in-doubt': 'In doubt',
  budget: 'Budget',
  failure: 'Failure',
  operator: 'Paused',
  fleet: 'Fleet hold',
};

/** The deployment's, once the session has been read. */
export const money: { currency?: string } = {};
export const amount = (limit: Limit, value: number) => amountInWords(limit, value, money.currency);

export const count = (n: number) => n.toLocaleString('en');
export const plural = (n: number, noun: string) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export function span(millis: number): string {
  const units = { d: 86_400_000, h: 3_600_000, min: 60_000 };
  for (const [unit, size] of Object.entries(units))
    if (millis >= size * 2) return `${Math.floor(millis / size)} ${unit}`;
  return millis < 1000 ? `${Math.round(millis)} ms` : `${Math.floor(millis / 100) / 10} s`;
}

function relative(at: string): string {
  const ahead = Date.parse(at) - Date.now();
  if (ahead > 0) return `in ${span(Math.ceil(ahead / 1000) * 1000)}`;
  if (ahead > -120_000) return ahead > -60_000 ? 'just now' : '1 min ago';
  return `${span(-ahead)} ago`;
}

/** Browsers put special spaces in a time, which would be marked as invisible characters. */
const local = (at: string, options: Intl.DateTimeFormatOptions) =>
  new Date(at).toLocaleString(undefined, options).replace(/[\p{Z}\p{Cf}]/gu, ' ');
const title = (at: string) => local(at, { dateStyle: 'medium', timeStyle: 'long' });

export function when(at: string): HTMLElement {
  return h('time', { class: 'relative', datetime: at, title: title(at) }, relative(at));
}

export function clock(at: string): HTMLElement {
  const today = new Date(at).toDateString() === new Date().toDateString();
  const text = local(at, { dateStyle: today ? undefined : 'medium', timeStyle: 'medium' });
  return h('time', { datetime: at, title: title(at) }, text);
}

/** A message from the server, with its times in the reader's own zone. */
export function withClocks(message: string): Child {
  return message
    .split(/(\d{4}-\d\d-\d\dT[\d:.]{8,12}Z)/)
    .map((part, n) => (n % 2 && !isNaN(Date.parse(part)) ? clock(part) : part));
}

export function refreshTimes(): void {
  for (const time of document.querySelectorAll<HTMLTimeElement>('time.relative')) {
    const text = relative(time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
}

export const badge = (tone: Hold['kind'] | Status | 'plain', label: string) => h('span', `badge ${tone}`, label);
export const kindBadge = (hold: Hold) => badge(hold.kind, 'applied' in hold ? 'Applied' : KINDS[hold.kind]);
export const taskHref = (id: string) => `#/tasks/${encodeURIComponent(id)}`;
export const taskLink = (id: string) => h('a', { href: taskHref(id) }, id);
export const code = (text: string) => h('code', {}, text);

export function facts(...parts: Child[]): HTMLElement {
  return h(
    'p',
    'facts',
    parts.map((part) => part && h('span', {}, part, ' ')),
  );
}

function partOf(part: Part): Child {
  if (typeof part === 'string') return part;
  return 'time' in part ? clock(part.time) : 'task' in part ? taskLink(part.task) : code(part.quoted);
}
export const words = (phrase: Phrase): Child => phrase.map(partOf);
export const titleOf = (hold: Hold) => words(wordingOf(hold).title);

export function overrun({ limit, max, used, need }: HoldOf<'budget'>): string {
  if (limit === 'repeats') return `The same call was asked for ${used} times running, which looks like a loop.`;
  const more = need > 0 ? `, and the next call needs ${amount(limit, need)}` : '';
  return `${sentence(limitName(limit))}: ${amount(limit, used)} of ${amount(limit, max)} is used${more}.`;
}

function meter(limit: Limit, used: number, max?: number): HTMLElement {
  const name = sentence(limitName(limit));
  return h(
    'div',
    max !== undefined && used >= max * 0.8 ? 'meter high' : 'meter',
    h('span', 'muted', name),
    h(
      'span',
      {},
      h('b', {}, amount(limit, used)),
      max !== undefined && h('span', 'muted', ` of ${amount(limit, max)}`),
    ),
    max !== undefined && h('progress', { value: String(max ? used : 1), max: String(max || 1), 'aria-label': name }),
  );
}

/** A meter for what has a limit, and for those in `always` even if they have none. */
export function meters(spend: Spend, limits: Limits, always: (keyof Spend)[]): Child {
  return (['micros', 'tokens', 'steps', 'time'] as const)
    .filter((one) => limits[one] !== undefined || always.includes(one))
    .map((one) => meter(one, spend[one], limits[one]));
}

export function emptyState(heading: string, ...text: Child[]): HTMLElement {
  return h(
    'div',
    'state',
    h('h2', {}, heading),
    text.map((line) => line && h('p', {}, line)),
  );
}
