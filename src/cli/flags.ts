import { InvalidArgumentError } from 'commander';

/** Parsers for options' values. Commander reports what they throw as wrong usage. */

export function duration(text: string): number {
  const { durationSchema } = require('../protocol/parse') as typeof import('../protocol/parse');
  const { data } = durationSchema.safeParse(text);
  if (data === undefined) throw new InvalidArgumentError('Give a duration with its unit, such as 30s, 15m or 2h.');
  return data;
}

export function wholeNumber(text: string): number {
  if (/^\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new InvalidArgumentError('Give a whole number, in digits alone.');
}

export function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError('Give a port from 1 to 65535, or 0 for any free one.');
}

/** An empty value is usually a shell variable that was never set, and must not pass for "use the default". */
export function nonEmpty(text: string): string {
  if (text.trim() === '') throw new InvalidArgumentError('It is empty.');
  return text;
}

/** For an option that may be given several times. */
export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, nonEmpty(text)];
}

/** For an option that takes several of `choices`, with commas between or by being repeated. */
export function someOf<Choice extends string>(choices: readonly Choice[]) {
  return (text: string, earlier: Choice[] = []): Choice[] => [
    ...earlier,
    ...text.split(',').map((word) => {
      const choice = choices.find((known) => known === word.trim());
      if (choice === undefined) throw new InvalidArgumentError(`Choose from ${choices.join(', ')}.`);
      return choice;
    }),
  ];
}
