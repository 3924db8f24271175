/** Runs of what a reader cannot see, or cannot tell from a space, and of what changes the direction of text. */
const INVISIBLE = /((?:(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc])+)/gu;

const hex = (code = 0) => code.toString(16).toUpperCase().padStart(4, '0');

/** Splits text into what can be shown as it is, and the code points of what cannot. */
export function reveal(text: string): (string | { codes: string })[] {
  return text
    .split(INVISIBLE)
    .map((part, n) => (n % 2 ? { codes: [...part].map((one) => `U+${hex(one.codePointAt(0))}`).join(' ') } : part));
}

export function hasInvisible(value: unknown): boolean {
  if (typeof value === 'string') return value.search(INVISIBLE) >= 0;
  return typeof value === 'object' && value !== null && Object.entries(value).flat().some(hasInvisible);
}

/** JSON for a text field, which cannot mark characters, so they are written as escapes. */
export function visibleJson(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(INVISIBLE, (run) =>
    run.replace(/[^]/g, (unit) => `\\u${hex(unit.charCodeAt(0))}`),
  );
}
