import { z } from 'zod';
import { isObject } from '../protocol/json';
import { durationSchema } from '../protocol/parse';
import type { Duration } from '../protocol/time';

export const aFunction = z.custom<(...args: unknown[]) => unknown>(
  (value) => typeof value === 'function',
  'expected a function',
);

export const aSchema = z.custom<z.ZodType>(
  (value) => isObject(value) && typeof value.safeParse === 'function',
  'expected a zod schema',
);

export const timeoutSchema = durationSchema.refine((millis) => millis > 0, 'expected more than zero');

export interface Retry {
  /** In all, the first included. 3, unless set. */
  attempts?: number;
  /** The wait after the first failure, doubled after each other. One second, unless set. */
  backoff?: Duration;
  /** One minute, unless set. */
  maxBackoff?: Duration;
}

export const retrySchema = z
  .strictObject({
    attempts: z.int().positive().default(3),
    backoff: durationSchema.prefault('1s'),
    maxBackoff: durationSchema.prefault('1m'),
  })
  .prefault({});
export type RetryRule = z.output<typeof retrySchema>;
