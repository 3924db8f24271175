import { HoldpointError } from './errors';
import { LIMITS } from './limits';

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function pathOf(root: string, keys: readonly PropertyKey[]): string {
  const part = (key: PropertyKey) => {
    if (typeof key !== 'string') return `[${String(key)}]`;
    return /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
  };
  return root + keys.map(part).join('');
}

export function sizeOf(value: unknown): number {
  return value === undefined ? 0 : Buffer.byteLength(JSON.stringify(value));
}

/**
 * A copy of `value` that JSON keeps exactly, or an error with the path of the part that it would not.
 * `undefined` becomes `null` at the top, and an absent property inside an object.
 */
export function exact(value: unknown, name: string, limit: number = LIMITS.value): Json {
  const keys: PropertyKey[] = [];
  const parents = new Set<object>();
  let room = limit;

  function refuse(problem: string, remedy = 'Convert it to a string, a number, an array or a plain object.'): never {
    const path = pathOf(name, keys.slice(0, 12));
    throw new HoldpointError('invalid-value', `${path} ${problem}, so it cannot be stored exactly. ${remedy}`);
  }
  function take(bytes: number) {
    if ((room -= bytes) >= 0) return;
    throw new HoldpointError(
      'invalid-value',
      `${name} is over the limit of ${limit} bytes. Keep the data elsewhere and pass a reference to it.`,
    );
  }
  function member(key: PropertyKey, item: unknown): Json {
    keys.push(key);
    const copied = copy(item);
    keys.pop();
    return copied;
  }
  function container(item: object): Json {
    if (Array.isArray(item)) return Array.from(item, (element, index) => member(index, element));
    const prototype = Object.getPrototypeOf(item) as { constructor?: { name?: string } } | null;
    // Comparing with Object.prototype would turn away plain objects from another realm.
    if (prototype && Object.getPrototypeOf(prototype))
      refuse(`is a ${prototype.constructor?.name ?? 'class instance'}`);
    const entries = Object.entries(item).filter(([, property]) => property !== undefined);
    for (const [key] of entries) take(sizeOf(key) + 1);
    return Object.fromEntries(entries.map(([key, property]) => [key, member(key, property)]));
  }
  function copy(item: unknown): Json {
    if (Object.is(item, -0)) refuse('is -0', 'Add 0 to it.');
    if (typeof item === 'number' && !Number.isFinite(item)) refuse(`is ${item}`, 'Use a finite number or null.');
    if (item === null || typeof item === 'string' || typeof item === 'number' || typeof item === 'boolean') {
      take(sizeOf(item) + Math.sign(keys.length));
      return item;
    }
    if (typeof item !== 'object') refuse(item === undefined ? 'is undefined' : `is a ${typeof item}`);
    if (parents.has(item)) refuse('contains itself', 'Remove the cycle.');
    if (parents.size === LIMITS.depth) refuse(`is nested over ${LIMITS.depth} levels deep`, 'Flatten it.');
    take(2);
    parents.add(item);
    const copied = container(item);
    parents.delete(item);
    return copied;
  }
  return copy(value ?? null);
}
