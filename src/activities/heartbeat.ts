import type { Context } from '@temporalio/activity';

/**
 * Heartbeats until the returned function is called. The worker's throttle lets few of them through, and Temporal Cloud
 * bills each that it gets, so a step that ends within a quarter of the timeout sends none.
 */
export function keepBeating(context: Context): () => void {
  const timeout = context.info.heartbeatTimeoutMs;
  if (!timeout) return () => undefined;
  const timer = setInterval(() => context.heartbeat(), timeout / 4);
  return () => clearInterval(timer);
}
