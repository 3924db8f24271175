import { LIMITS } from '../protocol/limits';

/** Stands in for a payload that could not be decoded. */
export const UNDECODABLE = '\u0000holdpoint: undecodable';

export function bytesOf(text: string): number {
  return new TextEncoder().encode(text).length;
}

/** A payload as JSON text that is safe to hand to an activity, or why it cannot be. */
export function asText(value: unknown): { payload?: string; unreadable?: string } {
  if (value === undefined) return {};
  if (value === UNDECODABLE) return { unreadable: 'Its input is not JSON' };
  try {
    const payload = JSON.stringify(value);
    // Measured as it will travel: as a string inside more JSON.
    if (bytesOf(JSON.stringify(payload)) <= LIMITS.payload) return { payload };
    return { unreadable: `Its input is over the limit of ${LIMITS.payload} bytes` };
  } catch {
    return { unreadable: 'Its input is nested too deeply' };
  }
}
