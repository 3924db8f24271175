import { randomUUID } from 'node:crypto';
import { Context } from '@temporalio/activity';
import { WorkflowNotFoundError, type Client } from '@temporalio/client';
import type { ActivityCall, Reply, TaskActivities } from '../protocol/calls';
import { SEARCH_ATTRIBUTES } from '../protocol/names';
import type { Execution, Runtime } from '../engine/runtime';
import { serveCall } from '../engine/serve';
import { keepBeating } from './heartbeat';
import { post, wake, withClient } from './post';

const RECHECK_SEARCH_ATTRIBUTES = 60_000;

/** Whether the activity's run was closed from outside. If Temporal cannot say, it is taken to be open. */
function wasClosed({ workflow }: Client, task: string, run: string): Promise<boolean> {
  return workflow
    .getHandle(task, run)
    .describe()
    .then(
      ({ status }) => status.name === 'TERMINATED' || status.name === 'TIMED_OUT',
      (error: unknown) => error instanceof WorkflowNotFoundError,
    );
}

function executionOf(runtime: Runtime, context: Context): Execution {
  const { workflowExecution, taskQueue } = context.info;
  if (!workflowExecution) throw new Error("holdpoint's activities run only for its workflows.");
  const { workflowId: task, runId: run } = workflowExecution;
  const [interrupt, abandon] = [new AbortController(), new AbortController()];
  const warn = (message: string) => void context.log.warn(message);
  function stop(how: 'interrupt' | 'abandon') {
    if (how === 'interrupt') interrupt.abort();
    abandon.abort();
  }
  const execution: Execution = {
    runtime,
    task,
    run,
    taskQueue,
    id: randomUUID(),
    interrupt: interrupt.signal,
    abandon: abandon.signal,
    stop,
    stopping: () => context.cancellationSignal.aborted || abandon.signal.aborted,
    wake: (whom = task) =>
      withClient(context, (client) => wake(client, whom)).catch(() => warn('The task could not be woken.')),
    warn,
  };
  context.cancellationSignal.addEventListener('abort', () => {
    const { cancelRequested, workerShutdown } = context.cancellationDetails ?? {};
    if (cancelRequested) return stop('interrupt');
    // A worker that is shutting down finishes its steps, whatever its grace time.
    if (workerShutdown) return;
    // A terminate looks the same from here as a timeout, after which the store says whether to go on.
    execution.unheard = true;
    void withClient(context, (client) => wasClosed(client, task, run)).then((closed) => closed && stop('abandon'));
  });
  return execution;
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

/** The activities of the `agentTask` workflow. They differ only in the names that Temporal shows. */
export function taskActivities(runtime: Runtime): TaskActivities {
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
    const stopBeating = keepBeating(context);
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
