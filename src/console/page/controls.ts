import { readExactJson } from '../../present/exact-json';
import { visibleJson } from '../../present/invisible';
import type { Json } from '../../protocol/json';
import { h } from './dom';
import { jsonField } from './json-field';
import type { Schema } from './schema';

// One field of the edit form. It reports nothing until it is touched, so the rest of the input stays exactly as it was.

/** Gets the value, `undefined` for a field that was emptied, or why what was typed cannot be read. */
export type Report = (value: Json | undefined, problem?: string) => void;

function numberControl(shape: Schema, value: Json | undefined, report: Report): HTMLElement {
  // A browser's number field drops what it does not expect, and so reads 150,50 as 15050.
  const input = h('input', { inputmode: shape.type === 'integer' ? 'numeric' : 'decimal', autocomplete: 'off' });
  const first = (input.value = typeof value === 'number' ? String(value) : '');
  input.addEventListener('input', () => {
    const text = input.value.trim();
    if (text === first || !text) return report(text ? value : undefined);
    // In a field of cents, 50.00 is not meant as 50.
    if (shape.type === 'integer' && /[.,]/.test(text))
      return report(undefined, 'Write a whole number, with no point or comma.');
    if (/^-?[1-9]\d*[.,]\d{3}$/.test(text))
      return report(
        undefined,
        `${text} means different amounts in different countries. Write ${text.replace(/[.,]/, '')} or ${text.replace(',', '.')}0.`,
      );
    if (!/^-?(0|[1-9]\d*)([.,]\d+)?$/.test(text))
      return report(undefined, 'Write a number, with no sign of a currency or of thousands.');
    const reading = readExactJson(text.replace(',', '.'));
    if ('problem' in reading) return report(undefined, 'This number has more digits than can be kept.');
    report((reading.value as number) + 0);
  });
  return input;
}

/** A text area would change these. */
const hasMixedLineEnds = (value: Json | undefined) =>
  typeof value === 'string' && value.includes('\r') && /\r(?!\n)|(?<!\r)\n/.test(value);

function textControl(value: Json | undefined, report: Report): HTMLElement {
  const text = typeof value === 'string' ? value : '';
  const rows = Math.min(text.split('\n').length + Math.floor(text.length / 60), 12);
  const input =
    /[\r\n]/.test(text) || rows > 1 ? h('textarea', { rows: String(rows + 1) }) : h('input', { autocomplete: 'off' });
  input.value = text;
  const first = input.value;
  // A text area has only one kind of line end.
  const restored = (typed: string) => (text.includes('\r\n') ? typed.replaceAll('\n', '\r\n') : typed);
  input.addEventListener('input', () => report(input.value === first ? value : restored(input.value)));
  return input;
}

function choiceControl(allowed: Json[], value: Json | undefined, report: Report): HTMLElement {
  const choices = allowed.includes(value as Json) ? allowed : [value, ...allowed];
  const label = (choice?: Json) =>
    typeof choice === 'boolean'
      ? choice
        ? 'Yes'
        : 'No'
      : typeof choice === 'string'
        ? choice
        : (JSON.stringify(choice) ?? '');
  const select = h(
    'select',
    {},
    choices.map((choice) => h('option', {}, label(choice))),
  );
  select.selectedIndex = choices.indexOf(value);
  select.addEventListener('input', () => report(choices[select.selectedIndex]));
  return select;
}

export function controlFor(shape: Schema, value: Json | undefined, report: Report): HTMLElement {
  const choices = (shape.enum ?? ('const' in shape ? [shape.const] : shape.type === 'boolean' && [true, false])) as
    Json[] | false;
  if (choices) return choiceControl(choices, value, report);
  if (shape.type === 'number' || shape.type === 'integer') return numberControl(shape, value, report);
  if (shape.type === 'string' && !hasMixedLineEnds(value)) return textControl(value, report);
  return jsonField(value === undefined ? '' : visibleJson(value), report as (value: unknown) => void);
}
