/** What ordinary text has, and which hides nothing: line ends, tabs, wide and unbreakable spaces, emoji, and the joiners of Arabic and Indic words. */
const HONEST = String.raw`\r\n|[ \n\t\u00a0\u202f\u3000]|\p{RGI_Emoji}|(?<=[\p{scx=Arab}\p{scx=Deva}\p{scx=Beng}\p{scx=Mlym}\p{scx=Sinh}])[\u200c\u200d](?=\p{L})`;
/** What a reader cannot see, or cannot tell from a space, and what changes the direction of text. */
const HIDDEN = String.raw`[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]`;
/** Its group has a run of hidden characters. The rest of what it matches is to be left alone. */
const SCAN = new RegExp(`${HONEST}|((?:(?!${HONEST})${HIDDEN})+)`, 'gv');

const hex = (code = 0) => code.toString(16).toUpperCase().padStart(4, '0');

/** Splits text into what can be shown as it is, and the code points of what cannot. */
export function reveal(text: string): (string | { codes: string })[] {
  const parts: ReturnType<typeof reveal> = [];
  let from = 0;
  for (const { 1: run, index } of /[^ -~\n]/.test(text) ? text.matchAll(SCAN) : []) {
    if (!run) continue;
    parts.push(text.slice(from, index), { codes: [...run].map((one) => `U+${hex(one.codePointAt(0))}`).join(' ') });
    from = index + run.length;
  }
  return [...parts, text.slice(from)];
}

export function hasInvisible(value: unknown): boolean {
  if (typeof value === 'string') return reveal(value).length > 1;
  return typeof value === 'object' && value !== null && Object.entries(value).flat().some(hasInvisible);
}

/** JSON for where characters cannot be marked, so they are written as escapes. */
export function visibleJson(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(
    SCAN,
    (all, run?: string) => run?.replace(/[^]/g, (unit) => `\\u${hex(unit.charCodeAt(0))}`) ?? all,
  );
}
