import { HoldpointError, Refusal, type HoldpointClient, type TaskHandle } from '../client';
import { Denial } from '../http/denial';
import { shortId } from '../protocol/digest';
import type { Conversation } from './conversation';
import type { Answer } from './request';

// What a user can have the task do.

const PATIENCE = '20s';

export const hasCode = (error: unknown, ...codes: string[]) =>
  error instanceof HoldpointError && codes.includes(error.code);
const isQueued = (error: unknown) => error instanceof HoldpointError && error.tookEffect === 'queued';

export const chatEnded = () =>
  new Denial(409, 'task-ended', 'This chat has ended, so nothing was sent. Start a new one.');

/** The reply's stream waits for the message in any case, so one that is only queued will do. */
export async function say(task: TaskHandle, by: string, { id, text }: { id: string; text: string }): Promise<void> {
  await task.message(text, { id, by, timeout: PATIENCE }).catch((error: unknown) => {
    if (!isQueued(error)) throw hasCode(error, 'task-ended') ? chatEnded() : error;
  });
}

/** The server's own record says which requests are open, and which of them are the user's. */
export async function answer(
  client: HoldpointClient,
  conversation: Conversation,
  by: string,
  answers: Answer[],
): Promise<void> {
  const open = [...new Map(answers.map((given) => [given.request, given])).values()].flatMap((given) => {
    const request = conversation.requests.get(given.request.replace(/\.\d+$/, ''));
    return request && !request.isAnswered ? [{ ...given, ...request }] : [];
  });
  if (open.some(({ isTheirs }) => !isTheirs))
    throw new Denial(403, 'not-an-approver', 'That request is for someone else to decide. Nothing was changed.');
  for (const { task, id, approved, reason } of open) {
    const options = { by, reason, authenticated: true, id: shortId('chat', id, approved), timeout: PATIENCE } as const;
    const asker = client.task(task);
    await (approved ? asker.approve(id, options) : asker.reject(id, options)).catch((error: unknown) => {
      if (isQueued(error))
        throw new Denial(503, 'queued', 'Your answer is queued. Reload the chat in a while to see what came of it.');
      // The stream shows what was decided instead.
      if (!hasCode(error, 'already-decided', 'request-changed', 'task-ended')) throw error;
    });
  }
}

export async function stop(task: TaskHandle, by: string): Promise<void> {
  await task.interrupt({ by, timeout: PATIENCE }).catch((error: unknown) => {
    if (error instanceof Refusal && error.code === 'invalid-command')
      throw new Denial(
        409,
        'invalid-command',
        'This agent cannot be stopped in the middle of a reply. Send it a message.',
      );
    if (!isQueued(error) && !hasCode(error, 'task-ended', 'unknown-task')) throw error;
  });
}
