import { AttemptError, NotApplied, RateLimited } from '../../agent/errors';
import type { Stream } from '../../agent/stream';
import type { ToolContext } from '../../agent/tool';
import type { PendingStep } from '../../protocol/checkpoint';
import { messageOf } from '../../protocol/errors';
import { exact, type Json } from '../../protocol/json';
import { keptForm, storedForm } from '../../protocol/json-form';
import { LIMITS } from '../../protocol/limits';
import type { Tenant } from '../../protocol/tenant';
import { detail, summarise } from '../../protocol/thrown';
import { callWithTimeout, type Ended, type Hooks } from '../call';
import { runningCode } from '../running-code';
import type { Execution } from '../runtime';
import type { Ending, Report } from './tickets';
import { Diverged } from '../../agent/function/divergence';

export interface RunContext {
  execution: Execution;
  /** An upper bound on the time since the ticket was issued. */
  elapsed: () => number;
  tenant: Tenant;
  stream: Stream;
  /** Fires if the task is found to have stopped waiting for the call. */
  unwanted: AbortSignal;
  saveProgress: (progress: Json) => Promise<void>;
}

/** `late` is there if the code was still running when it was given up on. */
export interface Run {
  report: Report;
  late?: Promise<Report>;
}

export function unstarted(expired = false): Run {
  return { report: { how: 'unstarted', expired, cost: {}, interrupted: false, stillRunning: false } };
}

export function returned(value: unknown): Ending {
  try {
    return { how: 'returned', result: storedForm(value) };
  } catch (error) {
    return { how: 'unusable', problem: messageOf(error), kept: keptForm(value) };
  }
}

function threw(thrown: unknown): Ending {
  const { retry = true, retryAfter } = thrown instanceof AttemptError ? thrown : {};
  // An `AttemptError` has the words that its author chose for the plan.
  const error = thrown instanceof AttemptError ? messageOf(thrown) : summarise(thrown);
  const patience = thrown instanceof RateLimited ? thrown.patience : undefined;
  const notApplied = thrown instanceof NotApplied;
  return {
    how: 'threw',
    failure: {
      error,
      thrown: detail(thrown),
      retry,
      retryAfter,
      patience,
      notApplied,
      diverged: thrown instanceof Diverged,
    },
  };
}

/** Calls users' code at once, with no await before it, and reports how it went. `read` makes sense of what it returns. */
export async function runCode(
  { runtime, task }: Execution,
  {
    step,
    timeout,
    signal,
    unwanted,
    read = returned,
  }: { step?: string; timeout: number; signal: AbortSignal; unwanted?: AbortSignal; read?: typeof returned },
  code: (hooks: Hooks) => unknown,
): Promise<Run> {
  if (signal.aborted) return unstarted();
  const called = await callWithTimeout(
    runtime.clock,
    timeout,
    unwanted ? AbortSignal.any([signal, unwanted]) : signal,
    (hooks) => runningCode.run({ task, step }, code, hooks),
  );
  const endingOf = (ended: Ended) => (ended.returned ? read(ended.value) : threw(ended.error));
  const { cost, interrupted, late } = called;
  return {
    report: { ...endingOf(called), cost, interrupted, stillRunning: late !== undefined },
    late: late?.then((ended) => ({ ...endingOf(ended), cost: ended.cost, interrupted, stillRunning: false })),
  };
}

export function toolContext({ name, attempts, progress }: PendingStep, context: RunContext, hooks: Hooks): ToolContext {
  return {
    ...hooks,
    ...context.tenant,
    stream: context.stream,
    task: context.execution.task,
    step: name,
    attempt: attempts + 1,
    progress,
    saveProgress: async (value) => context.saveProgress(exact(value, 'progress', LIMITS.progress)),
  };
}
