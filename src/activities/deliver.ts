import { WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError, type Client } from '@temporalio/client';
import type { Call, Reply } from '../protocol/calls';
import { messageOf } from '../protocol/errors';
import { staticMetadata } from '../protocol/markdown';
import { NOTICE_SIGNAL, NOTICE_WORKFLOW, TASK_WORKFLOW, WAKE_SIGNAL } from '../protocol/names';
import type { Notice } from '../protocol/notice';
import type { Letter } from '../store/records';
import type { Host } from './runtime';
import { transact } from './transact';

const BATCH = 200;

export function postNotice({ workflow }: Client, taskQueue: string, notice: Notice): Promise<unknown> {
  const workflowId = `holdpoint-notice/${notice.subject}`;
  return workflow.signalWithStart(NOTICE_WORKFLOW, {
    workflowId,
    taskQueue,
    signal: NOTICE_SIGNAL,
    signalArgs: [notice],
  });
}

function post(client: Client, { task, taskQueue, run }: Host, letter: Letter): Promise<unknown> {
  const { workflow } = client;
  switch (letter.kind) {
    case 'wake':
      return workflow.getHandle(letter.task).signal(WAKE_SIGNAL);
    case 'command':
      return workflow.getHandle(letter.task).signal(letter.name, letter.payload);
    case 'start':
      // Not a Temporal child workflow: it must outlive its parent's resets and restores, and the store ties the two.
      return workflow.start(TASK_WORKFLOW, {
        workflowId: letter.task,
        taskQueue,
        args: [{ agent: letter.agent, existing: {} }],
        ...staticMetadata(letter.agent),
      });
    case 'notice':
      return postNotice(client, taskQueue, letter.notice);
    case 'cancel':
      // Temporal shows a workflow as cancelled only if that was requested.
      return workflow.getHandle(task, run).cancel();
  }
}

/** Hands the task's outbox to Temporal, in order and at least once. */
export async function deliver(host: Host, call: Call<'deliver'>, client: Client): Promise<Reply> {
  const { store } = host.runtime;
  const task = store.id === call.known?.store ? await store.read((db) => db.tasks.get(host.task)) : undefined;
  const letters = task?.run === host.run ? task.outbox.slice(0, BATCH) : [];
  const sent = new Set<string>();
  const stuck = new Set<boolean>();
  let problem: string | undefined;
  for (const letter of letters) {
    // Notices keep their order and so do the rest, but neither waits for the other.
    const isNotice = letter.kind === 'notice';
    if (stuck.has(isNotice)) continue;
    try {
      await post(client, host, letter);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError || error instanceof WorkflowExecutionAlreadyStartedError)) {
        problem = `Temporal did not take a ${letter.kind} from the task: ${messageOf(error)}. The task keeps trying.`;
        stuck.add(isNotice);
        continue;
      }
    }
    sent.add(letter.n);
  }
  const { reply } = await transact(host, call, (turn) => {
    turn.task.outbox = turn.task.outbox.filter(({ n }) => !sent.has(n));
  });
  return reply.kind === 'done' && problem ? { ...reply, problem } : reply;
}
