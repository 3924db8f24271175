import { randomUUID } from 'node:crypto';
import { Context } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { ActivityCall, Reply, TaskActivities } from '../protocol/calls';
import { SEARCH_ATTRIBUTES } from '../protocol/names';
import type { Execution, Runtime } from '../engine/runtime';
import { serveCall } from '../engine/serve';
import { keepBeating } from './heartbeat';
import { post, wake } from './post';

const RECHECK_SEARCH_ATTRIBUTES = 60_000;

function executionOf(runtime: Runtime, context: Context): Execution & { end: (cancelRequested?: boolean) => void } {
  const { workflowExecution, taskQueue } = context.info;
  if (!workflowExecution) throw new Error("holdpoint's activities run only for its workflows.");
  const { workflowId: task, runId: run } = workflowExecution;
  const [interrupt, abandon] = [new AbortController(), new AbortController()];
  function end(cancelRequested?: boolean) {
    if (cancelRequested) interrupt.abort();
    abandon.abort();
  }
  context.cancellationSignal.addEventListener('abort', () => {
    const { cancelRequested, workerShutdown } = context.cancellationDetails ?? {};
    // A worker that is shutting down finishes its steps, whatever its grace time.
    if (!workerShutdown || cancelRequested) end(cancelRequested);
  });
  const warn = (message: string) => void context.log.warn(message);
  return {
    runtime,
    task,
    run,
    taskQueue,
    id: randomUUID(),
    interrupt: interrupt.signal,
    abandon: abandon.signal,
    end,
    stopping: () => context.cancellationSignal.aborted || abandon.signal.aborted,
    wake: (whom = task) => wake(context.client, whom).catch(() => warn('The task could not be woken.')),
    warn,
  };
}

/** Asks by searching, which needs no operator's rights and so works on Temporal Cloud too. */
async function hasSearchAttributes(client: Client): Promise<boolean> {
  const query = Object.values(SEARCH_ATTRIBUTES)
    .map(({ name }) => `${name} = 'none'`)
    .join(' AND ');
  return client
    .withDeadline(Date.now() + 3000, () => client.workflow.count(query))
    .then(
      () => true,
      () => false,
    );
}

/** The activities of the `agentTask` workflow. They differ only in the names that Temporal shows. `isShared` says that the worker's heartbeat throttle is not holdpoint's. */
export function taskActivities(runtime: Runtime, isShared = false): TaskActivities {
  let searchable: { answer: Promise<boolean>; at: number } | undefined;
  function isSearchable(client: Client): Promise<boolean> {
    if (!searchable || Date.now() - searchable.at > RECHECK_SEARCH_ATTRIBUTES)
      searchable = { answer: hasSearchAttributes(client), at: Date.now() };
    return searchable.answer;
  }

  function serve(call: ActivityCall): Promise<Reply> {
    const context = Context.current();
    const { client } = context;
    const execution = executionOf(runtime, context);
    const stopBeating = keepBeating(context, isShared ? execution.end : undefined);
    return serveCall(execution, call, {
      hasSearchAttributes: () => isSearchable(client),
      post: (message) => post(client, execution, message),
    }).finally(stopBeating);
  }

  return {
    holdpointOpen: serve,
    holdpointCommand: serve,
    holdpointSync: serve,
    holdpointDeliver: serve,
    holdpointPlan: serve,
    holdpointStep: serve,
  };
}
