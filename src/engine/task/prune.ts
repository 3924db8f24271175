import { nextEntry } from '../../protocol/audit';
import { newInventory } from '../../protocol/inventory';
import { hasEnded } from '../../protocol/status';
import { iso } from '../../protocol/time';
import type { Log } from '../../store/log';
import type { TaskRecord } from '../../store/records';
import type { Db } from '../../store/store';
import { familyOf, findTask } from '../../store/tasks';

/** Why an ended task's records are still needed, if they are. */
export async function whyKeep(db: Db, { head, ancestors, outbox }: TaskRecord): Promise<string | undefined> {
  for (const { task } of ancestors) {
    const ancestor = await findTask(db, task);
    if (ancestor && !hasEnded(ancestor.head.status)) return `Its parent task ${task} has not ended.`;
  }
  // The ledger is asked, and not the task's holds: it goes on learning after the task has ended.
  for (const step of head.pending) {
    const entry = step.doubt && step.key !== undefined && (await db.effects.get(step.key));
    if (entry && !entry.applied && entry.open.length > 0) return `The outcome of step ${step.name} is in doubt.`;
  }
  for (const { doc: entry, key } of await db.effects.scan({ task: head.task })) {
    if (!entry) return `The ledger's entry for key ${key.key} cannot be read.`;
    if (!entry.applied && entry.open.length > 0) return `The outcome of step ${entry.step} is in doubt.`;
    if (entry.evidence.some(({ contradicts }) => contradicts))
      return `Step ${entry.step} reported success after it had been answered with "not applied".`;
  }
  return outbox.length > 0 ? 'It still has notices or signals to deliver.' : undefined;
}

/** Leaves what a repeated start needs: the task's record, with a log that holds only its result. The ledger is not touched. */
export async function pruneTask(db: Db, task: TaskRecord, { inventory: { result } }: Log, by?: string): Promise<void> {
  const id = task.head.task;
  for (const table of [db.changes, db.checkpoints, db.audit, db.verdicts]) table.delete({ task: id });
  if (await db.has('bases')) db.bases.delete({ task: id });
  if (await db.has('events')) db.events.delete({ family: familyOf(id), task: id });
  db.changes.put({ task: id, n: task.changes, change: { replace: { ...newInventory(), result } } });
  const entry = nextEntry(task.audit, id, iso(db.now), { type: 'pruned', previous: task.audit.hash }, { by });
  db.audit.put(entry);
  db.tasks.put({
    ...task,
    head: { ...task.head, pending: [], planning: undefined },
    ...{ stamps: [], repeats: {}, base: task.changes, changes: task.changes + 1 },
    audit: { entries: entry.n, hash: entry.hash },
    revision: task.revision + 1,
    pruned: db.now,
  });
}
