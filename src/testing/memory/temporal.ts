import {
  ApplicationFailure,
  defaultPayloadConverter,
  TerminatedFailure,
  WorkflowExecutionAlreadyStartedError,
  WorkflowFailedError,
  WorkflowNotFoundError,
  type Client,
} from '@temporalio/client';
import type { Standing } from '../../protocol/calls';
import type { FleetRef } from '../../protocol/fleet';
import * as names from '../../protocol/names';
import type { Notice } from '../../protocol/notice';
import { checkpointOf, standingOf } from '../../workflows/queries';
import { overTheWire } from './activity';
import { FleetWorkflow } from './fleet-workflow';
import type { Runner } from './runner';
import type { TaskWorkflow } from './task-workflow';

/** How long one query waits, in real milliseconds, so that its caller can give up. */
const LONGEST_POLL = 250;

interface Start {
  workflowId: string;
  args?: unknown[];
  workflowIdReusePolicy?: string;
  signal?: string;
  signalArgs?: unknown[];
}

function statusOf({ closure, state }: TaskWorkflow): string {
  if (!closure) return 'RUNNING';
  if (closure.type === 'terminate') return 'TERMINATED';
  return closure.type === 'refuse' ? 'FAILED' : (state.snapshot?.head.status.toUpperCase() ?? 'FAILED');
}

function outcomeOf({ closure, state }: TaskWorkflow): unknown {
  const { status, error = '' } = state.snapshot?.head ?? {};
  if (closure?.type === 'end' && status === 'completed') return overTheWire(state.snapshot?.excerpt.result ?? null);
  const cause =
    closure?.type === 'terminate'
      ? new TerminatedFailure('Workflow execution terminated')
      : closure?.type === 'refuse'
        ? ApplicationFailure.nonRetryable(closure.headline, closure.code, closure.message)
        : ApplicationFailure.nonRetryable(error, `task-${status}`, error);
  throw new WorkflowFailedError('Workflow execution failed', cause, undefined);
}

/** Whether a client that waits for the verdict on `id`, or with none for the task to rest, would stop at this answer. */
function isConclusive({ status, queued }: Standing, id: unknown): boolean {
  return !queued && status !== undefined && status !== 'draining' && (id !== undefined || status !== 'running');
}

/** As much of Temporal's client as holdpoint uses, on a runner. So holdpoint's own client works in memory unchanged. */
export function temporalOn(runner: Runner): Client {
  const { tasks, fleets } = runner;
  const lastAnswers = new WeakMap<TaskWorkflow, string>();

  function find(id: string, { running = false } = {}): TaskWorkflow {
    const task = tasks.get(id);
    if (task && !(running && task.closure)) return task;
    throw new WorkflowNotFoundError('workflow not found', id, undefined);
  }

  async function start(type: string, options: Start): Promise<void> {
    const { workflowId: id, args = [], signal = names.WAKE_SIGNAL, signalArgs = [] } = overTheWire(options);
    if (type === names.NOTICE_WORKFLOW) return runner.notify(signalArgs[0] as Notice);
    if (type === names.FLEET_WORKFLOW) {
      const fleet = fleets.get(id) ?? new FleetWorkflow(runner, id, (args[0] as { existing: FleetRef }).existing.id);
      fleets.set(id, fleet);
      return fleet.signal(signal, signalArgs[0]);
    }
    const old = tasks.get(id);
    if (old && (!old.closure || options.workflowIdReusePolicy === 'REJECT_DUPLICATE'))
      throw new WorkflowExecutionAlreadyStartedError('Workflow execution already started', id, type);
    const task = runner.createWorkflow(id, args[0]);
    tasks.set(id, task);
    task.happen({ type: 'start' });
  }

  /** A client that asks again, having had this answer, is waiting for another. That is what lets the clock skip ahead. */
  async function standing(task: TaskWorkflow, id: unknown): Promise<Standing> {
    const answer = () => standingOf(task.state, id);
    const isPolling = lastAnswers.get(task) === JSON.stringify([id, answer()]);
    const giveUp = performance.now() + LONGEST_POLL;
    while (isPolling && !task.closure && !isConclusive(answer(), id) && performance.now() < giveUp) {
      await runner.waitOn(task);
      // An outage may last, and its retries must not run the clock on by days.
      if (answer().problem) break;
    }
    lastAnswers.set(task, JSON.stringify([id, answer()]));
    return answer();
  }

  const getHandle = (id: string) => ({
    signal: async (name: string, input?: unknown) =>
      (fleets.get(id) ?? find(id, { running: true })).signal(name, overTheWire(input)),
    cancel: async () => find(id, { running: true }).cancel(),
    async query(name: string, argument?: unknown) {
      await runner.idle();
      const task = find(id);
      return overTheWire(
        name === names.VERDICT_QUERY ? await standing(task, argument) : checkpointOf(task.state, id, task.agent),
      );
    },
    async describe() {
      await runner.idle();
      const task = find(id);
      const { known, settings } = task.state;
      const memo = known && { [names.STORE_MEMO]: known.store, [names.START_MEMO]: settings?.fingerprint };
      const about = { workflowId: id, runId: task.run, type: names.TASK_WORKFLOW, taskQueue: names.DEFAULT_TASK_QUEUE };
      return { ...about, memo, status: { name: statusOf(task) } };
    },
    async result() {
      await runner.idle();
      while (!find(id).closure) await runner.waitOn(find(id));
      return outcomeOf(find(id));
    },
  });

  return {
    options: {
      namespace: runner.store.namespace,
      loadedDataConverter: { payloadCodecs: [], payloadConverter: defaultPayloadConverter },
    },
    withDeadline: <T>(_: number, call: () => Promise<T>) => call(),
    withAbortSignal: <T>(_: AbortSignal, call: () => Promise<T>) => call(),
    workflow: { start, signalWithStart: start, getHandle },
    workflowService: {
      describeTaskQueue: async () => ({ pollers: [{}] }),
      getWorkflowExecutionHistory: async () => ({}),
      listWorkflowExecutions: async () => ({ executions: [] }),
    },
  } as unknown as Client;
}
