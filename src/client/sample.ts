import { fromPayloadsAtIndex, type Payload } from '@temporalio/common';
import { STORE_MEMO, TASK_WORKFLOW } from '../protocol/names';
import { decodePayloads } from '../store/encoding';
import type { Link } from './link';

export interface Sampled {
  task: string;
  /** The id of the store that the task names: `null` if this client's codecs cannot read it. */
  store: string | null;
}

/** Which stores the newest running tasks use, on one task queue or in the whole namespace. */
export function sampleStores(link: Link, pageSize: number, taskQueue?: string): Promise<Sampled[]> {
  const onQueue = taskQueue === undefined ? '' : ` AND TaskQueue = ${JSON.stringify(taskQueue)}`;
  const query = `WorkflowType = '${TASK_WORKFLOW}' AND ExecutionStatus = 'Running'${onQueue}`;
  return link.ask(async ({ workflowService, options: { namespace, loadedDataConverter } }) => {
    async function decode(payload: Payload): Promise<string> {
      const payloads = await decodePayloads([payload], loadedDataConverter.payloadCodecs);
      return fromPayloadsAtIndex(loadedDataConverter.payloadConverter, 0, payloads);
    }
    // Not `workflow.list`, which fails as a whole if any task in the namespace was started with another codec.
    const { executions } = await workflowService.listWorkflowExecutions({ namespace, query, pageSize });
    const sample: Sampled[] = [];
    for (const { execution, memo } of executions) {
      const payload = memo?.fields?.[STORE_MEMO];
      if (payload) sample.push({ task: execution?.workflowId ?? '', store: await decode(payload).catch(() => null) });
    }
    return sample;
  });
}
