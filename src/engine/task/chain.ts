import { toolOf } from '../../agent/lookup';
import type { PendingStep } from '../../protocol/checkpoint';
import { BUILT_IN } from '../../protocol/names';
import type { Attempt, TaskRecord } from '../../store/records';
import type { Execution, Runtime } from '../runtime';
import { isPlanDue } from './readiness';
import type { Report, Ticket } from './tickets';
import type { TaskTransaction } from './transaction';

// The store admits every call, so Temporal need not dispatch each. One activity makes a chain of quick calls.

/** In milliseconds. A call that ends sooner than this is quick. */
export const QUICK = 100;
/**
 * How long a chain may go on starting calls. Temporal hears nothing of it meanwhile, and it hears nothing of Temporal,
 * so this bounds how far the query lags, and how long a terminate or a reset takes to stop it.
 */
const CHAIN_TIME = 700;
/** A chained call that is still running after this long has turned out slow. */
export const OVERDUE = 250;
/** For a clock that stands still. */
const CHAIN_CALLS = 400;
/** How many quick calls running it takes for a tool that was slow to count as quick again. */
const PROBATION = 5;

/** What may follow in the same activity: a quick plan, or that or a quick step. */
export type Sequel = 'plan' | 'any';

/** What may follow a ticket, in an activity that is `age` milliseconds old. */
export function sequelOf({ runtime, isWary }: Execution, { job, kind }: Ticket, age: number): Sequel | undefined {
  if (age < CHAIN_TIME && job < CHAIN_CALLS)
    return isWary || runtime.everyStep || runtime.isRetiring?.() ? 'plan' : 'any';
  return kind === 'plan' ? undefined : 'plan';
}

/** Ends this worker's chains of the task as soon as it sees a pause or a cancel, whether or not that is stored at the first try. */
export function endChains({ runtime, task }: Execution): void {
  for (const { execution } of runtime.running.values()) if (execution.task === task) execution.isWary = true;
}

/** Closures share a tool, so they are told apart by name, with a loop's counter left out. */
function paceKey(agent: string, { tool, name }: PendingStep): string {
  return JSON.stringify([agent, tool, tool === BUILT_IN.record ? name.replace(/\d+/g, '') : '']);
}

const planKey = ({ agent }: TaskRecord['head']) => JSON.stringify([agent.name]);

/** Each worker learns for itself which tools are quick. Until it has seen one be, that tool gets an activity of its own. */
export function notePace({ paces }: Runtime, { head }: TaskRecord, ticket: Ticket, { how, cost }: Report): void {
  if (ticket.kind === 'plan' || ticket.kind === 'lookup' || how === 'unstarted') return;
  const key = paceKey(head.agent.name, ticket.step);
  const isQuick = (cost.time ?? 0) < QUICK && !cost.tokens;
  if (!isQuick) paces.set(key, PROBATION);
  else if (how === 'returned') paces.set(key, Math.max((paces.get(key) ?? 0) - 1, 0));
}

/** A plan that does not answer at once would keep a transaction waiting, so for a while it is called after the commit. */
export function noteHesitation({ paces }: Runtime, { head }: TaskRecord): void {
  paces.set(planKey(head), PROBATION);
}

/**
 * Whether the plan may be called before this report has been committed. Were the plan to bring its worker down, the step
 * would be left as by any kill before its record. So only a chained step that was quick takes that risk, and none with a business key.
 */
export function mayShortcut({ paces }: Runtime, { head }: TaskRecord, ticket: Ticket, { how, cost }: Report): boolean {
  if (ticket.job === 0 || ticket.kind === 'plan' || ticket.kind === 'lookup' || ticket.step.businessKey) return false;
  const key = planKey(head);
  const probation = paces.get(key) ?? 0;
  if (probation > 0) paces.set(key, probation - 1);
  return probation === 0 && how === 'returned' && (cost.time ?? 0) < QUICK;
}

/** Whether what comes next is a plan that was quick last time, or a lone step that should be. */
export function isNextQuick({ head, task, agent, now, execution }: TaskTransaction, sequel: Sequel): boolean {
  if (agent?.version !== head.agent.version) return false;
  const [only] = head.pending;
  if (!only || isPlanDue(task, now)) return task.quickPlan === true;
  // A guarded activity is the one step of its task.
  if (sequel === 'plan' || head.pending.length > 1 || only.doubt || only.undoes || execution.caller) return false;
  const tool = toolOf(agent, only);
  if (tool?.kind === 'tool' && tool.cheap) return true;
  return execution.runtime.paces.get(paceKey(agent.name, only)) === 0;
}

/** A step that runs inside an activity of another name, which the workflow still waits for. */
export const isChained = ({ job, step, vouched }: Attempt) => job > 0 && step !== undefined && !vouched;

/** The chained steps that have turned out slow. The workflow dispatches each all the same, to give it a row in the timeline. */
export function stragglers({ flights }: TaskRecord, now: number): Attempt[] {
  return flights.filter((attempt) => isChained(attempt) && now - attempt.at >= QUICK);
}
