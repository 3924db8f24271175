import type { Difference } from '../../protocol/diff';
import type { Json } from '../../protocol/json';
import { h } from './dom';
import { code } from './format';

/** A value in full. Each field has a row of its own, so that no string can pass for other fields. */
function valueOf(value: Json | undefined): HTMLElement {
  if (typeof value === 'string') return h('span', 'string', value);
  const entries = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  if (entries.length === 0) return h('span', 'literal', JSON.stringify(value ?? null));
  const rows = entries.map(([key, inner]) =>
    h('div', {}, h('dt', {}, Array.isArray(value) ? `[${key}]` : key || '""'), h('dd', {}, valueOf(inner))),
  );
  return h('dl', {}, rows);
}

export const valueBox = (value: Json | undefined) => h('div', 'value', valueOf(value));

export function differencesOf(differences: Difference[]): HTMLElement {
  const side = (tag: 'del' | 'ins', value?: Json) => value !== undefined && h(tag, 'value', valueOf(value));
  const rows = differences.map(({ path, before, after }) =>
    h('li', {}, code(path), side('del', before), side('ins', after)),
  );
  return h('ul', { class: 'diff', 'aria-label': 'Changes' }, rows);
}
