import type { InboxItem } from '../../access/inbox';
import { presentCall } from '../../present/call';
import type { Json } from '../../protocol/json';
import { standing } from '../../protocol/status';
import { h, type Child } from './dom';
import { amount, badge, facts, kindBadge, overrun, plural, taskHref, titleOf, when } from './format';

const PREVIEW = { fields: 8, characters: 60 };

const leavesOf = (name: string, value: Json): [string, Json][] =>
  typeof value === 'object' && value !== null && Object.keys(value).length > 0
    ? Object.entries(value).flatMap(([key, inner]) => leavesOf(Array.isArray(value) ? name : key, inner))
    : [[name, typeof value === 'string' ? value.replace(/[ \t\r\n]+/g, ' ') : value]];

/** The start of the input, so that the line above it is never all that a reviewer has to go by. */
function previewOf(input: Json): Child {
  const fields = leavesOf('', input);
  const cut = (text: string) =>
    text.length > PREVIEW.characters ? `${[...text].slice(0, PREVIEW.characters).join('')}…` : text;
  const shown = fields
    .slice(0, PREVIEW.fields)
    .map(([name, value]) => [h('i', {}, name), ' ', cut(JSON.stringify(value)), '  ']);
  return h('p', 'preview', shown, fields.length > PREVIEW.fields && '…');
}

export function progressOf({ hold, call }: InboxItem): string | undefined {
  const approval = hold.kind === 'approval' ? call?.approval : undefined;
  return approval && approval.policy.count > 1
    ? `${standing(approval, Date.now()).length} of ${approval.policy.count} approved`
    : undefined;
}

export function rowLink(item: InboxItem): HTMLElement {
  const { task, agent, scope, hold, call, others } = item;
  const reason = hold.kind === 'budget' ? overrun(hold) : hold.reason;
  const progress = progressOf(item);
  const what = [
    h('b', {}, call?.summary ?? titleOf(hold)),
    call &&
      (call.input === undefined
        ? h('p', 'preview', 'Its input is too long to show here.')
        : previewOf(presentCall({ ...call, input: call.input }).input)),
    facts(
      [
        hold.kind !== 'approval' && [kindBadge(hold), ' '],
        scope && [badge('plain', scope), ' '],
        others > 0 ? `${task} and ${plural(others, 'other task')}` : task,
      ],
      agent,
      call?.summary && 'tool' in hold && hold.tool,
    ),
    reason && h('p', 'reason', reason),
  ];
  const due = hold.kind === 'approval' && hold.expiresAt && h('span', 'due', 'due ', when(hold.expiresAt));
  const figures = h(
    'div',
    'times',
    call?.micros !== undefined && h('b', {}, amount('micros', call.micros)),
    progress && h('span', 'progress', progress),
    when(hold.since),
    due,
  );
  return h('a', { href: taskHref(task) }, h('div', 'what', what), figures);
}
