import { EXCERPT_ENTRIES, type Excerpt, type Tail, type View } from '../protocol/calls';
import type { PendingStep } from '../protocol/checkpoint';
import { patch } from '../protocol/inventory';
import type { Json } from '../protocol/json';

/** The workflow's copy of the task, for its query. It is bounded however long the task runs. */
export interface Snapshot extends Pick<View, 'head' | 'moreHolds' | 'fleets'> {
  pending: PendingStep[];
  excerpt: Excerpt;
}

function extend<Item>(old: Tail<Item> | undefined, added: Tail<Item> | undefined): Tail<Item> | undefined {
  if (!old || !added) return added ?? old;
  const kept = added.from <= old.from + old.items.length ? old.items.slice(0, Math.max(added.from - old.from, 0)) : [];
  const items = [...kept, ...added.items].slice(-EXCERPT_ENTRIES);
  return { from: added.from + added.items.length - items.length, items };
}

function merge(old: Record<string, Json> = {}, changes?: Record<string, Json>): Record<string, Json> {
  if (!changes) return old;
  const entries = { ...old };
  patch(entries, changes);
  return Object.fromEntries(Object.entries(entries).slice(-EXCERPT_ENTRIES));
}

export function updateSnapshot(snapshot: Snapshot | undefined, view: View): Snapshot {
  const old = view.whole ? undefined : snapshot;
  const pending = new Map([...(old?.pending ?? []), ...view.pending].map((step) => [step.name, step]));
  for (const name of view.finished) pending.delete(name);
  const [was, now] = [old?.excerpt ?? {}, view.excerpt];
  return {
    head: view.head,
    moreHolds: view.moreHolds,
    fleets: view.fleets,
    pending: [...pending.values()],
    excerpt: {
      ...was,
      ...now,
      completed: extend(was.completed, now.completed),
      conversation: extend(was.conversation, now.conversation),
      artifacts: merge(was.artifacts, now.artifacts),
      queues: merge(was.queues, now.queues),
      totals: { ...was.totals, ...now.totals },
    },
  };
}
