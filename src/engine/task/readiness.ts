import type { PendingStep } from '../../protocol/checkpoint';
import { BUILT_IN } from '../../protocol/names';
import { barrierOf, notesOf } from '../../protocol/notes';
import { blocksTask, stepOf } from '../../protocol/status';
import { isDue } from '../../protocol/time';
import type { TaskRecord } from '../../store/records';

// What a task could start now, going by its record alone.

export const inFlight = (task: TaskRecord) => new Set(task.flights.map(({ step }) => step));

export function isStopped(task: TaskRecord): boolean {
  return task.ending !== undefined || task.head.holds.some(blocksTask);
}

/** A task that is undoing its effects is `draining`, and still has work to start. */
export function mayWork(task: TaskRecord): boolean {
  const { status } = task.head;
  return status === 'running' || (status === 'draining' && task.unwinding !== undefined && !isStopped(task));
}

/** The task's own open approvals and doubts. */
export function openRequests({ head }: TaskRecord) {
  return head.holds.filter(({ task, kind }) => !task && (kind === 'approval' || kind === 'in-doubt'));
}

/** Whether a request of the task, or of a descendant, keeps it from starting anything new. */
export function isBarred(task: TaskRecord): boolean {
  if (!barrierOf(task.head) || task.unwinding) return false;
  return openRequests(task).length > 0 || (task.asking ?? []).some((id) => id !== task.head.task);
}

/** Notes that a function has something to hear. If it is `urgent`, no step starts until it has. */
export function addNews({ news }: TaskRecord, kind: 'urgent' | 'ordinary'): void {
  if (news) news.latest++;
  if (news && kind === 'urgent') news.urgent = news.latest;
}

/** Whether a plan with `listen` has something to hear. No step of the task or its descendants starts until it has. */
function mustListen({ listening, unwinding, head }: TaskRecord): boolean {
  return listening !== undefined && listening.latest > listening.heard && !unwinding && !head.wait?.message;
}

/** Whether the step, or the descendant that runs it, must wait for its task's plan to say that it is still wanted. */
export function awaitsPlan(task: TaskRecord, isIt: (step: PendingStep) => boolean): boolean {
  const isSetAside = (step: PendingStep) => isIt(step) && notesOf(step).earlier && !step.doubt;
  return (
    mustListen(task) || (task.listening?.undecided === true && !task.unwinding && task.head.pending.some(isSetAside))
  );
}

/** Behind a barrier, only what could make a function withdraw its request is worth a planning call. */
function hasNews(task: TaskRecord): boolean {
  const { news } = task;
  return news !== undefined && (isBarred(task) ? news.urgent : news.latest) > news.heard;
}

/** What a task that is undoing its effects must see through: an undo, a doubt about an effect that has one, or a child. */
export function isPartOfUndo(step: PendingStep): boolean {
  return Boolean(step.undoes ?? step.child ?? (step.doubt && notesOf(step).order));
}

/** The pending steps that no hold keeps back. Behind a barrier, those are only the ones that are finding out their outcome. */
function unheldSteps(task: TaskRecord): PendingStep[] {
  const { head } = task;
  const held = new Set(head.holds.map((hold) => (hold.task ? undefined : stepOf(hold))));
  const heldChild = (child: string) => head.holds.some((hold) => hold.task?.startsWith(child));
  // A request to undo a step does nothing itself. It waits for the undo, which may be held.
  const steps = head.pending.filter(
    ({ name, tool, child }) => !held.has(name) && !(child && heldChild(child)) && tool !== BUILT_IN.undo,
  );
  if (task.unwinding) return steps.filter(isPartOfUndo);
  if (isBarred(task)) return steps.filter(({ doubt }) => doubt);
  return task.listening?.undecided ? steps.filter((step) => step.doubt ?? !notesOf(step).earlier) : steps;
}

/** Whether nothing can start until a hold is lifted. */
export function isResting(task: TaskRecord): boolean {
  const { holds, pending } = task.head;
  return (
    isStopped(task) ||
    (holds.length > 0 && pending.length > 0 && unheldSteps(task).length === 0 && !hasNews(task) && !mustListen(task))
  );
}

export function readySteps(task: TaskRecord, now: number): PendingStep[] {
  const { head, news } = task;
  // Steps wait only for a planning call that is going to be made.
  const planFirst = news && hasNews(task) && (news.urgent > news.heard || head.planning);
  if (task.caller?.invited !== undefined || planFirst || mustListen(task)) return [];
  const flying = inFlight(task);
  // Until it is known what became of an effect that lost a race, another could buy the same thing elsewhere.
  const unsettled = !task.unwinding && head.pending.some((step) => notesOf(step).unwanted && (step.key ?? step.child));
  return unheldSteps(task).filter((step) => {
    const { passive, agent, unwanted } = notesOf(step);
    if (flying.has(step.name) || step.child || passive || !isDue(step.retryAt, now)) return false;
    return step.doubt ?? !(unwanted ?? (unsettled && (step.key ?? agent)));
  });
}

export function isPlanDue(task: TaskRecord, now: number): boolean {
  const { head, flights } = task;
  const waiting = head.wait !== undefined && !(head.wait.until && isDue(head.wait.until, now));
  if (task.caller || task.unwinding || waiting || !isDue(head.planning?.retryAt, now)) return false;
  if (hasNews(task)) return !inFlight(task).has(undefined);
  return flights.length === 0 && (head.pending.length === 0 || mustListen(task));
}
