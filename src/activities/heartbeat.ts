import type { Context } from '@temporalio/activity';
import { ActivityCancelledError, ActivityNotFoundError } from '@temporalio/client';

/** An abort reaches a step in the answer to a heartbeat, so one must get to the server this often. */
export const beatInterval = (timeout: number) => Math.min(timeout / 4, 1000);

/**
 * Heartbeats until the returned function is called. Given `onEnd`, it also goes round the worker's throttle, which would hold
 * each beat back for most of the timeout, and says when Temporal asks the activity to stop or has stopped waiting for it.
 */
export function keepBeating(context: Context, onEnd?: (cancelRequested: boolean) => void): () => void {
  const { heartbeatTimeoutMs: timeout, taskToken } = context.info;
  if (!timeout) return () => undefined;
  const timers = [setInterval(() => context.heartbeat(), Math.min(timeout / 5, 500))];
  let sending: Promise<unknown> | undefined;
  const send = () =>
    context.client.activity.heartbeat(taskToken).catch((error: unknown) => {
      const isCancel = error instanceof ActivityCancelledError;
      if (timers.length > 0 && (isCancel || error instanceof ActivityNotFoundError)) onEnd?.(isCancel);
    });
  if (onEnd)
    timers.push(
      setInterval(() => void (sending ??= send().finally(() => (sending = undefined))), beatInterval(timeout)),
    );
  return () => timers.splice(0).forEach(clearInterval);
}
