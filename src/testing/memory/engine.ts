import type { Client } from '@temporalio/client';
import { post, postNotice, wake } from '../../activities/post';
import { openTelemetry } from '../../activities/tracing';
import type { Clock } from '../../engine/clock';
import { openGate } from '../../engine/gate/fleet-holds';
import { sweepFleet, type Sweeper } from '../../engine/gate/sweep';
import { createRuntime, Rollback, type Execution as TaskExecution, type Runtime } from '../../engine/runtime';
import { serveCall } from '../../engine/serve';
import { supervise, vouchers } from '../../engine/task/running';
import type { Reply } from '../../protocol/calls';
import { messageOf, Refusal } from '../../protocol/errors';
import type { Swept } from '../../protocol/fleet';
import { DEFAULT_TASK_QUEUE } from '../../protocol/names';
import type { Activity } from './activity';

// The one place where the in-memory runner and the simulator import the engine.

export { createRuntime, openTelemetry, supervise, vouchers, type Clock, type Runtime };

/** One execution of an activity on a worker. */
export interface Execution extends Pick<TaskExecution, 'runtime' | 'id' | 'interrupt' | 'abandon' | 'stop' | 'warn'> {
  temporal: Client;
}

/** Whether the engine threw this on purpose, to roll a transaction back. */
export function isDeliberate(error: unknown): boolean {
  return error instanceof Rollback || error instanceof Refusal;
}

/** Runs the engine for one activity. Like the real adapters, it answers with its errors and never throws. */
export async function serve(
  { workflow, run, call }: Activity,
  { temporal, ...given }: Execution,
): Promise<Reply | Swept> {
  const { runtime, abandon, warn } = given;
  if (call.kind === 'sweep') {
    const sweeper: Sweeper = {
      runtime,
      workflow,
      wake: (task) => wake(temporal, task),
      postNotice: (queue, notice) => postNotice(temporal, queue, notice),
    };
    try {
      if (call.resume) await openGate(runtime.store, call.fleet, call.resume);
      return await sweepFleet(sweeper, call.fleet, call.sweep);
    } catch (error) {
      return {
        kind: 'blocked',
        problem: `The store could not be used: ${messageOf(error)}. The workflow keeps trying.`,
      };
    }
  }
  const execution: TaskExecution = {
    ...given,
    task: workflow,
    run,
    taskQueue: DEFAULT_TASK_QUEUE,
    stopping: () => abandon.aborted,
    wake: (task = workflow) => wake(temporal, task).catch(() => warn('The task could not be woken.')),
  };
  return serveCall(execution, call, {
    hasSearchAttributes: () => Promise.resolve(false),
    post: (message) => post(temporal, execution, message),
  });
}
