import type { WorkflowInternalsInterceptor } from '@temporalio/workflow';
import { STALE_RUN } from '../protocol/names';

/**
 * A query that waits for a worker comes with the history as it then stands, which can end in events that no workflow task has
 * taken yet. The SDK applies those and keeps the run cached, so the task that follows brings only the rest of its events.
 * A replay brings them all at once, signals first, and would issue other commands. So a run that was shown half a task
 * gives up when more comes: Temporal drops it from the cache and at once tries again from the history.
 */
export function refuseSplitTasks(): WorkflowInternalsInterceptor {
  let last: { time: number; events: number } | undefined;
  let looksEarly = false;
  let split = false;
  return {
    activate(input, next) {
      const { jobs, isReplaying, historyLength } = input.activation;
      if (jobs?.every(({ queryWorkflow }) => queryWorkflow)) {
        // Only once a query has followed, so that a fresh replay is never refused.
        split ||= looksEarly;
      } else if (split) {
        throw new Error(STALE_RUN);
      } else {
        const now = { time: Date.now(), events: historyLength ?? 0 };
        // The start of a workflow task is what moves the clock.
        looksEarly = Boolean(isReplaying) && now.time === last?.time && now.events > last.events;
        last = now;
      }
      next(input);
    },
  };
}
