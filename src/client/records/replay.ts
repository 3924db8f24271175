import type { Agent } from '../../agent/agent';
import { tenantOf } from '../../protocol/tenant';
import { SILENT } from '../../agent/stream';
import { planContext, waitingSteps, type Facts } from '../../agent/context';
import { checkDecision, type Decided } from '../../agent/decision';
import { migrate } from '../../agent/migrate';
import { addSpend, costSchema, type Cost, type Spend } from '../../protocol/budget';
import type { Checkpoint, CompletedStep, Inventory, PendingStep } from '../../protocol/checkpoint';
import { diff, type Difference } from '../../protocol/diff';
import { messageOf, Refusal } from '../../protocol/errors';
import { applyChange, copyInventory } from '../../protocol/inventory';
import type { Json } from '../../protocol/json';
import { parseDefinition } from '../../protocol/parse';
import { split } from '../../protocol/seal';
import { iso, LONGEST_TIMER } from '../../protocol/time';
import { recorderOf } from '../../agent/function/program';
import { endedStep } from '../../engine/task/outcomes';
import { stepOf } from '../../protocol/status';

export interface ReplayOptions {
  /** An earlier checkpoint. The task as it stands, unless set. */
  sequence?: number;
  /** Shows the plan the pending steps as it would see them after a `reject`. Otherwise it does not see them at all. */
  ifRejected?: boolean;
}

/** `differences` is there if a step of the same name is pending, and says how this one differs from it. */
export type ReplayedStep = Pick<PendingStep, 'name' | 'tool' | 'input'> & { differences?: Difference[] };

export type ReplayedDecision =
  | { next: 'steps'; steps: ReplayedStep[] }
  | { next: 'wait'; wait: { for?: number; until?: string; message?: boolean } }
  | { next: 'done'; result: Json }
  | { next: 'fail'; reason: string }
  /** The plan threw, timed out, or returned a decision that a worker would refuse. */
  | { next: 'error'; error: string };

/** What other code would do with a task. None of it was done. */
export interface Replay {
  agent: Checkpoint['agent'];
  /** What the agent's migrations would change. */
  migration: Difference[];
  /** What a resume would run before it next called the plan. */
  pending: ReplayedStep[];
  decision: ReplayedDecision;
  /** What the decision would change in the inventory. */
  changes: Difference[];
  /** What this call of the plan reported spending. It is not charged to the task. */
  cost: Partial<Spend>;
}

function compared({ name, tool, input }: PendingStep, pending: PendingStep[]): ReplayedStep {
  const was = pending.find((step) => step.name === name);
  return {
    name,
    tool,
    input,
    ...(was && { differences: diff({ tool: was.tool, input: was.input }, { tool, input }) }),
  };
}

function turnedDown({ holds }: Checkpoint, step: PendingStep): CompletedStep {
  const { name } = step;
  const hold = holds.find((hold) => !hold.task && 'step' in hold && hold.step === name);
  if (hold?.kind === 'approval') return endedStep(step, { outcome: 'rejected', by: 'reviewer' });
  if (hold?.kind === 'failure' && !step.doubt) return endedStep(step, { outcome: 'failed', error: hold.reason ?? '' });
  const why = step.doubt ? 'may have been applied' : 'is held neither for approval nor as failed';
  throw new Refusal('invalid-command', `Step ${name} ${why}, so it could not be rejected. Replay without that option.`);
}

async function callPlan(agent: Agent, facts: Facts, cost: Partial<Spend>): Promise<unknown> {
  const controller = new AbortController();
  const spend = (more: Cost) => addSpend(cost, parseDefinition(costSchema, more, 'cost'));
  let timer;
  const timedOut = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error('The plan timed out.')), Math.min(agent.planning.timeout, LONGEST_TIMER));
  });
  try {
    return await Promise.race([
      agent.plan(planContext(agent, facts, { spend, signal: controller.signal, stream: SILENT })),
      timedOut,
    ]);
  } finally {
    clearTimeout(timer);
    controller.abort();
  }
}

function shown(decided: Decided, pending: PendingStep[]): ReplayedDecision {
  switch (decided.next) {
    case 'steps':
      return { next: 'steps', steps: decided.steps.map((step) => compared(step, pending)) };
    case 'wait': {
      const { until, ...wait } = decided.wait;
      return { next: 'wait', wait: { ...wait, ...(until !== undefined && { until: iso(until) }) } };
    }
    case 'done':
      return { next: 'done', result: decided.change.result ?? null };
    case 'fail':
      return { next: 'fail', reason: decided.reason };
  }
}

function changesOf(before: Inventory, { change }: Decided): Difference[] {
  const after = copyInventory(before);
  applyChange(after, { ...change, result: undefined });
  return diff(before, after);
}

/** Migrates a copy of the checkpoint and calls the plan on it once, with the checks that a worker makes. */
export async function replayOn(
  checkpoint: Checkpoint,
  namespace: string,
  code: Agent,
  { ifRejected }: ReplayOptions,
): Promise<Replay> {
  const { head, inventory: saved } = split(checkpoint);
  if (code.name !== head.agent.name) {
    throw new Refusal(
      'checkpoint-foreign',
      `Task ${head.task} belongs to agent ${head.agent.name}, not to ${code.name}.`,
    );
  }
  const { agent, inventory, pending } = migrate(code, namespace, head, saved);
  // A function hears of a rejection at once, while its other steps are still pending.
  const isHeld = ({ name }: PendingStep) =>
    !recorderOf(agent) || head.holds.some((hold) => !hold.task && stepOf(hold) === name);
  const rejected = ifRejected ? pending.filter(isHeld) : [];
  const completed = [...inventory.completed, ...rejected.map((step) => turnedDown(checkpoint, step))];
  const left = pending.filter((step) => !rejected.includes(step));
  const journal = {
    ...inventory,
    ...tenantOf(head),
    task: head.task,
    completed,
    length: completed.length,
    pending: left,
  };
  const steps = new Map(completed.map((step) => [step.name, step]));
  const facts = {
    task: head.task,
    ...tenantOf(head),
    budget: head.budget,
    spent: head.spend,
    inventory,
    steps,
    journal,
    pending: agent.listen ? waitingSteps({ ...head, pending: left }) : undefined,
  };
  const cost = {};
  const replay = {
    agent: { name: agent.name, version: agent.version },
    migration: diff(saved, inventory),
    pending: pending.map((step) => compared(step, head.pending)),
    cost,
  };
  try {
    const returned = await callPlan(agent, facts, cost);
    const decided = checkDecision(
      agent,
      { namespace, task: head.task, scope: head.scope },
      facts,
      inventory.messages.length,
      returned,
    );
    return { ...replay, decision: shown(decided, pending), changes: changesOf(inventory, decided) };
  } catch (error) {
    return { ...replay, decision: { next: 'error', error: messageOf(error) }, changes: [] };
  }
}
