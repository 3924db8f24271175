import type { ActivityCall, Reply } from '../../protocol/calls';
import { messageOf, Refusal } from '../../protocol/errors';
import { IN_FORCE } from '../../store/fleets';
import type { TaskRecord } from '../../store/records';
import type { Tables } from '../../store/store';
import { familyOf, taskLocks } from '../../store/tasks';
import type { EventPositions } from '../../store/events';
import { watchTask } from '../events/publish';
import { checkPromises } from '../invariants';
import { Rollback, type Execution, type Runtime } from '../runtime';
import { giveUpLostAttempts, isCurrent } from './attempts';
import { watchWaiting } from './inbox';
import { watchLabels } from './labels';
import { cacheLog, load, type LoadOptions } from './load';
import { settle } from './settle';
import type { TaskTransaction } from './transaction';
import { stampSteps, viewOf } from './view';
import { wakeOthers } from './wakes';

export interface TransactOptions extends LoadOptions {
  /** The ledger entry that the transaction is likely to read. It must be one that the task's own lock covers. */
  key?: string;
}

export interface Committed<T> {
  value: T;
  task: TaskRecord;
  reply: Reply;
}

type Change<T> = (tx: TaskTransaction) => T | Promise<T>;

/** Every change to a task goes through these phases, in this order. If any of them throws, nothing is written. */
async function runPhases<T>(tx: TaskTransaction, change: Change<T>): Promise<T> {
  const { task, execution, db } = tx;
  const { onBrokenPromise } = execution.runtime;
  const before = onBrokenPromise && structuredClone(task);
  const { format } = task.head;
  const stamp = stampSteps(task);
  const [publish, index, label] = [watchTask(tx), watchWaiting(db, task), watchLabels(db, task)];
  task.revision++;
  task.updated = db.now;

  // 1. Recover: account for the attempts whose workers have been lost.
  if (task.run === execution.run) await giveUpLostAttempts(tx);
  const isWanted = task.flights.some(({ holder }) => holder === execution.id);
  // 2. Change: apply a command, admit a call, or record one.
  const value = await change(tx);
  // 3. Settle: work out the status, and seal if that is due. A call that nobody awaits only leaves evidence.
  const settles = isCurrent(tx) || isWanted;
  if (settles) await settle(tx);
  // 4. Write, with the wakes that all of this calls for.
  await wakeOthers(tx);
  // A sealed head must stay as it is. Sealing has raised its format, unless an older worker did that.
  if (!task.head.seal) tx.raiseFormat();
  // An older worker could not record its step once the task was in a format that it does not read.
  if (task.head.format > format && tx.runsOnOlderWorker)
    throw new Error('a worker of an older release must first finish its step of this task');
  stamp();
  await publish();
  index();
  label();
  db.tasks.put(task);
  if (before) await checkPromises(before, tx, settles, onBrokenPromise);
  return value;
}

/** Queues this worker's transactions on one lock here, where waiting takes up no connection and the cache stays whole. */
export async function inOrder<T>({ queues }: Runtime, lock: string, work: () => Promise<T>): Promise<T> {
  const result = (queues.get(lock) ?? Promise.resolve()).then(work, work);
  queues.set(lock, result);
  try {
    return await result;
  } finally {
    if (queues.get(lock) === result) queues.delete(lock);
  }
}

/** Runs `change` in one transaction on the task, and gives the workflow's reply. */
export function transact<T>(
  execution: Execution,
  call: ActivityCall,
  change: Change<T>,
  options: TransactOptions = {},
): Promise<Committed<T>> {
  const { runtime } = execution;
  const locks = taskLocks(execution.task);
  let latest: TaskTransaction | undefined;

  function readAhead({ tasks, fleets, budgets, effects }: Tables, positions: EventPositions): void {
    tasks.readAhead({ id: execution.task });
    fleets.readAhead(IN_FORCE);
    budgets.readAhead();
    void positions.last(familyOf(execution.task));
    if (options.key) effects.readAhead({ key: options.key });
  }

  /** With a `problem`, an earlier try could not seal, and this one does not. */
  async function commit(problem?: string): Promise<Committed<T>> {
    const { tx, value, before, traced } = await runtime.store.write({ ...locks, readAhead }, async (db) => {
      const tx = (latest = await load(execution, call, db, options, problem === undefined));
      const before = { status: tx.head.status, meter: { ...tx.task.meter } };
      const starter = tx.surroundings.ancestors[0]?.trace ?? (call.kind === 'open' ? call.trace : undefined);
      const traced = runtime.tracing?.transaction(tx.task, starter);
      return { tx, before, traced, value: await runPhases(tx, change) };
    });
    const { task } = tx;
    cacheLog(tx);
    runtime.observe?.(task, tx.entries, before);
    traced?.({ entries: tx.entries, inventory: tx.log.inventory, now: tx.now });
    return {
      value,
      task,
      reply: task.run === execution.run ? { kind: 'done', view: viewOf(tx), problem } : { kind: 'superseded' },
    };
  }

  return inOrder(runtime, locks.name, () =>
    commit().catch((error: unknown) => {
      if (!latest?.happened('sealing') || error instanceof Refusal || error instanceof Rollback) throw error;
      // A hold must close the gate, and a result must be recorded, even if the store will not take a checkpoint.
      return commit(
        `The checkpoint could not be sealed: ${messageOf(error).replace(/\.$/, '')}. The task keeps trying.`,
      );
    }),
  );
}
