import { workflowInfo } from '@temporalio/workflow';

// Each run has its own copy of this module.
let long = false;

/** Whether it is time to continue as new. */
export const historyIsLong = (): boolean => long;

/**
 * Reads the server's suggestion as a call begins, and heeds it when the call ends. Events that a query brings ahead of
 * their workflow task (see `split-tasks.ts`) come with an older suggestion than a replay has, so it cannot be heeded at once.
 */
export function notingLength<T>(call: Promise<T>): Promise<T> {
  const { continueAsNewSuggested } = workflowInfo();
  return call.finally(() => (long ||= continueAsNewSuggested));
}
