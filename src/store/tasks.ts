import type { Checkpoint, Head, Hold } from '../protocol/checkpoint';
import { digest, shortId } from '../protocol/digest';
import { HoldpointError } from '../protocol/errors';
import { isObject } from '../protocol/json';
import { blocksTask, holdId } from '../protocol/status';
import { shellWord } from '../present/text';
import type { Locks } from './driver';
import { Log } from './log';
import type { Span, TaskRecord } from './records';
import type { Db } from './store';

/** Hashed, since a step's name may be a model's text and a workflow id goes round the codec. */
export function childId(parent: string, step: string): string {
  return `${parent}/${shortId('child', step)}`;
}

/** The id of the task's outermost ancestor, or its own. */
export function familyOf(task: string): string {
  return task.replace(/(\/child-[0-9a-f]{16})+$/, '');
}

/** A task and its descendants share one lock, so that each may read the others and charge its ancestors. */
export function taskLocks(task: string): Required<Locks> {
  return { gate: 'shared', name: `task:${familyOf(task)}` };
}

/** The same throughout a family, since a parent forwards answers to its children. */
export function attachmentId(task: string, command: string, id: string): string {
  return digest([taskLocks(task).name, command, id]);
}

/** A request is shown only once a checkpoint has been sealed with it, so that a reviewer sees a settled state. */
export function shownHolds({ head, shown }: TaskRecord): Hold[] {
  return head.holds.filter((hold) => blocksTask(hold) || hold.task !== undefined || Object.hasOwn(shown, holdId(hold)));
}

/** A task of which the store has a record that cannot be read. */
export interface DamagedTask {
  task: string;
  problem: string;
}

export interface TaskRows {
  tasks: TaskRecord[];
  damaged: DamagedTask[];
}

export function damageTo(task: string, what: string, cause?: Error): DamagedTask {
  return { task, problem: `The store's ${what} of task ${task} is damaged.${cause ? ` ${cause.message}` : ''}` };
}

function isTask(doc: TaskRecord | undefined): doc is TaskRecord {
  if (!isObject(doc) || !isObject(doc.head) || !isObject(doc.head.agent) || !isObject(doc.shown)) return false;
  const lists = [doc.flights, doc.ancestors, doc.head.holds, doc.head.pending, doc.head.tags];
  return lists.every(Array.isArray) && [doc.created, doc.updated].every(Number.isFinite);
}

/** Like `db.tasks.find`, but one damaged row does not hide the rest. */
export async function scanTasks(db: Db, ...query: Parameters<Db['tasks']['scan']>): Promise<TaskRows> {
  const found: TaskRows = { tasks: [], damaged: [] };
  for (const { key, doc, damage } of await db.tasks.scan(...query)) {
    if (isTask(doc)) found.tasks.push(doc);
    else found.damaged.push(damageTo(String(key.id), 'record', damage));
  }
  return found;
}

/** When nothing at all can be read, the fault is this client's codec, and what it wrote could not be read by workers. */
export async function checkLegible(db: Db): Promise<void> {
  const samples = await Promise.all([db.workers, db.tasks, db.audit].map((table) => table.scan({}, { limit: 3 })));
  const rows = samples.flat();
  if (rows[0]?.damage && rows.every(({ damage }) => damage)) throw rows[0].damage;
}

export async function findTask(db: Db, id: string): Promise<TaskRecord | undefined> {
  const { tasks, damaged } = await scanTasks(db, { id });
  if (!damaged[0]) return tasks[0];
  const remedy = 'The task runs nothing until that row is brought back from a backup';
  throw new HoldpointError('store-damaged', `${damaged[0].problem} ${remedy}.`);
}

export async function requireTask(db: Db, id: string): Promise<TaskRecord> {
  const task = await findTask(db, id);
  if (task) return task;
  throw unknownTask(id);
}

export function unknownTask(id: string): HoldpointError {
  return new HoldpointError(
    'unknown-task',
    `The store has no task ${id}. Run \`holdpoint list\` to see those that it has.`,
  );
}

/** A head with the inventory that goes with it. */
export async function assemble(db: Db, head: Head, span: Span): Promise<Checkpoint> {
  const log = await Log.read(db, head.task, span);
  if (!log.damaged) return { ...head, ...log.inventory };
  throw new HoldpointError(
    'store-damaged',
    `Part of task ${head.task} is missing from the store, or cannot be read. ` +
      `If it is paused, \`holdpoint resume ${shellWord(head.task)} --checkpoint FILE\` repairs it from a good copy.`,
  );
}

/** The task's whole checkpoint as it stands. */
export async function currentCheckpoint(db: Db, task: TaskRecord): Promise<Checkpoint> {
  const checkpoint = await assemble(db, { ...task.head, holds: shownHolds(task) }, task);
  return task.pruned === undefined
    ? checkpoint
    : { ...checkpoint, omitted: ['all but its result: the task was pruned'] };
}
