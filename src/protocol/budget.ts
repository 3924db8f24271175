import { z } from 'zod';
import { durationSchema } from './parse';
import type { Duration } from './time';

const MICROS_PER_CENT = 10_000;
const whole = z.int().nonnegative();
const cents = whole.max(Math.floor(Number.MAX_SAFE_INTEGER / MICROS_PER_CENT));

/** Money is in millionths of the currency's unit, and time in milliseconds spent inside steps and planning calls. */
export const spendSchema = z.strictObject({ micros: whole, tokens: whole, steps: whole, time: whole });
export type Spend = z.infer<typeof spendSchema>;
export type Meter = keyof Spend;
export const METERS = spendSchema.keyof().options;
export const noSpend = (): Spend => ({ micros: 0, tokens: 0, steps: 0, time: 0 });

export const limitsSchema = spendSchema.partial().extend({
  repeats: z.int().min(2).optional(),
  warnAt: z.number().positive().max(1).optional(),
});
export type Limits = z.infer<typeof limitsSchema>;
export const DEFAULT_LIMITS: Limits = { repeats: 5, warnAt: 0.8 };

/** What something cost, in whole units. `cents` and `micros` add up. */
export type Cost = z.input<typeof costSchema>;
export const costSchema = z
  .strictObject({ cents: cents.optional(), micros: whole.optional(), tokens: whole.optional() })
  .transform(({ cents, ...rest }): Partial<Spend> => {
    return cents === undefined ? rest : { ...rest, micros: cents * MICROS_PER_CENT + (rest.micros ?? 0) };
  });

/** Limits as people give them. Each is a total, not an increase; `null` removes a limit. */
export type Budget = Omit<z.input<typeof budgetSchema>, 'time'> & { time?: Duration | null };
export const budgetSchema = z
  .strictObject({
    cents: cents.nullish(),
    micros: whole.nullish(),
    tokens: whole.nullish(),
    steps: whole.nullish(),
    time: durationSchema.nullish(),
    repeats: limitsSchema.shape.repeats.nullable(),
    warnAt: limitsSchema.shape.warnAt.nullable(),
  })
  .refine(({ cents, micros }) => cents === undefined || micros === undefined, 'give cents or micros, not both')
  .transform(({ cents, ...rest }) =>
    cents === undefined ? rest : { ...rest, micros: cents && cents * MICROS_PER_CENT },
  );
export type LimitChanges = z.output<typeof budgetSchema>;

export function changeLimits(limits: Limits, changes: LimitChanges = {}): Limits {
  const given = Object.entries(changes).filter(([, limit]) => limit !== undefined);
  const merged = Object.entries({ ...limits, ...Object.fromEntries(given) });
  return Object.fromEntries(merged.filter(([, limit]) => typeof limit === 'number'));
}

export function addSpend(spend: Partial<Spend>, more: Partial<Spend>): void {
  for (const meter of METERS) {
    const amount = more[meter];
    if (amount !== undefined)
      spend[meter] = Math.min(Math.max((spend[meter] ?? 0) + amount, 0), Number.MAX_SAFE_INTEGER);
  }
}

/** What is left of `cost`, unit by unit, beyond the most that has been counted for it. */
export function beyond(cost: Partial<Spend>, ...counted: Partial<Spend>[]): Partial<Spend> {
  const left = METERS.map(
    (meter) => [meter, (cost[meter] ?? 0) - Math.max(0, ...counted.map((one) => one[meter] ?? 0))] as const,
  );
  return Object.fromEntries(left.filter(([, amount]) => amount > 0));
}

/** An amount as people read it. Money is in the currency's unit, worked out on digits so that no float rounds it. */
export function formatAmount(meter: Meter | 'repeats', amount: number): string {
  if (meter === 'time') return amount < 1000 ? `${amount}ms` : `${amount / 1000}s`;
  if (meter !== 'micros') return amount.toLocaleString('en-US');
  const digits = String(amount).padStart(7, '0');
  return `${Number(digits.slice(0, -6)).toLocaleString('en-US')}.${digits.slice(-6).replace(/0{1,4}$/, '')}`;
}

export function meterName(meter: Meter | 'repeats'): string {
  return meter === 'micros' ? 'money' : meter;
}

export function describeLimits(limits: Limits): string {
  const set = [...METERS, 'repeats' as const].flatMap((meter) => {
    const max = limits[meter];
    return max === undefined ? [] : [`${meterName(meter)} ${formatAmount(meter, max)}`];
  });
  return set.join(', ') || 'none';
}

export function describeUse(use: { scope: 'task' | 'fleet'; name: string; limit: Meter; used: number; max: number }) {
  const { scope, name, limit, used, max } = use;
  const whose = `${scope === 'task' ? 'Task' : 'Shared budget'} ${name}`;
  return `${whose} has used ${formatAmount(limit, used)} of its ${meterName(limit)} limit of ${formatAmount(limit, max)}`;
}

/** A task that a budget holds until there is room for `need`. */
export interface Waiter {
  task: string;
  limit: Meter;
  need: number;
  /** It has been told to look again, and has not yet. */
  woken?: true;
  /** The overrun that it sent an alert about, on behalf of all who wait. */
  paged?: string;
  /** On a shared budget: when it is expected to take its turn. */
  turn?: number;
  /** Its hold has been lifted, and room is kept for the call that it is about to make. */
  going?: true;
}

/** What the store keeps beside a budget's limits and spend. */
export interface Tab {
  waiters?: Waiter[];
  /** For each meter, the period and limit that people were last warned about. */
  warned?: Partial<Record<Meter, string>>;
}

/** Moves a shared budget on to the period that `now` is in, and gives that period. It never moves back. */
export function turnPeriod(
  budget: { start: number; period: number; window: number; spent: Spend },
  now: number,
): { from: number; until: number } {
  const window = Math.floor((now - budget.start) / budget.period);
  if (window > budget.window) Object.assign(budget, { window, spent: noSpend() });
  const from = budget.start + budget.window * budget.period;
  return { from, until: from + budget.period };
}
