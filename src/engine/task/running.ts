import { ignoreDamage } from '../../store/encoding';
import type { WorkerRecord } from '../../store/records';
import { sleep } from '../clock';
import type { Execution, Runtime } from '../runtime';
import { abortTimes } from './wakes';

// The executions that a worker has under way. The store carries word of them both ways, so heartbeats can be rare.

/** In milliseconds: how often the store is asked whether any of them must stop. */
export const SUPERVISE_EVERY = 250;
const ACCOMPANY_EVERY = 500;

export async function whileRunning<T>(execution: Execution, work: () => Promise<T>): Promise<T> {
  const { running } = execution.runtime;
  const ended = work();
  running.set(execution.id, { execution, ended: ended.catch(() => undefined) });
  try {
    return await ended;
  } finally {
    running.delete(execution.id);
  }
}

/** The executions to list in the worker's row. While they are listed, their attempts do not count as lost. */
export function vouchers({ running, heartbeat }: Runtime, now: number): WorkerRecord['running'] {
  return running.size > 0 ? { holders: [...running.keys()], until: now + heartbeat } : undefined;
}

/** Interrupts the executions whose pause has reached its deadline, and abandons those that neither Temporal nor the task waits for. */
export async function supervise({ store, running }: Runtime): Promise<void> {
  const executions = [...running.values()]
    .map(({ execution }) => execution)
    .filter(({ interrupt }) => !interrupt.aborted);
  if (executions.length === 0) return;
  await store.read(async (db) => {
    const draining = new Set((await db.tasks.keys({ status: 'draining' })).map(({ id }) => id));
    for (const execution of executions.filter(({ task, unheard }) => unheard ?? draining.has(task))) {
      const task = await db.tasks.get(execution.task).catch(ignoreDamage);
      if (!task) continue;
      const isWanted = task.flights.some(({ holder }) => holder === execution.id);
      if (isWanted && abortTimes(task).some((time) => time <= db.now)) execution.stop?.('interrupt');
      else if (!isWanted && execution.unheard) execution.stop?.('abandon');
    }
  });
}

/** Does nothing until `holder`'s attempt at the step has ended, so that this activity's row in the timeline shows how long it took. */
export async function accompany(execution: Execution, step: string, holder: string): Promise<void> {
  const { store, clock, running } = execution.runtime;
  const own = running.get(holder);
  if (own) return void (await own.ended);
  for (let isRunning = true; isRunning && !execution.stopping();) {
    await sleep(clock, ACCOMPANY_EVERY);
    const task = await store.read((db) => db.tasks.get(execution.task)).catch(() => undefined);
    isRunning = task?.flights.some((attempt) => attempt.holder === holder && attempt.step === step) ?? false;
  }
}
