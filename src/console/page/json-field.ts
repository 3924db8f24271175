import { readExactJson } from '../../present/exact-json';
import { h } from './dom';

function hasMinusZero(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.values(value).some(hasMinusZero) : Object.is(value, -0);
}

/** A field that a form can be sent with only while it holds JSON. `changed` gets `undefined` while it does not. */
export function jsonField(text: string, changed: (value: unknown, problem?: string) => void): HTMLTextAreaElement {
  const rows = String(Math.min(Math.max(text.split('\n').length + 1, 3), 18));
  const input = h('textarea', { class: 'json', rows, spellcheck: 'false', autocapitalize: 'off' });
  input.value = text;
  input.addEventListener('input', () => {
    let reading = input.value.trim() ? readExactJson(input.value) : { value: undefined };
    // The one value that parses exactly and would change on its way to the server.
    if ('value' in reading && hasMinusZero(reading.value))
      reading = { problem: 'has -0, which cannot be stored. Write 0' };
    const problem = 'problem' in reading ? `This ${reading.problem}.` : undefined;
    input.setCustomValidity(problem ?? '');
    changed('value' in reading ? reading.value : undefined, problem);
  });
  return input;
}
