import ms from 'ms';
import { z } from 'zod';
import { HoldpointError, messageOf } from './errors';
import { pathOf } from './json';
import { LIMITS } from './limits';

const TEN_YEARS = ms('3650d');

export const nameSchema = z.string().min(1).max(LIMITS.name);

/** Whether this is what instructions have in place of a person's name. */
export const isPlaceholder = (name: string) => /^<?(you|your name)>?$/i.test(name);

/** A duration as people write it, in milliseconds. A string needs a unit: "30" could mean anything. */
export const durationSchema = z.union([z.number(), z.string()]).transform((value, context) => {
  const text = String(value).trim();
  const millis = typeof value === 'number' ? value : /^.{1,30}[a-z]$/i.test(text) ? ms(text as '1s') : NaN;
  if (millis >= 0 && millis <= TEN_YEARS) return Math.round(millis);
  context.addIssue({ code: 'custom', message: 'expected a duration of up to ten years, such as "30s", "15m" or "2h"' });
  return z.NEVER;
});

/** What is wrong with a value, path by path. */
export function describeIssues(root: string, error: z.ZodError): string {
  const issues = error.issues.slice(0, 5).map((issue) => `${pathOf(root, issue.path)}: ${issue.message}`);
  return messageOf(issues.join('; ') + (error.issues.length > 5 ? `; and ${error.issues.length - 5} more` : ''));
}

/** Parses `value`, or throws what `fail` makes of the problem. A schema that throws has found a problem too. */
export function parse<T>(schema: z.ZodType<T>, value: unknown, root: string, fail: (problem: string) => Error): T {
  let parsed;
  try {
    parsed = schema.safeParse(value);
  } catch (error) {
    throw fail(`${root}: its schema threw: ${messageOf(error)}`);
  }
  if (!parsed.success) throw fail(describeIssues(root, parsed.error));
  return parsed.data;
}

/** Parses something that a programmer wrote: an agent, a tool, an option. */
export function parseDefinition<T>(schema: z.ZodType<T>, value: unknown, root: string): T {
  return parse(schema, value, root, (problem) => new HoldpointError('invalid-definition', `${problem}.`));
}

export const currencySchema = z
  .string()
  .refine((code) => Intl.supportedValuesOf('currency').includes(code), 'expected an ISO 4217 code, such as "USD"')
  .optional();

export const timelineSchema = z.enum(['slow-steps', 'every-step']).optional();
