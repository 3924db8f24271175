import type { Hold } from '../protocol/checkpoint';
import { digest } from '../protocol/digest';
import { hasEnded } from '../protocol/status';
import { ignoreDamage } from './encoding';
import type { MemoRecord, TaskRecord } from './records';
import type { Db } from './store';
import { shownHolds } from './tasks';
import { hasOlderWorker, TRIPWIRE } from './workers';

// Tags and holds are inside each task's encoded record, where the database cannot select by them. The `labels` table is
// their index. It may name a task that no longer fits, so a reader checks the record too.

/** The memo that says how far the index has been filled: to the end (`true`), or down to the task that it names. */
export const LABELLED = 'labelled';

/** Hashed, since a tag is otherwise stored only through the codec. */
export const labelOf = (kind: 'agent' | 'scope' | 'tag' | 'hold' | 'ended', name: string) =>
  digest([kind, name]).slice(0, 16);

/** The label of a task that could not be read when the index was filled, and so may fit any list. */
export const UNREAD = 'unread';

/** Those that a task has all its life. */
export function lastingLabels({ head: { agent, scope, tags } }: TaskRecord): string[] {
  const scopes = scope === undefined ? [] : [labelOf('scope', scope)];
  return [labelOf('agent', agent.name), ...scopes, ...tags.map((tag) => labelOf('tag', tag))];
}

export function holdKinds(task: TaskRecord): Hold['kind'][] {
  return [...new Set(shownHolds(task).map(({ kind }) => kind))];
}

export const DAY = 86_400_000;

/** The label of the tasks that have ended, and were last changed on the day of this time. */
export const endedOn = (time: number) => labelOf('ended', String(Math.floor(time / DAY)));

/** Those that come and go. A task that is running with no hold has none. */
export function passingLabels(task: TaskRecord): string[] {
  const holds = holdKinds(task).map((kind) => labelOf('hold', kind));
  return hasEnded(task.head.status) ? [...holds, endedOn(task.updated)] : holds;
}

/** What `LABELLED` says, unless a worker of 0.1.0, which keeps no labels, has started since. */
export async function labellingProgress(db: Db): Promise<MemoRecord['value'] | undefined> {
  if ((await db.workers.keys({ id: TRIPWIRE })).length === 0) return undefined;
  return (await db.memos.get(LABELLED).catch(ignoreDamage))?.value;
}

export async function isLabelled(db: Db): Promise<boolean> {
  return (await labellingProgress(db)) === true && !(await hasOlderWorker(db));
}
