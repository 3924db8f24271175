import { pathOf } from './json';

/** Past 2^53 a number stands for several integers, and whatever parsed it may have picked another than was written. */
export const isUnsafe = (n: number) => Number.isFinite(n) && Math.abs(n) > Number.MAX_SAFE_INTEGER;

/** An unsafe number that has digits to lose, as an id has and 6.02e23 has not. */
export const looksRounded = (n: number) => isUnsafe(n) && Number(n.toPrecision(15)) !== n;

/** The path of the first number in `value` that `matches`. */
export function findNumber(value: unknown, root: string, matches = isUnsafe): string | undefined {
  const seen = new Set<object>();
  function search(item: unknown): PropertyKey[] | undefined {
    if (typeof item === 'number') return matches(item) ? [] : undefined;
    if (typeof item !== 'object' || item === null || seen.has(item) || ArrayBuffer.isView(item)) return undefined;
    seen.add(item);
    const members = Symbol.iterator in item ? [...(item as Iterable<unknown>)].entries() : Object.entries(item);
    for (const [key, member] of members) {
      const rest = search(member);
      if (rest) return [key, ...rest];
    }
    return undefined;
  }
  const keys = search(value);
  return keys && pathOf(root, keys);
}

/** Why a call cannot be made with this input, as written or as parsed. It leaves the number out, or that would be copied. */
export function roundingIn(forms: unknown[], matches = isUnsafe): string | undefined {
  const path = forms.map((form) => findNumber(form, 'input', matches)).find(Boolean);
  return (
    path &&
    `${path} is a number too large to be kept exactly, so its last digits may have been changed. ` +
      'Take it again from its source, and pass it as a string.'
  );
}
