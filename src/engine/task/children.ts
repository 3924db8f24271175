import type { Agent } from '../../agent/agent';
import type { Hold, PendingStep } from '../../protocol/checkpoint';
import { LIMITS } from '../../protocol/limits';
import { barrierOf, note, notesOf } from '../../protocol/notes';
import { blocksTask, hasEnded, requestOf } from '../../protocol/status';
import { tenantOf } from '../../protocol/tenant';
import { nameSome } from '../../present/text';
import { ignoreDamage } from '../../store/encoding';
import { Log } from '../../store/log';
import type { TaskRecord } from '../../store/records';
import { childId, shownHolds } from '../../store/tasks';
import { begin, newTask } from './create';
import { complete, end, giveUp, holdFailure } from './outcomes';
import { TaskTransaction } from './transaction';
import { hasActed, tracesIn } from '../undo/family';
import { unwind } from '../undo/unwind';
import { awaitsPlan, openRequests } from './readiness';
import { endWaits } from './waits';
import { closeRequestsOf, tellReviewers, whyUnwanted } from './withdraw';

/** Holds that a task has only because of a parent or a fleet. The parent does not show them. */
export const isInherited = (hold: Hold) =>
  hold.kind === 'fleet' || (hold.kind === 'operator' && hold.from !== undefined);

/** Creates the child in the parent's transaction, so that there is never a moment at which a hold could miss it. */
export function startChild(tx: TaskTransaction, step: PendingStep, agent: Agent): void {
  const { execution, db, task, head } = tx;
  if (task.ancestors.length >= LIMITS.generations)
    return giveUp(
      tx,
      step,
      `Child tasks nest at most ${LIMITS.generations} levels deep. Call ${agent.name} from higher up.`,
    );
  const id = childId(head.task, step.name);
  const start = { agent: agent.name, input: step.input, by: head.by, tags: head.tags, ...tenantOf(head) };
  const child = newTask(id, execution.taskQueue, start, agent, tx.now);
  child.head.parent = head.task;
  if (barrierOf(head)) child.head = { ...child.head, format: 2, engine: { barrier: 'inherited' } };
  child.ancestors = [{ task: head.task, agent: head.agent.name }, ...task.ancestors];
  const creation = new TaskTransaction({ ...execution, task: id }, tx.call, db, child, new Log(0), tx.surroundings);
  begin(creation, step.input);
  tx.publish({ type: 'step-started', step: step.name, tool: step.tool, child: id });
  tx.published.push(...creation.published);
  db.tasks.put(child);
  step.child = id;
  tx.send({ kind: 'start', task: id, agent: agent.name });
}

export function followCancel(tx: TaskTransaction): void {
  const { task, surroundings } = tx;
  const reason = 'Its parent task was stopped.';
  if (task.ending) return;
  if (surroundings.ancestors.some(({ ending }) => ending)) return end(tx, 'cancelled', reason);
  const line = [task, ...surroundings.ancestors].map(({ head }) => head.task);
  const isDropped = (step: PendingStep) => notesOf(step).withdrawn && line.includes(step.child ?? '');
  if (surroundings.ancestors.some(({ head }) => head.pending.some(isDropped))) {
    for (const step of tx.head.pending) tellReviewers(tx, step, 'its parent task no longer waits for it');
    return end(tx, 'cancelled', 'Its parent task no longer waits for it.');
  }
  if (task.unwinding || !surroundings.ancestors.some(({ unwinding }) => unwinding)) return;
  // The ancestor undoes the whole family's effects, so that they go back in one order.
  unwind(tx, { to: 'cancelled', reason, leftToAncestor: true });
  tx.audit({ type: 'cancelled', reason });
}

/** A child is cancelled with any ancestor, and held while any is. */
export function followParents(tx: TaskTransaction): void {
  const { ancestors } = tx.surroundings;
  followCancel(tx);
  const stops = (hold: Hold) =>
    blocksTask(hold) && !isInherited(hold) && !(tx.task.unwinding && hold.kind === 'budget');
  for (const ancestor of ancestors) {
    const { head, asking = [], unwinding } = ancestor;
    const causes = head.holds.filter(stops);
    // A child with a request of its own is behind the barrier already, where its timeout can still pass.
    const isBehind = !unwinding && openRequests(tx.task).length === 0 && asking.some((id) => id !== tx.head.task);
    const why =
      causes.length > 0
        ? 'is held'
        : isBehind
          ? 'has an open request, which must be decided first'
          : awaitsPlan(ancestor, ({ child }) => child !== undefined && tx.head.task.startsWith(child)) &&
            'has news to hear first';
    const isHeld = why !== false;
    const reason = `Task ${head.task} ${why}.`;
    const abortAt = causes.map((cause) => (cause.kind === 'operator' ? cause.abortAt : undefined)).find(Boolean);
    const hold = tx.holds('operator').find(({ from }) => from === head.task);
    if (!hold && isHeld) tx.hold({ kind: 'operator', from: head.task, abortAt, reason });
    else if (hold && !isHeld) tx.lift(hold);
    else if (hold) hold.abortAt = abortAt;
  }
}

/** What a child that did not complete may have left behind, as the end of a sentence, or '' if nothing. */
function tracesOf(child: TaskRecord, stands: boolean): string {
  const unknown = child.head.pending.filter((step) => step.doubt ?? step.child);
  const named = unknown.map(({ name, key }) => (key ? `${name} (key ${key})` : name));
  if (named.length > 0)
    return ` with a step whose outcome is unknown, and which may have been applied: ${nameSome(named)}`;
  return stands ? ' after an effect' : '';
}

async function collect(tx: TaskTransaction, step: PendingStep, child: TaskRecord): Promise<void> {
  const { task, status, error = '', seal } = child.head;
  if (seal) endWaits(tx, Date.parse(seal.at));
  if (notesOf(step).withdrawn)
    return complete(tx, step, { outcome: 'failed', error: `It was withdrawn, since ${whyUnwanted(tx)}.` });
  if (status === 'completed') {
    const log = await Log.read(tx.db, task, child);
    if (log.damaged && !tx.task.unwinding)
      holdFailure(tx, step, `The result of child task ${task} cannot be read from the store.`);
    else complete(tx, step, { outcome: 'done', result: log.inventory.result ?? null });
    return;
  }
  if (tx.task.unwinding) {
    closeRequestsOf(tx, step, 'the task is ending');
    return complete(tx, step, { outcome: 'failed', error });
  }
  const { stands, undone } = await tracesIn(tx.db, child);
  const traces = tracesOf(child, stands);
  if (!traces && (status === 'failed' || undone)) {
    giveUp(
      tx,
      step,
      `Child task ${task} ${status === 'failed' ? 'failed' : 'was cancelled'}: ${error}${undone ? ' All its effects were undone.' : ''}`,
    );
  } else if (!tx.task.ending) {
    // It may have stopped half way, or in doubt, so a person decides whether the plan may go on without it.
    const how = status === 'failed' ? `failed (${error})` : 'was cancelled';
    holdFailure(
      tx,
      step,
      `Child task ${task} ${how}${traces}. Check what it did, then reject this request to go on without it.`,
    );
  }
}

/** A request stops showing once its child runs again, and an answer that comes then must still find the child. */
function rememberAsker({ db, head }: TaskTransaction, hold: Hold): void {
  const request = requestOf(hold);
  if (request === undefined) return;
  const verdict = { id: request, command: 'none', message: '', at: hold.since, request, to: hold.task };
  db.verdicts.put({ task: head.task, id: request, verdict: { ...verdict, outcome: 'forwarded' } });
}

/** The descendant whose request this task shows, or once did. */
export async function askerOf({ db, head }: TaskTransaction, request: string): Promise<string | undefined> {
  return /^req-\w+$/.test(request)
    ? (await db.verdicts.get(head.task, request).catch(ignoreDamage))?.verdict.to
    : undefined;
}

/** A child that has lost a race is cancelled, unless it has begun an effect. Then it is seen through, as the effect would be. */
async function withdrawIfIdle(tx: TaskTransaction, step: PendingStep, child: TaskRecord): Promise<void> {
  const { unwanted, withdrawn } = notesOf(step);
  if (!unwanted || withdrawn || (await hasActed(tx.db, child))) return;
  note(step, { withdrawn: true });
  for (const { head } of [child, ...(await descendantsOf(tx, child))]) tx.send({ kind: 'wake', task: head.task });
}

/** Completes the steps whose children have ended, and shows the holds of those that are paused. Returns the rest. */
export async function followChildren(tx: TaskTransaction): Promise<TaskRecord[]> {
  const live: TaskRecord[] = [];
  for (const step of tx.head.pending) {
    const child = step.child === undefined ? undefined : await tx.db.tasks.get(step.child);
    if (!child) continue;
    if (!hasEnded(child.head.status)) {
      live.push(child);
      await withdrawIfIdle(tx, step, child);
    } else if (tx.task.unwinding ?? !tx.holds('failure').some((hold) => hold.step === step.name)) {
      await collect(tx, step, child);
    }
  }
  const shown = live.flatMap((child) => {
    const holds = child.head.status === 'paused' ? shownHolds(child).filter((hold) => !isInherited(hold)) : [];
    return holds.map((hold) => ({ ...hold, task: hold.task ?? child.head.task }));
  });
  // Kept in place when nothing differs, or a paused parent would seal again for the order alone.
  if (JSON.stringify(shown) !== JSON.stringify(tx.head.holds.filter((hold) => hold.task))) {
    tx.head.holds = [...tx.head.holds.filter((hold) => !hold.task), ...shown];
    for (const hold of shown) rememberAsker(tx, hold);
  }
  return live;
}

export async function descendantsOf(tx: TaskTransaction, task = tx.task): Promise<TaskRecord[]> {
  const found = [];
  for (const step of task.head.pending) {
    const child = step.child === undefined ? undefined : await tx.db.tasks.get(step.child);
    if (child && !hasEnded(child.head.status)) found.push(child, ...(await descendantsOf(tx, child)));
  }
  return found;
}
