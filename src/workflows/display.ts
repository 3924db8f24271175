import { upsertMemo, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import { SEARCH_ATTRIBUTES, START_MEMO, STORE_MEMO } from '../protocol/names';
import type { State } from './machine';

/** Keeps what Temporal lists and shows in step with the task. An upsert is a command, so changing when one is made breaks replay. */
export function display(before: State, { known, mirror, settings }: State): void {
  if (!mirror || mirror === before.mirror) return;
  if (known && !before.known) upsertMemo({ [STORE_MEMO]: known.store, [START_MEMO]: settings?.fingerprint });
  // Upserting an attribute that is not registered would wedge the workflow.
  if (!settings?.searchable) return;
  const { agent, status, holds } = mirror.head;
  const wanted = [
    { key: SEARCH_ATTRIBUTES.agent, value: agent.name },
    { key: SEARCH_ATTRIBUTES.status, value: status },
    {
      key: SEARCH_ATTRIBUTES.holds,
      value: holds.length > 0 ? [...new Set(holds.map(({ kind }) => kind))].sort() : null,
    },
  ] as const;
  const current = workflowInfo().typedSearchAttributes;
  const changed = wanted.filter(({ key, value }) => String(current.get(key) ?? null) !== String(value));
  if (changed.length > 0) upsertSearchAttributes(changed);
}
