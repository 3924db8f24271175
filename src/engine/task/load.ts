import type { ActivityCall } from '../../protocol/calls';
import { FORMAT } from '../../protocol/checkpoint';
import { hasEnded } from '../../protocol/status';
import { Log } from '../../store/log';
import type { TaskRecord } from '../../store/records';
import type { Db } from '../../store/store';
import { loadGate } from '../gate/load';
import { Rollback, type Execution, type Runtime } from '../runtime';
import { ownerOf } from '../transaction';
import { TaskTransaction } from './transaction';

export interface LoadOptions {
  /** Makes the record of a task that the store does not have. */
  create?: (db: Db) => Promise<TaskRecord>;
  /** Lets in a run that does not own the task: to take it over, or to record evidence. */
  anyRun?: boolean;
}

function blocked({ runtime, task }: Execution, problem: string, remedy: string): Rollback {
  return new Rollback({
    kind: 'blocked',
    problem: `The store at ${runtime.store.location} ${problem}. Nothing runs for task ${task} until ${remedy}.`,
  });
}

async function loadRecord(
  execution: Execution,
  { known }: ActivityCall,
  db: Db,
  options: LoadOptions,
): Promise<TaskRecord> {
  const { id } = execution.runtime.store;
  if (known && known.store !== id) {
    const problem = `is not this task's (its id is ${id}, not ${known.store})`;
    throw blocked(execution, problem, "a worker's HOLDPOINT_STORE names the right one");
  }
  const task = (await db.tasks.get(execution.task)) ?? (known ? undefined : await options.create?.(db));
  if (!task && !known) throw blocked(execution, 'does not have this task', 'a worker uses the store that does');
  if (!task || task.revision < (known?.revision ?? 0)) {
    const problem = `was rolled back: it has revision ${task?.revision ?? 0} of the task, which had reached ${known?.revision}`;
    throw blocked(execution, `${problem}, so it may have forgotten effects`, 'its latest data is back');
  }
  if (task.head.format > FORMAT)
    throw blocked(execution, 'has it in a newer format', 'holdpoint is upgraded on this worker');
  if (task.run !== execution.run && !options.anyRun) throw new Rollback({ kind: 'superseded' });
  return task;
}

/** The log leaves the cache while a transaction changes it, and goes back only if the transaction commits. */
async function takeLog({ logs }: Runtime, db: Db, task: TaskRecord): Promise<Log> {
  const cached = logs.get(cacheKey(task));
  logs.delete(cacheKey(task));
  const log = cached?.base === task.base && cached.end <= task.changes ? cached : new Log(task.base);
  await log.catchUp(db, task.head.task, task.changes);
  return log;
}

function cacheKey(task: TaskRecord): string {
  return `${task.epochRun}:${task.head.task}`;
}

export function cacheLog({ execution, task, log }: TaskTransaction): void {
  const isOver = hasEnded(task.head.status) && task.outbox.length === 0;
  if (!log.damaged && !isOver) execution.runtime.logs.set(cacheKey(task), log);
}

/** Reads the task and all that bears on it, once it is sure that this is the task's store and its run. */
export async function load(
  execution: Execution,
  call: ActivityCall,
  db: Db,
  options: LoadOptions,
  maySeal: boolean,
): Promise<TaskTransaction> {
  const task = await loadRecord(execution, call, db, options);
  const gate = await loadGate(db, ownerOf(task));
  const ancestors = await Promise.all(task.ancestors.map(({ task: id }) => db.tasks.get(id)));
  const surroundings = { ...gate, ancestors: ancestors.filter((ancestor) => ancestor !== undefined) };
  return new TaskTransaction(
    execution,
    call,
    db,
    task,
    await takeLog(execution.runtime, db, task),
    surroundings,
    maySeal,
  );
}
