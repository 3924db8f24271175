import type { ActivityCall, Reply } from '../../protocol/calls';
import { startSchema, type Start } from '../../protocol/commands';
import { HoldpointError, Refusal } from '../../protocol/errors';
import { exact, type Json } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import { parse } from '../../protocol/parse';
import { hasEnded } from '../../protocol/status';
import { startFingerprint } from '../../protocol/tenant';
import { Unstorable } from '../../store/encoding';
import type { TaskRecord } from '../../store/records';
import type { Db } from '../../store/store';
import { declineIfServed } from '../checkpoint/migrate';
import { descendantsOf } from './children';
import { begin, newTask } from './create';
import { giveUpLostAttempts } from './attempts';
import { holdFailure } from './outcomes';
import type { Execution } from '../runtime';
import { transact } from './transact';
import type { TaskTransaction } from './transaction';
import { tryValidate } from '../checkpoint/validate';

const invalid = (problem: string) =>
  new Refusal('invalid-input', `${problem}. No task was created: correct it and start again.`);

function parseStart(text: string): Start & { input: Json } {
  const start = parse(startSchema, JSON.parse(text), 'argument', (problem) =>
    invalid(`${problem}. The workflow takes {"agent": "name", "input": …}`),
  );
  try {
    exact(start.context, 'context');
    return { ...start, input: exact(start.input, 'input', LIMITS.payload) };
  } catch (error) {
    throw error instanceof HoldpointError ? new Refusal('invalid-input', error.message) : error;
  }
}

async function create(execution: Execution, db: Db, start: Start): Promise<TaskRecord> {
  const agent = execution.runtime.agents.get(start.agent);
  // In a rolling deploy, the input is more likely written for the newest code.
  await declineIfServed(execution, db, start.agent, (agent?.version ?? 0) + 1);
  if (agent) {
    parse(agent.input, structuredClone(start.input), 'input', (problem) =>
      invalid(`The input does not fit agent ${agent.name}: ${problem}`),
    );
  }
  return newTask(execution.task, execution.taskQueue, start, agent, db.now);
}

/** The store has records that this run's history lacks: the workflow was reset, or started again. */
async function takeOver(tx: TaskTransaction, start: Start): Promise<void> {
  const attachment = start.existing?.deposit && (await tx.db.deposits.get(start.existing.deposit));
  await tryValidate(tx, attachment ? attachment.checkpoint : undefined);
  const { task, head, execution } = tx;
  task.epochRun = execution.run;
  // A checkpoint that failed must stay as it is, to be repaired. Its hold is added all the same.
  if (head.status !== 'paused' || tx.validated) head.epoch++;
  tx.audit({ type: 'restored', epoch: head.epoch }, { by: start.by });
  const reason =
    'The task was reset or restored, and rebuilt from the store. Check it, then resume it by naming its seal.';
  tx.hold({ kind: 'operator', restored: true, by: start.by, reason });
  for (const { head: child } of await descendantsOf(tx))
    tx.send({ kind: 'start', task: child.task, agent: child.agent.name });
}

/** Gives whether the task was taken over from another run. */
async function own(
  tx: TaskTransaction,
  { continues, dispatch, flying }: ActivityCall<'open'>,
  start: Start & { input: Json },
): Promise<boolean> {
  const { task, head, execution } = tx;
  if (!start.existing && task.fingerprint !== startFingerprint(start)) {
    const problem = `Task ${execution.task} already exists with another agent or input, or for another tenant`;
    throw new Refusal('task-conflict', `${problem}. An id names one job for good: choose a new one.`);
  }
  if (task.audit.entries === 0) {
    begin(tx, start.input);
    const served = [...execution.runtime.agents.keys()].join(', ');
    const problem = `unknown-agent: no worker on task queue ${execution.taskQueue} serves agent ${start.agent} (this one has: ${served})`;
    if (!tx.agent) holdFailure(tx, undefined, `${problem}. Start one that does and resume the task, or cancel it.`);
  }
  const previous = task.run;
  if (previous === execution.run) return false;
  Object.assign(task, { run: execution.run, taskQueue: execution.taskQueue, epochRun: task.epochRun ?? execution.run });
  const isReset = previous !== undefined && previous !== continues;
  const takesOver = isReset && !hasEnded(head.status);
  if (takesOver) await takeOver(tx, start);
  // Nothing that another run dispatched is awaited now, whatever its number.
  for (const attempt of task.flights) attempt.dispatch = -1;
  task.fence = { dispatch, flying };
  await giveUpLostAttempts(tx, isReset);
  return takesOver;
}

/** Makes this run the task's owner, creating the task if it is new. */
export async function open(execution: Execution, call: ActivityCall<'open'>, searchable: boolean): Promise<Reply> {
  const { heartbeat, private: hidden } = execution.runtime;
  let creating = false as boolean;
  try {
    const start = parseStart(call.start);
    const options = {
      anyRun: true,
      create: start.existing ? undefined : (db: Db) => ((creating = true), create(execution, db, start)),
    };
    const change = (tx: TaskTransaction) => own(tx, call, start);
    const { reply, task, value: tookOver } = await transact(execution, call, change, options);
    const { fingerprint } = task;
    if (reply.kind === 'done') reply.view.settings = { fingerprint, heartbeat, searchable, private: hidden };
    // This run may have been closed since it called. The one that is open must then hear of the hold, and seal.
    if (tookOver) void execution.wake();
    return reply;
  } catch (thrown) {
    const error = thrown instanceof Unstorable && creating ? new Refusal('invalid-input', thrown.message) : thrown;
    if (!(error instanceof Refusal) || !['invalid-input', 'task-conflict'].includes(error.code)) throw error;
    const { code, message } = error;
    return {
      kind: 'refused',
      code,
      message,
      headline: hidden ? `The start was refused (${code}). See the details.` : message,
    };
  }
}
