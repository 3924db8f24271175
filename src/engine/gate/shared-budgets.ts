import { z } from 'zod';
import { budgetSchema, changeLimits, DEFAULT_LIMITS, METERS, noSpend, turnPeriod } from '../../protocol/budget';
import { scopeSchema } from '../../protocol/commands';
import { digest } from '../../protocol/digest';
import { Refusal } from '../../protocol/errors';
import { durationSchema, nameSchema } from '../../protocol/parse';
import type { BudgetRecord } from '../../store/records';

export const budgetChangeSchema = z.strictObject({
  limits: budgetSchema.refine(({ repeats }) => repeats === undefined, 'repeats is a limit of one task').optional(),
  period: durationSchema.refine((millis) => millis >= 1000, 'expected at least one second').optional(),
  start: z
    .union([z.date(), z.iso.datetime({ offset: true }), z.iso.date()], 'expected a time such as "2030-01-01T00:00:00Z"')
    .transform((time) => new Date(time).getTime())
    .optional(),
  agent: nameSchema.nullish(),
  scope: scopeSchema.nullish(),
  tags: z.array(nameSchema).max(50).optional(),
  by: nameSchema.optional(),
  reason: z.string().max(4000).optional(),
});

export const invalidBudget = (problem: string) => new Refusal('invalid-command', `${problem}. Nothing was changed.`);

/** A shared budget after a change. What has been spent in the current period is never forgotten. */
export function reviseBudget(
  name: string,
  old: BudgetRecord | undefined,
  given: z.output<typeof budgetChangeSchema>,
  now: number,
) {
  const { period = old?.period, agent = old?.selector.agent, tags = old?.selector.tags, by, reason } = given;
  const { scope = old?.selector.scope } = given;
  if (period === undefined)
    throw invalidBudget(`There is no shared budget ${name}, and a new one needs a period, such as "1d"`);
  const limits = changeLimits(old?.limits ?? { warnAt: DEFAULT_LIMITS.warnAt }, given.limits);
  if (METERS.every((meter) => limits[meter] === undefined))
    throw invalidBudget(
      `Shared budget ${name} would have no limit. Give it cents, tokens, steps or time, or remove it`,
    );

  const selector = { ...(agent && { agent }), ...(tags?.length && { tags }), ...(scope && { scope }) };
  const from = old ? turnPeriod(old, now).from : now;
  const anchor = given.start ?? from;
  return {
    spent: noSpend(),
    ...old,
    name,
    selector,
    limits,
    period,
    start: anchor + Math.floor((now - anchor) / period) * period,
    window: 0,
    since: old && digest(old.selector) === digest(selector) ? Math.max(old.since, from) : now,
    changed: { at: now, by, reason },
  } satisfies BudgetRecord;
}
