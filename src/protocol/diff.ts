import { isObject, pathOf, type Json } from './json';

/** One value that differs. It was added if there is no `before`, and removed if there is no `after`. */
export interface Difference {
  path: string;
  before?: Json;
  after?: Json;
}

function membersOf(value: unknown): Map<string | number, unknown> {
  return new Map<string | number, unknown>(Array.isArray(value) ? value.entries() : Object.entries(value as object));
}

/** Where two JSON values differ, each under its path from `root`. */
export function diff(before: unknown, after: unknown, root = ''): Difference[] {
  if (before === after) return [];
  if (!(isObject(before) && isObject(after)) && !(Array.isArray(before) && Array.isArray(after))) {
    const sides = { ...(before !== undefined && { before }), ...(after !== undefined && { after }) };
    return [{ path: root.replace(/^\./, ''), ...sides } as Difference];
  }
  const [old, now] = [membersOf(before), membersOf(after)];
  return [...new Set([...old.keys(), ...now.keys()])].flatMap((key) =>
    diff(old.get(key), now.get(key), pathOf(root, [key])),
  );
}
