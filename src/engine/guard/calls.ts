import type { ActivityCall } from '../../protocol/calls';
import { digest, shortId } from '../../protocol/digest';
import type { Json } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import type { Caller, CallerAttempt, TaskRecord } from '../../store/records';
import type { Db } from '../../store/store';
import { findTask } from '../../store/tasks';
import { entryFor } from '../ledger/claim';
import { readEntry } from '../ledger/entries';
import type { Execution, Runtime } from '../runtime';
import { CALLER_DISPATCH, giveUpLostAttempts } from '../task/attempts';
import { cancel } from '../task/cancel';
import { begin, newTask } from '../task/create';
import { prepareOrHold } from '../task/prepare';
import { transact } from '../task/transact';
import type { TaskTransaction } from '../task/transaction';
import { work } from '../task/work';
import { asCalled, claimUnseen } from './caller';

// One attempt of a team's own activity: find its task, note the attempt there, run the step if it is admitted, and answer.

/** How many schedulings of one call a task remembers. */
const REMEMBERED = 20;

export interface GuardedCall {
  activity: string;
  workflow: { id: string; type: string };
  input: Json;
  attempt: CallerAttempt;
  /** The attempt before this one, if the workflow has had no outcome from it. */
  previous?: CallerAttempt;
  /** Temporal has given the call up, and this only asks whether the workflow may be told. */
  confirms: boolean;
  timeout: number;
  /** The task that held it last. */
  task?: string;
}

export type Answer =
  | { is: 'done'; result: Json }
  /** The attempt applied nothing, and nor has any other. */
  | { is: 'declined' }
  /** The workflow will be woken. */
  | { is: 'held' }
  | { is: 'rejected' | 'failed' | 'cancelled' | 'in-doubt' | 'not-applied'; reason: string };

const dispatchOf = ({ activity }: GuardedCall): ActivityCall<'step'> => ({
  kind: 'step',
  step: activity,
  dispatch: CALLER_DISPATCH,
  flying: [],
});

/**
 * The id of a call's task, made of what outlasts a reset and a continue-as-new: the workflow's id and the arguments.
 * A call that is made again after one that came to nothing is a new call, and gets the next number.
 */
export function taskOf({ store }: Runtime, call: GuardedCall): Promise<{ id: string; exists: boolean }> {
  const { activity, workflow, input, attempt, previous } = call;
  const cut = (text: string, length: number) => [...text].slice(0, length).join('');
  const first = `${cut(workflow.id, 120)}/${shortId(cut(activity, 50), activity, workflow.id, input)}`;
  const hasMet = ({ seen }: Caller) => seen.some(({ of }) => of === attempt.of || of === previous?.of);
  const isItsOwn = ({ head, ending, caller }: TaskRecord) =>
    caller && !caller.lapsed && (!ending || ending === 'completed' || head.task === call.task || hasMet(caller));
  return store.read(async (db) => {
    for (let n = 1; ; n++) {
      const id = n === 1 ? first : `${first}-${n}`;
      const task = await findTask(db, id);
      if (!task || isItsOwn(task)) return { id, exists: task !== undefined };
    }
  });
}

function create({ task: id, taskQueue, runtime }: Execution, db: Db, call: GuardedCall): TaskRecord {
  const { activity, workflow, timeout } = call;
  const start = { agent: activity, input: { workflow }, tags: [workflow.type.slice(0, LIMITS.name)] };
  const task = newTask(id, taskQueue, start, runtime.agents.get(activity), db.now);
  // Format 2 keeps it from the workers of a release that would run the step themselves.
  Object.assign(task.head, { format: 2, engine: { guarded: true } });
  return { ...task, caller: { workflow: workflow.id, timeout, seen: [] } };
}

async function addStep(tx: TaskTransaction, { activity: name, workflow, input }: GuardedCall): Promise<void> {
  const step = { name, tool: name, input, attempts: 0 };
  begin(tx, { workflow });
  tx.audit({ type: 'planned', next: 'steps', steps: [{ name, tool: name }], cost: {} });
  tx.head.pending.push(step);
  const code = tx.agent && prepareOrHold(tx, tx.agent, step)?.code;
  // Now, since a hold could keep the step from the ledger while another workflow took the key.
  if (code?.kind === 'effect' && tx.task.caller?.unseen)
    claimUnseen(tx, step, asCalled(tx, step, code), await entryFor(tx, step));
}

/** Creates the task if need be, and accounts for the attempt before this one. Returns whether the task has a workflow. */
export async function enter(execution: Execution, call: GuardedCall): Promise<boolean> {
  const { attempt, previous, timeout, confirms } = call;
  async function change(tx: TaskTransaction): Promise<void> {
    const { task, now } = tx;
    const { caller } = task;
    if (!caller) return;
    const lastSeen = (of: string) => caller.seen.find((seen) => seen.of === of)?.n ?? 0;
    if (previous && previous.n > lastSeen(previous.of)) caller.unseen = true;
    if (task.audit.entries === 0) await addStep(tx, call);
    if (confirms) caller.failed = true;
    // A reset has gone back to before the failure.
    else if (!call.task) delete caller.failed;
    const others = caller.seen.filter(({ of }) => of !== attempt.of).slice(-REMEMBERED);
    const seen = [...others, { of: attempt.of, n: Math.max(attempt.n, lastSeen(attempt.of)) }];
    Object.assign(caller, { seen, timeout, invited: now });

    for (const { caller: running } of task.flights) {
      const isEarlier = running?.of === attempt.of ? running.n < attempt.n : running?.of === previous?.of;
      if (running && isEarlier) running.until = now;
    }
    await giveUpLostAttempts(tx);
  }
  const options = { anyRun: true, create: async (db: Db) => create(execution, db, call) };
  const { task } = await transact(execution, dispatchOf(call), change, options);
  return task.run !== undefined;
}

/** A person has stopped this call. Its workflow must not take that to mean "unpaid" if another call has used the key. */
async function stopped(tx: TaskTransaction, is: 'rejected' | 'cancelled', reason: string): Promise<Answer> {
  const step = tx.log.inventory.completed[0] ?? tx.head.pending[0];
  const entry = step && (await readEntry(tx, step));
  const { result, supplied } = entry?.applied ?? {};
  if (result !== undefined && entry?.fingerprint === digest(step?.input))
    return { is: 'done', result: result ?? supplied ?? null };
  const isUsed = entry && (entry.applied !== undefined || entry.open.length > 0);
  return { is: isUsed || tx.task.caller?.unseen ? 'in-doubt' : is, reason };
}

async function answerOf(tx: TaskTransaction, declined: boolean): Promise<Answer> {
  const { task, head, log } = tx;
  const [step] = log.inventory.completed;
  const doubt = head.pending[0]?.doubt ?? task.caller?.unseen;
  const reason = head.error ?? '';
  if (step?.outcome === 'done') return { is: 'done', result: step.result };
  // A task that was pruned keeps only its result.
  if (task.ending === 'completed' && !log.damaged) return { is: 'done', result: log.inventory.result ?? null };
  if (task.flights.length > 0 || log.damaged) return { is: 'held' };
  if (declined && !doubt) return { is: 'declined' };
  if (!task.ending) return { is: 'held' };
  if (step?.outcome === 'failed') return { is: task.caller?.failed ? 'not-applied' : 'failed', reason };
  return stopped(tx, step ? 'rejected' : 'cancelled', reason);
}

/** Runs the step if the gate and the ledger allow it. `isDeclined` says afterwards whether it ran and applied nothing. */
export async function attemptCall(execution: Execution, call: GuardedCall, isDeclined: () => boolean): Promise<Answer> {
  await work(execution, dispatchOf(call));
  async function leave(tx: TaskTransaction): Promise<Answer> {
    const answer = await answerOf(tx, isDeclined());
    const { caller } = tx.task;
    if (caller && answer.is === 'held') {
      caller.waiting = true;
      delete caller.invited;
      // Recovery decides from here, and may make the call again.
      if (tx.head.pending[0]?.doubt) delete caller.failed;
    }
    return answer;
  }
  return (await transact(execution, dispatchOf(call), leave, { anyRun: true })).value;
}

/** Cancels the task of a call that its workflow no longer wants. Returns whether the task has a workflow. */
export async function withdraw(execution: Execution, call: GuardedCall): Promise<boolean> {
  async function change(tx: TaskTransaction): Promise<void> {
    if (!tx.task.ending)
      await cancel(tx, { name: 'cancel', reason: 'its workflow cancelled the call.', undo: false }, {});
  }
  const { task } = await transact(execution, dispatchOf(call), change, { anyRun: true });
  return task.run !== undefined;
}
