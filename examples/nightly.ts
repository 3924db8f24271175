import { ScheduleOverlapPolicy, type Client } from '@temporalio/client';

/** Has Temporal start a task of agent `restock` at 02:00 each night. Run it once. */
export function scheduleRestock(temporal: Client, id: string, input: unknown, taskQueue = 'holdpoint') {
  return temporal.schedule.create({
    scheduleId: id,
    spec: { calendars: [{ hour: 2 }], timezone: 'UTC' },
    policies: {
      // By default, Temporal skips every night on which an earlier run still waits for approval.
      overlap: ScheduleOverlapPolicy.ALLOW_ALL,
      catchupWindow: '6 hours',
    },
    action: {
      type: 'startWorkflow',
      workflowType: 'agentTask',
      // Temporal adds the run's time to this, which gives each task an id of its own.
      workflowId: id,
      taskQueue,
      args: [{ agent: 'restock', input, by: 'schedule', tags: ['nightly'] }],
    },
  });
}
