import type { WorkflowInternalsInterceptor } from '@temporalio/workflow';

/**
 * A query that waits for a worker comes with the history as it then stands, which can end in events that no workflow task has
 * completed. The SDK applies those and keeps the run cached, so the task that follows brings only the rest of its events.
 * A replay brings them all at once, signals first, and would issue other commands. So a run that was shown half a task
 * gives up when more comes: Temporal drops it from the cache and tries again from the history.
 */
export function refuseSplitTasks(): WorkflowInternalsInterceptor {
  /** How long the history was at the last activation, if that was replayed. */
  let replayedTo: number | null | undefined;
  let split = false;
  return {
    activate(input, next) {
      const { jobs, isReplaying, historyLength } = input.activation;
      if (jobs?.every(({ queryWorkflow }) => queryWorkflow)) {
        // A completed workflow task has events after it. Queries come last, so a fresh replay is never refused.
        split ||= historyLength === replayedTo;
      } else if (split) {
        throw new Error('A query ran ahead of the workflow task. The worker replays the history: nothing is lost.');
      } else {
        replayedTo = isReplaying ? historyLength : undefined;
      }
      next(input);
    },
  };
}
