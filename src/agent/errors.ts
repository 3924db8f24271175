import type { CompletedStep } from '../protocol/checkpoint';
import { brand } from '../protocol/errors';
import { durationSchema, parseDefinition } from '../protocol/parse';
import type { Duration } from '../protocol/time';

export interface AttemptErrorOptions extends ErrorOptions {
  /** `false` when another attempt cannot help, as with a declined card or a bad API key. */
  retry?: boolean;
  /** Try again after this long, as a rate limit asks. It uses up no attempt; a pause interrupts the wait. */
  retryAfter?: Duration;
}

/** Throw this from a tool or a plan to say whether and when to try again. */
export class AttemptError extends Error {
  readonly retry: boolean;
  /** In milliseconds. */
  readonly retryAfter?: number;

  constructor(message: string, options: AttemptErrorOptions = {}) {
    super(message, options);
    this.retry = options.retry ?? true;
    this.retryAfter = parseDefinition(durationSchema.optional(), options.retryAfter, 'retryAfter');
  }
}
brand(AttemptError, 'AttemptError');

/**
 * Throw this from an effect only when it is certain that this attempt changed nothing and never will.
 * Any other error leaves the outcome unknown.
 */
export class NotApplied extends AttemptError {}
brand(NotApplied, 'NotApplied');

/** A model's provider has asked for a wait. A passing rate limit clears well within an hour, so after that the task holds. */
export class RateLimited extends AttemptError {
  readonly patience = 3_600_000;
}
brand(RateLimited, 'RateLimited');

/** What `step` throws when the step was rejected or given up. Left uncaught, it ends the task as failed. */
export class StepError extends Error {
  constructor(readonly step: Exclude<CompletedStep, { outcome: 'done' }>) {
    super(describeFailure(step));
  }
}
brand(StepError, 'StepError');

export function describeFailure(step: StepError['step']): string {
  if (step.outcome === 'failed') return `Step ${step.name} failed: ${step.error}`;
  return `Step ${step.name} was rejected by ${step.by}${step.reason ? `: ${step.reason}` : '.'}`;
}

/** What a function's `fail` throws. */
export class TaskFailure extends Error {}
brand(TaskFailure, 'TaskFailure');
