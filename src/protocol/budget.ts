import { z } from 'zod';
import { durationSchema } from './parse';
import type { Duration } from './time';

const MICROS_PER_CENT = 10_000;
const whole = z.int().nonnegative();
const cents = whole.max(Math.floor(Number.MAX_SAFE_INTEGER / MICROS_PER_CENT));

/** Money is in millionths of the currency's unit, and time in milliseconds spent inside steps and planning calls. */
export const spendSchema = z.strictObject({ micros: whole, tokens: whole, steps: whole, time: whole });
export type Spend = z.infer<typeof spendSchema>;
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
