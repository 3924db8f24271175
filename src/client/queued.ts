import type { Client } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import type { QueuedCommand } from '../present/queued';
import { budgetSchema } from '../protocol/budget';
import { isObject } from '../protocol/json';
import { COMMANDS } from '../protocol/names';
import { iso } from '../protocol/time';
import { decodePayloads } from '../store/encoding';
import type { Link } from './link';
import { isOpen, TaskWorkflow } from './workflow';

/** Of history, read from its end. */
const PAGES = { size: 30, most: 100 };

interface Signal extends QueuedCommand {
  id?: string;
  /** A worker has handed it to the workflow. */
  seen: boolean;
}

/** A payload that cannot be read is still a signal, which the task will judge. */
async function fieldsOf({ options }: Client, payload: Payload | undefined): Promise<Record<string, unknown>> {
  const { payloadCodecs, payloadConverter } = options.loadedDataConverter;
  try {
    const payloads = await decodePayloads(payload ? [payload] : [], payloadCodecs);
    const value: unknown = payloads[0] && payloadConverter.fromPayload(payloads[0]);
    return isObject(value) ? value : {};
  } catch {
    return {};
  }
}

/** Nothing, for limits that the task will refuse. */
function limitsIn(fields: Record<string, unknown>): QueuedCommand['limits'] {
  const given = Object.entries(fields).filter(([name]) => !['id', 'by', 'reason'].includes(name));
  return budgetSchema.safeParse(Object.fromEntries(given)).data;
}

/** Every command that no worker has seen, and the last few that one has. Oldest first. */
async function latestSignals(client: Client, namespace: string, execution: { workflowId: string; runId: string }) {
  const signals: Signal[] = [];
  let seenUpTo: number | undefined;
  let nextPageToken: Uint8Array | undefined;
  for (let pages = 0; pages < PAGES.most && seenUpTo === undefined && nextPageToken?.length !== 0; pages++) {
    const request = { namespace, execution, nextPageToken, maximumPageSize: PAGES.size };
    const page = await client.workflowService.getWorkflowExecutionHistoryReverse(request);
    nextPageToken = page.nextPageToken;
    for (const event of page.history?.events ?? []) {
      seenUpTo ??= event.workflowTaskCompletedEventAttributes?.startedEventId?.toNumber();
      const { signalName, input } = event.workflowExecutionSignaledEventAttributes ?? {};
      const command = COMMANDS.find((name) => name === signalName);
      // A message decides nothing, and there may be thousands.
      if (!command || command === 'message') continue;
      const fields = await fieldsOf(client, input?.payloads?.[0]);
      const text = (name: string) => (typeof fields[name] === 'string' ? fields[name] : undefined);
      signals.unshift({
        ...{ command, id: text('id'), by: text('by'), request: text('request')?.trim() },
        applied: typeof fields.applied === 'boolean' ? fields.applied : undefined,
        edited: fields.input !== undefined,
        limits: command === 'budget' ? limitsIn(fields) : undefined,
        at: iso(Number(event.eventTime?.seconds) * 1000),
        seen: Number(event.eventId) < (seenUpTo ?? 0),
      });
    }
  }
  return signals;
}

async function queuedAt(link: Link, task: string): Promise<QueuedCommand[]> {
  const run = await new TaskWorkflow(link, task).find();
  if (!run || !isOpen(run)) return [];
  const execution = { workflowId: task, runId: run.runId };
  const signals = await link.ask((client) => latestSignals(client, link.namespace, execution));
  if (signals.length === 0) return [];
  const verdicts = await (await link.store()).read((db) => db.verdicts.scan({ task }));
  const judged = new Set(verdicts.map(({ doc }) => doc?.verdict.id));
  // Only the workflow knows the id that it gave to a signal that came without one.
  return signals.flatMap(({ id, seen, ...command }) => ((id === undefined ? seen : judged.has(id)) ? [] : command));
}

/**
 * The commands that Temporal has taken for a task and that have no verdict yet, in the order in which they will be
 * judged. It needs no worker. An ancestor passes on answers to the task's requests, so its answers are listed too.
 */
export async function queuedCommands(link: Link, task: string): Promise<QueuedCommand[]> {
  const parent = /^(.+)\/child-[0-9a-f]{16}$/s.exec(task)?.[1];
  const [own, above] = await Promise.all([queuedAt(link, task), parent ? queuedCommands(link, parent) : []]);
  return [...own, ...above.filter(({ request }) => request)];
}
