/** Characters that move the cursor, recolour or reorder text, or hide in it. Joiners stay, since scripts and emoji need them. */
const UNSEEN = /(?![\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

function escape(character: string): string {
  if (character === '\n') return '\\n';
  return character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Someone else's text as one line that a terminal shows and does not obey. */
export function line(text: string): string {
  return text.replace(UNSEEN, escape);
}

/** The same, keeping line breaks. JSON stays valid, and keeps its value. */
export function visible(text: string): string {
  return text.split('\n').map(line).join('\n');
}

/** For a template in which every value is kept to its line: safe`Paused by ${by}.` */
export function safe(parts: TemplateStringsArray, ...values: (string | number | undefined)[]): string {
  return String.raw({ raw: parts }, ...values.map((value) => line(String(value ?? ''))));
}

/** Aligned columns, a line for each row. Give the heading as the first row, and one `widths` to a table's every piece. */
export function table(rows: (string | number | undefined)[][], widths: number[] = []): string {
  const cells = rows.map((row) => row.map((cell) => line(String(cell ?? ''))));
  for (const row of cells) row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)));
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

/** Labelled values, less those that are absent. */
export function facts(rows: [string, string | undefined][]): string {
  return table(rows.flatMap(([label, value]) => (value ? [[`${label}:`, value]] : [])));
}

export function indent(text: string, spaces = 2): string {
  return text.replace(/^(?=.)/gm, ' '.repeat(spaces));
}

/** `count(2, 'task')` is "2 tasks". */
export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** The first few names, and how many more there are. */
export function nameSome(names: string[], most = 10): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}

/** One word of a command that is shown to be pasted into a POSIX shell. */
export function shellWord(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (line(word) === word) return `'${word.replaceAll("'", `'\\''`)}'`;
  const bytes = (character: string) => Buffer.from(character).toString('hex').replace(/../g, '\\x$&');
  return `$'${word.replace(/['\\]/g, '\\$&').replace(UNSEEN, bytes)}'`;
}
