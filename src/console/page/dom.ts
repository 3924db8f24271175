import { reveal } from '../../present/invisible';

export type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | boolean | undefined | ((event: Event) => void)>;

/** All text reaches the page through here, as text, with its invisible characters marked. */
function nodesOf(child: Child): (Node | string)[] {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (typeof child !== 'string') return child ? [child] : [];
  return reveal(child).map((part) =>
    typeof part === 'string' ? part : h('mark', { title: 'Invisible characters' }, part.codes),
  );
}

export function fill<Parent extends Element>(parent: Parent, ...children: Child[]): Parent {
  const content = document.createDocumentFragment();
  for (const node of nodesOf(children)) content.append(node);
  parent.replaceChildren(content);
  return parent;
}

/** Makes an element. A string in place of the attributes is its class, and a function among them is a listener. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes | string = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === 'string' ? { class: attributes } : attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else if (value) element.setAttribute(name, value === true ? '' : value);
  }
  return fill(element, children);
}

export function button(label: string, click: () => void, style = ''): HTMLButtonElement {
  return h('button', { type: 'button', class: style, click }, label);
}

export function form(submit: () => void, ...children: Child[]): HTMLFormElement {
  return h('form', { submit: (event) => (event.preventDefault(), submit()) }, children);
}

export function field(label: string, control: HTMLElement): HTMLElement {
  return h('label', 'field', h('span', {}, label), control);
}

/** Looks like a `field`, for content that is not a control. */
export const labelled = (label: Child, content: Child) => h('div', 'field', h('span', {}, label), content);

/** Builds its content only when it is opened, since a result may be megabytes. */
export function disclosure(summary: Child, content: () => Child): HTMLElement {
  const details = h('details', {}, h('summary', {}, summary));
  details.addEventListener('toggle', () => details.append(h('div', {}, content())), { once: true });
  return details;
}

/** Keeps `parent` in step with a list. Items that are the same keep their elements, with their focus and selection. */
export function liveList<Item>(parent: Element, render: (item: Item) => Element): (items: Item[]) => void {
  let shown = new Map<string, Element>();
  return (items) => {
    const next = new Map<string, Element>();
    for (const item of items) {
      let key = JSON.stringify(item);
      while (next.has(key)) key += '+';
      next.set(key, shown.get(key) ?? render(item));
    }
    for (const [key, element] of shown) if (!next.has(key)) element.remove();
    let place = parent.firstElementChild;
    for (const element of next.values()) {
      if (element === place) place = place.nextElementSibling;
      else parent.insertBefore(element, place);
    }
    shown = next;
  };
}

/** Fills `parent` again only when the value has changed. */
export function live<Value>(parent: Element, render: (value: Value) => Child): (value: Value) => void {
  let shown: string | undefined;
  return (value) => {
    const key = JSON.stringify([value]);
    if (key !== shown) fill(parent, render(value));
    shown = key;
  };
}
