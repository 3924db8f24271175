import { randomUUID } from 'node:crypto';
import { Context } from '@temporalio/activity';
import {
  ApplicationFailure,
  defaultPayloadConverter,
  ensureApplicationFailure,
  type Headers,
} from '@temporalio/common';
import { argsOf, inputOf, type Guard } from '../agent/activity';
import { NotApplied } from '../agent/errors';
import { askRule } from '../engine/approvals/rules';
import type { Ended } from '../engine/call';
import { attemptCall, enter, taskOf, withdraw, type Answer, type GuardedCall } from '../engine/guard/calls';
import { Rollback, type Execution, type Runtime } from '../engine/runtime';
import { digest } from '../protocol/digest';
import { HoldpointError } from '../protocol/errors';
import { GUARD_HEADER, HELD, type GuardHeader, type Held } from '../protocol/guard';
import { summarise } from '../protocol/thrown';
import { carrier } from './carrier';
import { NEVER, post, wake, withClient } from './post';

// The worker's half of a guarded activity. The activity runs here, in its own context, as the effect of its task.

interface Invocation {
  activity: string;
  args: unknown[];
  headers: Headers;
}

type Activity = (args: unknown[]) => Promise<unknown>;

function callOf({ activity, args, headers }: Invocation, confirms = false): GuardedCall {
  const { workflowExecution, workflowType = '', isLocal, activityId, attempt, ...info } = Context.current().info;
  if (!workflowExecution || isLocal) {
    const problem = `Activity ${activity} is guarded, so it cannot run as a local or a standalone activity. It was not run`;
    throw ApplicationFailure.nonRetryable(`${problem}. Call it through proxyActivities.`, 'holdpoint-refused');
  }
  const payload = headers[GUARD_HEADER];
  const { seq = activityId, task, unheard } = payload ? defaultPayloadConverter.fromPayload<GuardHeader>(payload) : {};
  const attemptOf = (seq: number | string, n: number) => ({ of: `${workflowExecution.runId}:${seq}`, n });
  return {
    activity,
    workflow: { id: workflowExecution.workflowId, type: workflowType },
    input: inputOf(args, carrier),
    attempt: attemptOf(seq, attempt),
    previous:
      attempt > 1 && !confirms ? attemptOf(seq, attempt - 1) : unheard && attemptOf(unheard.seq, unheard.attempts),
    confirms,
    timeout: info.startToCloseTimeoutMs || info.scheduleToCloseTimeoutMs,
    task,
  };
}

function executionOf(runtime: Runtime, task: string, caller: Execution['caller']): Execution {
  const { info, log, cancellationSignal } = Context.current();
  const warn = (message: string) => void log.warn(message);
  return {
    runtime,
    task,
    run: 'caller',
    taskQueue: info.taskQueue,
    id: randomUUID(),
    caller,
    // The activity has a signal of its own, which only Temporal fires.
    interrupt: NEVER,
    abandon: cancellationSignal,
    stopping: () => cancellationSignal.aborted,
    wake: (whom = task) =>
      withClient(Context.current(), (client) => wake(client, whom)).catch(() => warn('The task could not be woken.')),
    warn,
  };
}

function startWorkflow(execution: Execution, agent: string): Promise<void> {
  return withClient(Context.current(), (client) =>
    post(client, execution, { kind: 'start', task: execution.task, agent }),
  );
}

function isRetryable(error: unknown): boolean {
  const { nonRetryable, type } = ensureApplicationFailure(error);
  return !nonRetryable && !Context.current().info.retryPolicy?.nonRetryableErrorTypes?.includes(type ?? '');
}

function isLastAttempt(): boolean {
  const { attempt, retryPolicy } = Context.current().info;
  return attempt >= (retryPolicy?.maximumAttempts || Infinity);
}

/** A workflow that sent no header may not know this failure, so then Temporal's retries do the waiting for as long as they last. */
function held({ activity, headers }: Invocation, task?: string): ApplicationFailure {
  const details: [Held] = [{ task, attempt: Context.current().info.attempt }];
  const why = task ? `is held by task ${task}` : "could not use holdpoint's store, and will be tried again";
  const nonRetryable = GUARD_HEADER in headers;
  return ApplicationFailure.create({
    message: `Activity ${activity} ${why}.`,
    type: HELD,
    details,
    nonRetryable,
    category: 'BENIGN',
  });
}

function failureOf(runtime: Runtime, task: string, { is, reason }: Extract<Answer, { reason: string }>) {
  const doubt = is === 'in-doubt' ? ' It may have been applied, by this call or by another with its key.' : '';
  // A codec does not cover a failure's message.
  const message = `${runtime.private ? `The call ended as ${is}. See the details.` : reason}${doubt}`;
  return ApplicationFailure.nonRetryable(message, `holdpoint-${is}`, { task, reason });
}

/** One attempt of a guarded activity. `activity` is the team's own code. Without it, this confirms a call that has failed. */
export async function runGuarded(
  runtime: Runtime,
  guard: Guard,
  invocation: Invocation,
  activity?: Activity,
): Promise<unknown> {
  const context = Context.current();
  const call = callOf(invocation, !activity);
  let ended: (Ended & { declined?: boolean }) | undefined;

  // The guard's own time must not count as the activity's silence.
  const { heartbeatTimeoutMs } = context.info;
  const beat = heartbeatTimeoutMs
    ? setInterval(() => context.heartbeat(context.info.heartbeatDetails), heartbeatTimeoutMs / 5)
    : undefined;

  async function run(activity: Activity, input: unknown, isResent: boolean): Promise<unknown> {
    clearInterval(beat);
    // An interceptor may have made more of the arguments than the store can keep, such as a date of a string.
    const isEdited = digest(inputOf(argsOf(input), carrier)) !== digest(call.input);
    const args = isEdited ? argsOf(input) : invocation.args;
    const value = await activity(args).catch((error: unknown) => {
      const declined = askRule(() => guard.notApplied?.(error, ...args)) === true;
      ended = { returned: false, error, declined };
      if (!declined) throw error;
      // Temporal counts and spaces these attempts, unless an earlier one is still in doubt.
      const retry = isResent
        ? { retry: isRetryable(error) }
        : { retry: isRetryable(error) && !isLastAttempt(), retryAfter: 0 };
      throw new NotApplied(summarise(error), { cause: error, ...retry });
    });
    ended = { returned: true, value };
    return carrier.store(value);
  }

  async function attempt(): Promise<{ task: string; answer: Answer }> {
    const { id: task } = await taskOf(runtime, call);
    const execution = executionOf(runtime, task, { ...call.attempt, run: activity && run.bind(undefined, activity) });
    if (!(await enter(execution, call))) await startWorkflow(execution, call.activity);
    const answer = await attemptCall(execution, call, () => ended?.declined === true);
    await withClient(Context.current(), (client) => wake(client, task));
    return { task, answer };
  }

  // A failure of the guard's own must not reach the workflow, which would take it for the activity's.
  const { task, answer } = await attempt().catch((error: unknown) => {
    const cause = error instanceof HoldpointError ? error.code : error instanceof Rollback ? error.reply.kind : 'error';
    context.log.warn('The guard could not use the store or Temporal. Run `holdpoint doctor`.', { cause });
    return { task: undefined, answer: undefined };
  });
  clearInterval(beat);
  if (ended?.returned && answer) return ended.value;
  if (answer?.is === 'done') return carrier.restore(answer.result);
  if (ended?.returned === false && answer?.is === 'declined') throw ended.error;
  if (context.cancellationDetails?.cancelRequested) return context.cancelled;
  throw task && answer && 'reason' in answer ? failureOf(runtime, task, answer) : held(invocation, task);
}

/** Cancels the task of a call that its workflow has cancelled, if it has one. */
export async function withdrawGuarded(runtime: Runtime, invocation: Invocation): Promise<void> {
  const call = callOf(invocation);
  const { id, exists } = await taskOf(runtime, call);
  if (!exists) return;
  const execution = executionOf(runtime, id, call.attempt);
  if (!(await withdraw(execution, call))) await startWorkflow(execution, call.activity);
  await withClient(Context.current(), (client) => wake(client, id));
}
