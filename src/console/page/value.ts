import { diffWordsWithSpace } from 'diff';
import { presentCall } from '../../present/call';
import type { PendingStep } from '../../protocol/checkpoint';
import type { Difference } from '../../protocol/diff';
import { isObject, type Json } from '../../protocol/json';
import { button, h, labelled, type Child } from './dom';
import { code, count, words } from './format';
import { hasInvisible } from '../../present/invisible';

/** Text with more characters or lines than this is folded. */
const LONG = { characters: 400, lines: 8 };
/** Characters that are shown on each side of a change. */
const CONTEXT = 60;

const isLong = (text: string) => text.length > LONG.characters || text.split('\n').length > LONG.lines;
const isGroup = (value: unknown) => typeof value === 'object' && value !== null && Object.keys(value).length > 0;
/** An item of a list that has only a few short fields, which go side by side. */
const isLine = (value: Json) =>
  isObject(value) && isGroup(value) && JSON.stringify(value).length < 160 && !Object.values(value).some(isGroup);

function foldedText(text: string): HTMLElement {
  const shown = h('span', 'string folded', text);
  const label = `Show all ${count(text.length)} characters`;
  const toggle = button(label, () => (toggle.textContent = shown.classList.toggle('folded') ? label : 'Fold'), 'link');
  return h('div', {}, shown, toggle);
}

/** A value in full. Each field has a row of its own, so that no string can pass for other fields. */
function valueOf(value: Json | undefined): HTMLElement {
  if (typeof value === 'string') return isLong(value) ? foldedText(value) : h('span', 'string', value);
  if (!isGroup(value)) return h('span', 'literal', JSON.stringify(value ?? null));
  const rows = Object.entries(value as Record<string, Json>).map(([key, inner]) => {
    const name = Array.isArray(value) ? `#${Number(key) + 1}` : key || '""';
    if (Array.isArray(value) && isLine(inner)) return h('div', 'line', h('dt', {}, name), h('dd', {}, valueOf(inner)));
    const isWide = isGroup(inner) || (typeof inner === 'string' && isLong(inner));
    return h('div', isWide ? 'wide' : '', h('dt', {}, name), h('dd', {}, valueOf(inner)));
  });
  return h('dl', {}, rows);
}

export const valueBox = (value: Json | undefined) => h('div', 'value', valueOf(value));

/** The words that differ, each in its context. It gives nothing for texts that are too unlike to compare quickly. */
function changedText(before: string, after: string): Child {
  const parts = diffWordsWithSpace(before, after, { maxEditLength: 200 });
  const pieces = parts?.map(({ value, added, removed }, n) => {
    if (added || removed) return h(added ? 'ins' : 'del', {}, value);
    const letters = [...value];
    const [head, tail] = [n > 0 ? CONTEXT : 0, n < parts.length - 1 ? CONTEXT : 0];
    if (letters.length <= head + tail + 20) return value;
    return [
      letters.slice(0, head).join(''),
      h('i', { title: 'Unchanged text' }, ' … '),
      letters.slice(letters.length - tail).join(''),
    ];
  });
  return pieces && h('p', 'passage', pieces);
}

export function differencesOf(differences: Difference[]): HTMLElement {
  const side = (tag: 'del' | 'ins', value?: Json) => value !== undefined && h(tag, 'value', valueOf(value));
  const rows = differences.map(({ path, before, after }) => {
    const isProse =
      typeof before === 'string' && typeof after === 'string' && before.length + after.length > 2 * CONTEXT;
    return h(
      'li',
      {},
      code(path),
      (isProse && changedText(before, after)) || [side('del', before), side('ins', after)],
    );
  });
  return h('ul', { class: 'diff', 'aria-label': 'Changes' }, rows);
}

/** A step's input as its tool gets it, and whatever a reader could overlook in that. */
export function callOf(step: Pick<PendingStep, 'input' | 'effective'>, box: (value: Json) => Child = valueBox): Child {
  const { input, changes } = presentCall(step);
  const warning =
    'This input has characters that are invisible, or that change the direction of text. They are marked.';
  return [
    box(input),
    changes.length > 0 &&
      h(
        'div',
        'note waiting',
        changes.map((change) => h('p', {}, words(change))),
      ),
    hasInvisible(input) && h('p', 'note waiting', warning),
  ];
}

export function thrownBox(label: Child, text: string): HTMLElement {
  return labelled(label, h('pre', { class: 'thrown', tabindex: '0' }, text));
}
