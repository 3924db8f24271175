import { createHash } from 'node:crypto';
import type { Point, Trap } from './terms';

/** A number from 0 up to 1 that depends on the seed and `about` alone, and so not on the order in which things happen. */
export type Dice = (...about: (string | number)[]) => number;

export function diceOf(seed: string): Dice {
  return (...about) =>
    createHash('sha256')
      .update(JSON.stringify([seed, ...about]))
      .digest()
      .readUInt32BE() /
    2 ** 32;
}

/** A fault that has a round to itself. */
export type Blow = Trap | 'server restart' | 'store outage';

const traps = (signal: Trap['signal'], ...points: Point[]): Trap[] => points.map((point) => ({ signal, point }));

export const BLOWS: Blow[] = [
  ...traps('SIGKILL', 'before the claim', 'after the claim', 'after the provider acted', 'after the record'),
  ...traps('SIGSTOP', 'before the claim', 'while claiming', 'after the claim', 'after the provider acted'),
  'server restart',
  'store outage',
];

/** A plain activity has no claim, record or store. For it, "after the claim" is just before the request. */
export function appliesToPlain(blow: Blow): boolean {
  if (typeof blow === 'string') return blow === 'server restart';
  return blow.point === 'after the claim' || blow.point === 'after the provider acted';
}

export function nameOf(blow: Blow): string {
  return typeof blow === 'string' ? blow : `${blow.signal} ${blow.point}`;
}

/** What can befall one request to the provider. */
export const MISHAPS = [
  'lost request',
  'delayed request',
  'refused request',
  'lost reply',
  'delayed reply',
  'error after the provider acted',
  'reset during a charge',
  'pause deadline during a charge',
] as const;
export type Mishap = (typeof MISHAPS)[number];

/** The faults that were injected, by name. One signal is one fault, however many `steps` it caught at its point. */
export class Tally {
  readonly faults: Record<string, { count: number; steps?: number }> = {};

  add(name: string, steps?: number): void {
    const entry = (this.faults[name] ??= { count: 0 });
    entry.count++;
    if (steps !== undefined) entry.steps = (entry.steps ?? 0) + steps;
  }
}
