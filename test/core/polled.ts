import { eventually, type rig } from '../support/rig';

const WORKFLOW_QUEUE = 1;

/** Waits until Temporal lists the rig's worker. Before that, a start by name does not wait for its input to be checked. */
export async function polled({ temporal, config }: Pick<Awaited<ReturnType<typeof rig>>, 'temporal' | 'config'>) {
  const queue = { namespace: 'default', taskQueue: { name: config.taskQueue }, taskQueueType: WORKFLOW_QUEUE };
  await eventually(async () => (await temporal.workflowService.describeTaskQueue(queue)).pollers.length > 0);
}
