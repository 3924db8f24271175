import type { Client } from '@temporalio/client';

export interface Run {
  /** The size of its history, as the server counts it. */
  bytes: number;
}

/** Every run of a task's workflow, oldest first. */
export async function runsOf(client: Client, workflowId: string): Promise<Run[]> {
  const runs: Run[] = [];
  let runId: string | undefined;
  do {
    const { historySize = 0, runId: id } = await client.workflow.getHandle(workflowId, runId).describe();
    runs.unshift({ bytes: historySize });
    const { history } = await client.workflowService.getWorkflowExecutionHistory({
      namespace: client.options.namespace,
      execution: { workflowId, runId: id },
      maximumPageSize: 1,
    });
    runId = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.continuedExecutionRunId ?? undefined;
  } while (runId);
  return runs;
}
