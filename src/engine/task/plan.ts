import type { Agent } from '../../agent/agent';
import { recorderOf } from '../../agent/function/program';
import { toolOf } from '../../agent/lookup';
import { planContext, waitingSteps, type Facts } from '../../agent/context';
import { checkDecision, type Decided } from '../../agent/decision';
import type { Spend } from '../../protocol/budget';
import type { PendingStep } from '../../protocol/checkpoint';
import { digest } from '../../protocol/digest';
import { messageOf } from '../../protocol/errors';
import { tenantOf } from '../../protocol/tenant';
import { iso } from '../../protocol/time';
import { affords, charge, tightestLimits } from '../gate/budgets';
import { brief } from '../events/publish';
import { QUICK } from './chain';
import { followListen, hear } from './listening';
import { endWaiting, giveUp } from './outcomes';
import { scheduleRetry } from './retries';
import { runCode, type Run, type RunContext } from './run-code';
import { failureOf, type Ending, type Report, type Ticket, type Work } from './tickets';
import type { TaskTransaction } from './transaction';
import { weigh } from '../gate/weigh';
import { failTask } from '../undo/unwind';
import { isWait, startWaits } from './waits';
import { note } from '../../protocol/notes';
import { BUILT_IN } from '../../protocol/names';

/** Counts how many times running each call has been asked for, for the loop tripwire. */
function countRepeats({ task }: TaskTransaction, agent: Agent, steps: PendingStep[]): void {
  // A function's model calls and sleeps come between its batches, as a plan's own do, and must not hide a loop.
  if (task.news && steps.every((step) => step.tool === BUILT_IN.record || isWait(step))) return;
  const repeats: Record<string, number> = {};
  for (const step of steps) {
    const tool = toolOf(agent, step);
    if (tool?.kind !== 'agent' && tool?.polling) continue;
    const call = digest([step.tool, step.input]).slice(0, 16);
    const repeat = (repeats[call] = (repeats[call] ?? task.repeats[call] ?? 0) + 1);
    if (repeat > 1) step.repeat = repeat;
  }
  task.repeats = repeats;
}

async function applyDecision(
  tx: TaskTransaction,
  ticket: Ticket<'plan'>,
  decided: Decided,
  cost: Partial<Spend>,
): Promise<void> {
  const { head, task } = tx;
  const { agent, facts, news } = ticket;
  const newMessage = tx.log.inventory.messages.length > facts.inventory.messages.length;
  if (recorderOf(agent)) task.news = { latest: 0, urgent: 0, ...task.news, heard: news };
  hear(tx, ticket, decided);
  const steps = decided.next === 'steps' ? structuredClone(decided.steps) : [];
  delete head.planning;
  endWaiting(tx);
  // A plan that answered this fast, and spent nothing, is not calling a model.
  task.quickPlan = (cost.time ?? 0) < QUICK && !cost.tokens && !cost.micros;
  if (Object.keys(decided.change).length > 0) tx.change(decided.change);
  tx.audit({ type: 'planned', next: decided.next, steps: steps.map(({ name, tool }) => ({ name, tool })), cost });

  switch (decided.next) {
    case 'steps':
      countRepeats(tx, agent, steps);
      startWaits(tx, steps);
      head.pending = [...head.pending, ...steps];
      for (const step of steps) {
        const kind = toolOf(agent, step)?.kind ?? 'tool';
        tx.publish({ type: 'step-planned', step: step.name, tool: step.tool, kind, input: brief(step.input) });
      }
      if (decided.unwanted)
        for (const step of head.pending) note(step, { unwanted: decided.unwanted.includes(step.name) || undefined });
      return weigh(tx, agent, steps);
    case 'wait': {
      const { message, until = Infinity, for: period = Infinity } = decided.wait;
      // It waits for those steps, and listens meanwhile.
      if (facts.pending?.length) return;
      const end = Math.min(until, tx.now + period);
      if (!(message && newMessage)) head.wait = { message, until: end === Infinity ? undefined : iso(end) };
      return;
    }
    // The work is done, so a cancel that came meanwhile has nothing left to stop.
    case 'done':
      task.ending = 'completed';
      delete head.error;
      return;
    case 'fail':
      failTask(tx, messageOf(decided.reason, 4000));
  }
}

export function admitPlan(tx: TaskTransaction, agent: Agent): Work | undefined {
  const { head, log } = tx;
  // The agent was a function, and has become a plan, which is not called while steps are pending.
  if (!recorderOf(agent)) delete tx.task.news;
  followListen(tx, agent);
  const news = tx.task.news ?? tx.task.listening;
  if (!news && head.pending.length > 0) return undefined;
  if ((head.planning?.attempts ?? 0) >= agent.planning.retry.attempts)
    return void giveUp(tx, undefined, `The plan failed: ${head.planning?.error}`);
  if (!affords(tx, {})) return undefined;
  charge(tx, { steps: 1 });
  delete head.wait;
  const facts: Facts = {
    task: head.task,
    ...tenantOf(head),
    budget: tightestLimits(tx),
    spent: { ...tx.task.meter },
    steps: log.steps,
    journal: tx.journal(),
    pending: agent.listen ? waitingSteps(head) : undefined,
    // Messages go on arriving while the plan runs.
    inventory: { ...log.inventory, messages: [...log.inventory.messages] },
  };
  return { kind: 'plan', agent, facts, news: news?.latest ?? 0 };
}

export function runPlan({ agent, facts }: Ticket<'plan'>, { execution, stream, unwanted }: RunContext): Promise<Run> {
  const id = { namespace: execution.runtime.store.namespace, task: execution.task, scope: facts.scope };
  const read = (value: unknown): Ending => {
    try {
      return { how: 'decided', decided: checkDecision(agent, id, facts, facts.inventory.messages.length, value) };
    } catch (error) {
      return { how: 'unusable', problem: messageOf(error) };
    }
  };
  return runCode(execution, { timeout: agent.planning.timeout, signal: execution.abandon, unwanted, read }, (hooks) =>
    agent.plan(planContext(agent, facts, { ...hooks, stream })),
  );
}

export async function recordPlan(tx: TaskTransaction, ticket: Ticket<'plan'>, report: Report): Promise<void> {
  const { agent } = ticket;
  const { cost, interrupted } = report;
  charge(tx, cost);
  // Whoever cancelled the task has been told that its effects will be undone, whatever the plan says now.
  if (tx.task.unwinding) return;
  if (report.how === 'decided') return applyDecision(tx, ticket, report.decided, cost);
  const failure = failureOf(report);
  const { error, thrown } = failure;
  Object.assign((tx.head.planning ??= { attempts: 0 }), { error });
  tx.audit({ type: 'attempt', outcome: interrupted ? 'interrupted' : 'failed', error, thrown, cost });
  if (report.how === 'unusable')
    giveUp(tx, undefined, `The plan's decision was refused, and nothing of it was saved: ${error}`);
  else if (!interrupted && !scheduleRetry(tx, undefined, agent.planning, failure))
    giveUp(tx, undefined, `The plan failed: ${error}`);
}
