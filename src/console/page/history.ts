import { originOf } from '../../present/call';
import type { CompletedStep } from '../../protocol/checkpoint';
import { isObject, type Json } from '../../protocol/json';
import type { TaskView } from '../views';
import { button, disclosure, h, labelled, liveList, type Child } from './dom';
import { badge, clock, code, count, facts, withClocks, words } from './format';
import { callOf, thrownBox, valueBox } from './value';

const SHOWN = 12;
const MORE = 100;
/** Characters of JSON that are shown without being asked for. */
const SMALL = 2000;

/** A card that shows the end of a list, and is hidden while that is empty. */
export function listCard<Item>(
  heading: string,
  render: (item: Item) => Element,
  { style = 'rows', newestFirst = false, wanted = (_count: number) => {} } = {},
) {
  const list = h('ol', style);
  const showItems = liveList(list, render);
  const total = h('span', 'count');
  let [shown, all, known] = [SHOWN, 0, [] as Item[]];
  const more = button('Show earlier', () => (wanted((shown += MORE)), update(known, all)), 'more');
  const parts = newestFirst ? [list, more] : [more, list];
  const element = h('section', { class: 'card', 'aria-label': heading }, h('h2', {}, heading, ' ', total), parts);

  function update(items: Item[], length = items.length) {
    [known, all] = [items, length];
    const last = items.slice(-shown);
    showItems(newestFirst ? last.reverse() : last);
    total.textContent = count(length);
    more.hidden = shown >= length;
    element.hidden = length === 0;
  }
  return { element, update };
}

export function folded(value: Json | undefined): Child {
  const size = JSON.stringify(value ?? null).length;
  return size > SMALL ? disclosure(`Show ${count(size)} characters`, () => valueBox(value)) : valueBox(value);
}

function prose(text: string): Child {
  const paragraph = () => h('p', 'prose', text);
  return text.length > SMALL
    ? disclosure(`${text.slice(0, 120)}… (${count(text.length)} characters)`, paragraph)
    : paragraph();
}

/** The AI SDK's parts are shown for what they are, and anything else as its fields. */
function partOf(part: Json): Child {
  if (typeof part === 'string') return prose(part);
  if (!isObject(part)) return folded(part);
  const { type, text, toolName, input, output } = part;
  if (type === 'text' && typeof text === 'string') return prose(text);
  if (type === 'reasoning' && typeof text === 'string') return disclosure('Reasoning', () => h('p', 'prose', text));
  if (typeof toolName !== 'string') return folded(part);
  if (type === 'tool-call') return disclosure(['Calls ', code(toolName)], () => valueBox(input));
  return type === 'tool-result' ? disclosure(['Result of ', code(toolName)], () => valueBox(output)) : folded(part);
}

export function turnRow(turn: Json): HTMLElement {
  const { role, content } = isObject(turn) ? turn : ({} as Record<string, Json>);
  if (typeof role !== 'string' || content === undefined) return h('li', {}, h('span'), h('div', {}, partOf(turn)));
  return h('li', {}, h('span', 'role', role), h('div', {}, [content].flat().map(partOf)));
}

export function stepRow(step: CompletedStep): HTMLElement {
  const tone = ({ done: 'completed', failed: 'failed', rejected: 'plain' } as const)[step.outcome];
  const outcome = 'reusedFrom' in step ? badge('paused', 'reused') : badge(tone, step.outcome);
  const summary = [code(step.tool), h('span', 'muted', step.summary ?? step.name), outcome];
  const content = () => [
    labelled(step.editedBy ? `Input, as edited by ${step.editedBy}` : 'Input', callOf(step, folded)),
    step.outcome === 'done' && labelled('Result', folded(step.result)),
    step.outcome === 'failed' && labelled('Error', prose(step.error)),
    step.outcome === 'rejected' && labelled(`Rejected by ${step.by}`, step.reason && prose(step.reason)),
    step.key && facts(['Key ', code(step.key)]),
  ];
  return h(
    'li',
    {},
    disclosure(summary, content),
    originOf(step).map((origin) => h('p', 'muted', words(origin))),
  );
}

export function namedRow([name, value]: [string, Json]): HTMLElement {
  return h(
    'li',
    {},
    disclosure(name, () => valueBox(value)),
  );
}

export function entryRow(entry: TaskView['trail'][number]): HTMLElement {
  const { type, at, text, by, authenticated } = entry;
  const thrown = 'thrown' in entry && entry.thrown;
  const proof = authenticated
    ? h('span', { class: 'proof signed', title: 'Their sign-in was checked' }, 'signed in')
    : h('span', { class: 'proof', title: 'They gave this name, and nothing checked it' }, 'declared');
  const tone = type === 'refused' ? 'refused' : by ? 'person' : '';
  return h(
    'li',
    tone,
    h('p', {}, withClocks(text)),
    thrown && disclosure('What was thrown', () => thrownBox(undefined, thrown)),
    facts(clock(at), by && [h('b', {}, by), ' ', proof]),
  );
}
