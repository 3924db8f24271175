import type { Client } from '@temporalio/client';
import { arrayFromPayloads, type Payload } from '@temporalio/common';
import type { Reply, View } from '../protocol/calls';
import { isObject } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { decodePayloads } from '../store/encoding';
import type { TaskWorkflow } from './workflow';

// What a run's history says, for when no worker can be asked.

/** Replies overtake each other, but by no more than the calls that can be under way at once. */
const RECENT = 2 * LIMITS.inFlight;

async function decode({ options }: Client, payloads: Payload[]): Promise<unknown[]> {
  const { payloadCodecs, payloadConverter } = options.loadedDataConverter;
  return arrayFromPayloads(payloadConverter, await decodePayloads(payloads, payloadCodecs));
}

function readPage({ link, id }: TaskWorkflow, runId: string, maximumPageSize: number, nextPageToken?: Uint8Array) {
  const request = { namespace: link.namespace, execution: { workflowId: id, runId }, maximumPageSize, nextPageToken };
  return link.ask(({ workflowService }) => workflowService.getWorkflowExecutionHistory(request));
}

export async function argumentsOf(workflow: TaskWorkflow, runId: string): Promise<unknown[]> {
  const { history } = await readPage(workflow, runId, 1);
  const payloads = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
  return decode(await workflow.link.temporal(), payloads);
}

/** The latest that a run heard of its task: from its activities, or else from the run before it. */
export async function lastSeen(workflow: TaskWorkflow, runId: string): Promise<Partial<Pick<View, 'known' | 'head'>>> {
  const client = await workflow.link.temporal();
  const results: Payload[][] = [];
  let token: Uint8Array | undefined;
  do {
    const { history, nextPageToken } = await readPage(workflow, runId, 1000, token);
    for (const event of history?.events ?? []) {
      const { payloads } =
        event.activityTaskCompletedEventAttributes?.result ??
        event.markerRecordedEventAttributes?.details?.result ??
        {};
      if (payloads) results.push(payloads);
    }
    token = nextPageToken;
  } while (token?.length);

  const views: Partial<Pick<View, 'known' | 'head'>>[] = [];
  for (const payloads of results.toReversed()) {
    // A payload that cannot be decoded may be the very reason that the run was terminated.
    const [reply] = (await decode(client, payloads).catch(() => [])) as (Reply | undefined)[];
    if (reply?.kind === 'done' && views.push(reply.view) === RECENT) break;
  }
  const [, carry] = views.length > 0 ? [] : await argumentsOf(workflow, runId).catch(() => []);
  if (isObject(carry)) views.push(carry);
  return views.sort((a, b) => (b.known?.revision ?? 0) - (a.known?.revision ?? 0))[0] ?? {};
}
