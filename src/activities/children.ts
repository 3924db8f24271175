import type { Agent } from '../agent/agent';
import type { Hold, PendingStep } from '../protocol/checkpoint';
import { LIMITS } from '../protocol/limits';
import { blocksTask, hasEnded, requestOf } from '../protocol/status';
import { nameSome } from '../protocol/text';
import { Log } from '../store/log';
import type { TaskRecord } from '../store/records';
import type { Db } from '../store/store';
import { childId, shownHolds } from '../store/tasks';
import { begin, newTask } from './create';
import { complete, end, giveUp, holdFailure } from './outcomes';
import { Turn } from './turn';

/** Holds that a task has only because of a parent or a fleet. They are not news to the parent. */
const isInherited = (hold: Hold) => hold.kind === 'fleet' || (hold.kind === 'operator' && hold.from !== undefined);

/** Creates the child in the parent's transaction, so that there is never a moment at which a hold could miss it. */
export function startChild(turn: Turn, step: PendingStep, agent: Agent): void {
  const { host, db, task, head } = turn;
  if (task.ancestors.length >= LIMITS.generations)
    return giveUp(
      turn,
      step,
      `Child tasks nest at most ${LIMITS.generations} levels deep. Call ${agent.name} from higher up.`,
    );
  const id = childId(head.task, step.name);
  const start = { agent: agent.name, input: step.input, by: head.by, tags: head.tags };
  const child = newTask(id, host.taskQueue, start, agent, turn.now);
  child.head.parent = head.task;
  child.ancestors = [{ task: head.task, agent: head.agent.name }, ...task.ancestors];
  begin(new Turn({ ...host, task: id }, turn.call, db, child, new Log(0), turn.around), step.input);
  db.tasks.put(child);
  step.child = id;
  turn.send({ kind: 'start', task: id, agent: agent.name });
}

export function followCancel(turn: Turn): void {
  if (!turn.task.ending && turn.around.ancestors.some(({ ending }) => ending))
    end(turn, 'cancelled', 'Its parent task was stopped.');
}

/** A child is cancelled with any ancestor, and held while any is. */
export function followParents(turn: Turn): void {
  const { ancestors } = turn.around;
  followCancel(turn);
  for (const { head } of ancestors) {
    const causes = head.holds.filter((hold) => blocksTask(hold) && !isInherited(hold));
    const abortAt = causes.map((cause) => (cause.kind === 'operator' ? cause.abortAt : undefined)).find(Boolean);
    const hold = turn.holds('operator').find(({ from }) => from === head.task);
    if (!hold && causes.length > 0)
      turn.hold({ kind: 'operator', from: head.task, abortAt, reason: `Task ${head.task} is held.` });
    else if (hold && causes.length === 0) turn.lift(hold);
    else if (hold) hold.abortAt = abortAt;
  }
}

/** Whether the task or any descendant, ended or not, applied an effect or may have. */
async function mayHaveActed(db: Db, task: TaskRecord): Promise<boolean> {
  const { head } = task;
  const ledger = await db.effects.find({ task: head.task });
  if (ledger.some(({ applied, open }) => applied ?? open.length > 0)) return true;
  // The ledger may have a business key under another task, and only the log names the children that have ended.
  const log = await Log.read(db, head.task, task);
  const { completed } = log.inventory;
  if (log.damaged || completed.some(({ key, outcome }) => key !== undefined && outcome === 'done')) return true;
  for (const { child: id } of [...completed, ...head.pending]) {
    if (id === undefined) continue;
    const child = await db.tasks.get(id);
    if (!child || (await mayHaveActed(db, child))) return true;
  }
  return false;
}

/** What a child that did not complete may have left behind, as the end of a sentence, or '' if nothing. */
async function tracesOf(db: Db, child: TaskRecord): Promise<string> {
  const unknown = child.head.pending.filter((step) => step.doubt ?? step.child);
  const named = unknown.map(({ name, key }) => (key ? `${name} (key ${key})` : name));
  if (named.length > 0)
    return ` with a step whose outcome is unknown, and which may have been applied: ${nameSome(named)}`;
  return (await mayHaveActed(db, child)) ? ' after an effect' : '';
}

async function collect(turn: Turn, step: PendingStep, child: TaskRecord): Promise<void> {
  const { task, status, error = '' } = child.head;
  if (status === 'completed') {
    const log = await Log.read(turn.db, task, child);
    if (log.damaged) holdFailure(turn, step, `The result of child task ${task} cannot be read from the store.`);
    else complete(turn, step, { outcome: 'done', result: log.inventory.result ?? null });
    return;
  }
  const traces = await tracesOf(turn.db, child);
  if (status === 'failed' && !traces) {
    giveUp(turn, step, `Child task ${task} failed: ${error}`);
  } else if (!turn.task.ending) {
    // It may have stopped half way, or in doubt, so a person decides whether the plan may go on without it.
    const how = status === 'failed' ? `failed (${error})` : 'was cancelled';
    holdFailure(
      turn,
      step,
      `Child task ${task} ${how}${traces}. Check what it did, then reject this request to go on without it.`,
    );
  }
}

/** A request stops showing once its child runs again, and an answer that comes then must still find the child. */
function rememberAsker({ db, head }: Turn, hold: Hold): void {
  const request = requestOf(hold);
  if (request === undefined) return;
  const verdict = { id: request, command: 'none', message: '', at: hold.since, request, to: hold.task };
  db.verdicts.put({ task: head.task, id: request, verdict: { ...verdict, outcome: 'forwarded' } });
}

/** The descendant whose request this task shows, or once did. */
export async function askerOf({ db, head }: Turn, request: string): Promise<string | undefined> {
  return /^req-\w+$/.test(request) ? (await db.verdicts.get(head.task, request))?.verdict.to : undefined;
}

/** Completes the steps whose children have ended, and shows the holds of those that are paused. Returns the rest. */
export async function followChildren(turn: Turn): Promise<TaskRecord[]> {
  const live: TaskRecord[] = [];
  for (const step of turn.head.pending) {
    const child = step.child === undefined ? undefined : await turn.db.tasks.get(step.child);
    if (!child) continue;
    if (!hasEnded(child.head.status)) live.push(child);
    else if (!turn.holds('failure').some((hold) => hold.step === step.name)) await collect(turn, step, child);
  }
  const shown = live.flatMap((child) => {
    const holds = child.head.status === 'paused' ? shownHolds(child).filter((hold) => !isInherited(hold)) : [];
    return holds.map((hold) => ({ ...hold, task: hold.task ?? child.head.task }));
  });
  // Kept in place when nothing differs, or a paused parent would seal again for the order alone.
  if (JSON.stringify(shown) !== JSON.stringify(turn.head.holds.filter((hold) => hold.task))) {
    turn.head.holds = [...turn.head.holds.filter((hold) => !hold.task), ...shown];
    for (const hold of shown) rememberAsker(turn, hold);
  }
  return live;
}

export async function descendantsOf(turn: Turn, task = turn.task): Promise<TaskRecord[]> {
  const found = [];
  for (const step of task.head.pending) {
    const child = step.child === undefined ? undefined : await turn.db.tasks.get(step.child);
    if (child && !hasEnded(child.head.status)) found.push(child, ...(await descendantsOf(turn, child)));
  }
  return found;
}

/** Wakes the relatives whom this turn concerns. */
export async function tellFamily(turn: Turn): Promise<void> {
  const { entries, head } = turn;
  if (head.parent && entries.some(({ type }) => type === 'sealed' || type === 'resumed')) turn.wake(head.parent);
  const concernsChildren = entries.some((entry) => {
    if (entry.type === 'held' || entry.type === 'lifted') return blocksTask(entry.hold) && !isInherited(entry.hold);
    return entry.type === 'budget' || entry.type === 'cancelled';
  });
  if (concernsChildren) for (const child of await descendantsOf(turn)) turn.wake(child.head.task);
}
