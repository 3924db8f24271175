import type { Context } from '@temporalio/activity';
import { WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError, type Client } from '@temporalio/client';
import { staticMetadata } from '../present/markdown';
import { CALLER_SIGNAL } from '../protocol/guard';
import { NOTICE_SIGNAL, NOTICE_WORKFLOW, TASK_WORKFLOW, WAKE_SIGNAL } from '../protocol/names';
import type { Notice } from '../protocol/notice';
import type { OutboxMessage } from '../store/records';
import type { Execution } from '../engine/runtime';

export const NEVER: AbortSignal = new AbortController().signal;

/** An activity's own client stops working when the activity is cancelled, and its task must still hear what happened. */
export function withClient<T>({ client }: Context, use: (client: Client) => Promise<T>): Promise<T> {
  return client.withAbortSignal(NEVER, () => use(client));
}

export function postNotice({ workflow }: Client, taskQueue: string, notice: Notice): Promise<unknown> {
  const workflowId = `holdpoint-notice/${notice.subject}`;
  return workflow.signalWithStart(NOTICE_WORKFLOW, {
    workflowId,
    taskQueue,
    signal: NOTICE_SIGNAL,
    signalArgs: [notice],
  });
}

/** A workflow that has closed needs no waking. */
export async function wake({ workflow }: Client, id: string): Promise<void> {
  try {
    await workflow.getHandle(id).signal(WAKE_SIGNAL);
  } catch (error) {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  }
}

/** If the workflow has closed, nothing will make the call, so its task is cancelled. */
async function wakeCaller(client: Client, task: string, { workflow, ended }: { workflow: string; ended: boolean }) {
  try {
    await client.workflow.getHandle(workflow).signal(CALLER_SIGNAL + task);
  } catch (error) {
    if (ended || !(error instanceof WorkflowNotFoundError)) throw error;
    await client.workflow.getHandle(task).signal('cancel', { reason: 'its workflow has closed.' });
  }
}

function send(client: Client, { task, taskQueue, run }: Execution, message: OutboxMessage): Promise<unknown> {
  const { workflow } = client;
  switch (message.kind) {
    case 'wake':
      return workflow.getHandle(message.task).signal(WAKE_SIGNAL);
    case 'command':
      return workflow.getHandle(message.task).signal(message.name, message.payload);
    case 'start':
      // Not a Temporal child workflow: it must outlive its parent's resets and restores, and the store ties the two.
      return workflow.start(TASK_WORKFLOW, {
        workflowId: message.task,
        taskQueue,
        args: [{ agent: message.agent, existing: {} }],
        ...staticMetadata(message.agent),
      });
    case 'notice':
      return postNotice(client, taskQueue, message.notice);
    case 'caller':
      return wakeCaller(client, task, message);
    case 'cancel':
      // Temporal shows a workflow as cancelled only if that was requested.
      return workflow.getHandle(task, run).cancel();
  }
}

/** Hands one message of a task's outbox to Temporal. A workflow that is gone, or already started, needs nothing more. */
export async function post(client: Client, execution: Execution, message: OutboxMessage): Promise<void> {
  try {
    await send(client, execution, message);
  } catch (error) {
    if (!(error instanceof WorkflowNotFoundError || error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  }
}
