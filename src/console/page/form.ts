import { isObject, pathOf, type Json } from '../../protocol/json';
import { controlFor } from './controls';
import { button, field, fill, h, type Child } from './dom';
import { FormSchema, type Path, type Schema } from './schema';

export interface InputForm {
  element: HTMLElement;
  /** Shows a refusal at the fields that it names. */
  refuse(message: string): void;
}

/** The latest value of a part of the form, or `undefined` if it is left out. */
interface Part {
  element: HTMLElement;
  read(): Json | undefined;
}

/** Where a part shows its problem. Its path changes when an item before it is removed. */
interface Slot {
  path: () => Path;
  note: HTMLElement;
  control?: HTMLElement;
  unreadable?: string;
}

let notes = 0;

/** A form for a call's input. `changed` gets the whole input, or nothing while a field has a problem. */
export function inputForm(
  given: Json,
  input: Json,
  changed: (input: Json | undefined, problem?: string) => void,
): InputForm {
  const schema = new FormSchema(given);
  const slots: Slot[] = [];
  /** The tool accepted this input, so these problems come only from its JSON Schema, and are not shown. */
  const known = schema.problems(input);

  function slotAt(path: () => Path, control?: HTMLElement): Slot {
    const slot = { path, control, note: h('p', { class: 'invalid', id: `problem-${++notes}`, 'aria-live': 'polite' }) };
    control?.setAttribute('aria-describedby', slot.note.id);
    slots.push(slot);
    return slot;
  }

  function mark(problems: Map<string, string>): boolean {
    const shown = slots
      .filter(({ note }) => note.isConnected)
      .map(({ path, note, control, unreadable }) => {
        const problem = unreadable ?? problems.get(pathOf('input', path()));
        control?.setAttribute('aria-invalid', String(Boolean(problem)));
        fill(note, problem);
        return problem;
      });
    return shown.some(Boolean);
  }

  function update(): void {
    const value = root.read() ?? null;
    const problems = [...schema.problems(value)].filter(([path, problem]) => known.get(path) !== problem);
    if (mark(new Map(problems))) changed(undefined, 'Mend the marked fields first.');
    else changed(value);
  }

  function leaf(label: string, shape: Schema, first: Json | undefined, path: () => Path, isRequired: boolean): Part {
    let value = first;
    const control = controlFor(shape, first, (typed, problem) => {
      const isEmpty = typed === undefined || (typed === '' && first !== '' && !isRequired);
      slot.unreadable = problem ?? (isEmpty && isRequired && first !== null ? 'Fill this in.' : undefined);
      if (!slot.unreadable) value = isEmpty ? (first === null ? null : undefined) : typed;
      update();
    });
    const slot = slotAt(path, control);
    if (first === undefined && isRequired) slot.unreadable = 'Fill this in.';
    if (first === undefined && 'default' in shape) control.setAttribute('placeholder', String(shape.default));
    const about = typeof shape.description === 'string' && h('p', 'muted', shape.description);
    const isWide = control.tagName === 'TEXTAREA' || (typeof first === 'string' && first.length > 12);
    return {
      element: h('div', isWide ? 'leaf wide' : 'leaf', field(label, control), slot.note, about),
      read: () => value,
    };
  }

  const group = (label: string, path: () => Path, ...children: Child[]) =>
    h('fieldset', 'group', path().length > 0 && h('legend', {}, label), children, slotAt(path).note);

  function object(label: string, shape: Schema, first: Record<string, Json>, path: () => Path): Part {
    const { properties = {}, required = [], additionalProperties } = shape;
    const parts = [...new Set([...Object.keys(first), ...Object.keys(properties)])].map((key) => {
      const own = Object.hasOwn(properties, key) ? properties[key] : additionalProperties;
      const isRequired = required.includes(key) || !Object.hasOwn(properties, key);
      return [
        key,
        part(key, own, Object.hasOwn(first, key) ? first[key] : undefined, () => [...path(), key], isRequired),
      ] as const;
    });
    const read = () =>
      Object.fromEntries(
        parts.map(([key, one]) => [key, one.read()]).filter(([, value]) => value !== undefined),
      ) as Json;
    return {
      element: group(
        label,
        path,
        parts.map(([, { element }]) => element),
      ),
      read,
    };
  }

  function array(label: string, shape: Schema, first: Json[], path: () => Path): Part {
    const [items, list] = [[] as Part[], h('div', 'items')];
    const tuple = (shape.prefixItems ?? (Array.isArray(shape.items) ? shape.items : undefined)) as Schema[] | undefined;
    let made = 0;
    function add(value?: Json) {
      const own = tuple?.[items.length] ?? (Array.isArray(shape.items) ? undefined : shape.items) ?? {};
      const like = first[0] === undefined || value !== undefined ? own : schema.shapeOf(own, first[0]);
      const place: { item?: Part } = {};
      const name = `${label} #${++made}`;
      const item = (place.item = part(
        name,
        like,
        value,
        () => [...path(), place.item ? items.indexOf(place.item) : items.length],
        true,
      ));
      const remove = button(
        'Remove',
        () => (items.splice(items.indexOf(item), 1), row.remove(), more.focus(), update()),
        'link',
      );
      remove.ariaLabel = `Remove ${name}`;
      const row = h('div', 'item', item.element, !tuple && remove);
      items.push(item);
      list.append(row);
    }
    const more = button(`Add to ${label}`, () => (add(), update()), 'link');
    first.forEach((value) => add(value));
    return { element: group(label, path, list, !tuple && more), read: () => items.map((item) => item.read() ?? null) };
  }

  /** A group that is left out is not drawn until it is asked for, since a schema may contain itself. */
  function optional(label: string, make: () => Part, absent: null | undefined): Part {
    let inner: Part | undefined;
    const element = h(
      'div',
      'wide',
      button(`Add ${label}`, () => (fill(element, (inner = make()).element), update()), 'link'),
    );
    return { element, read: () => (inner ? inner.read() : absent) };
  }

  function part(
    key: string,
    own: Schema | boolean | undefined,
    value: Json | undefined,
    path: () => Path,
    isRequired: boolean,
  ): Part {
    const shape = schema.shapeOf(own, value);
    const label = typeof shape.title === 'string' ? shape.title : key;
    if (shape.type !== 'object' && shape.type !== 'array') return leaf(label, shape, value, path, isRequired);
    const make = () =>
      shape.type === 'array'
        ? array(label, shape, Array.isArray(value) ? value : [], path)
        : object(label, shape, isObject(value) ? value : {}, path);
    return value === null || (value === undefined && (!isRequired || path().length > 8))
      ? optional(label, make, value)
      : make();
  }

  const root = part('input', schema.root, input, () => [], true);
  return {
    element: root.element,
    refuse(message) {
      const named = message.matchAll(
        /(input(?:\.[\w$]+|\[\d+\])*): (.+?)(?=; input|\. (?:Correct|Change) the edit|$)/g,
      );
      mark(new Map([...named].map(([, path = '', problem = '']) => [path, problem])));
    },
  };
}
