/** Milliseconds, or a number with a unit: `'500ms'`, `'30s'`, `'15m'`, `'23h'`, `'7d'`. */
export type Duration = number | `${number}${'ms' | 's' | 'm' | 'h' | 'd'}`;

/** The longest delay that `setTimeout` takes, in milliseconds. A longer one would fire at once. */
export const LONGEST_TIMER = 2 ** 31 - 1;

export function iso(time: number): string {
  return new Date(time).toISOString();
}

/** Whether `time` has come. No time at all has always come. */
export function isDue(time: string | undefined, now: number): boolean {
  return time === undefined || Date.parse(time) <= now;
}
