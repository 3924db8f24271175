import type { CompletedStep, Head, Inventory } from '../protocol/checkpoint';
import { HoldpointError } from '../protocol/errors';
import { parse } from '../protocol/parse';
import { stepOf } from '../protocol/status';
import type { Agent } from './agent';
import type { PlanContext, WaitingStep } from './plan';
import { JOURNAL, type Journal } from './function/journal';
import { recorderOf } from './function/program';

/** A read-only object that looks its entries up when asked, so that a plan's context costs the same at any length. */
function lookUp<Value>(names: () => Iterable<string>, find: (name: string) => Value | undefined) {
  const get = (name: string | symbol) => (typeof name === 'string' ? find(name) : undefined);
  const refuse = () => {
    throw new TypeError("A plan's context is read-only. Return the change in the decision.");
  };
  return new Proxy<Record<string, Value | undefined>>(
    {},
    {
      get: (_, name) => get(name),
      has: (_, name) => get(name) !== undefined,
      ownKeys: () => [...names()].filter((name) => find(name) !== undefined),
      getOwnPropertyDescriptor: (_, name) => {
        const value = get(name);
        return value === undefined ? undefined : { value, enumerable: true, configurable: true };
      },
      set: refuse,
      defineProperty: refuse,
      deleteProperty: refuse,
    },
  );
}

function entriesOf<Value>(entries: Record<string, Value>) {
  const find = (name: string) => (Object.hasOwn(entries, name) ? entries[name] : undefined);
  return lookUp(() => Object.keys(entries), find);
}

/** What a plan that listens is told of the steps that have not ended. */
export function waitingSteps({ pending, holds }: Pick<Head, 'pending' | 'holds'>): WaitingStep[] {
  return pending.map(({ name, tool, input, claimed, child }) => ({
    name,
    tool,
    input: structuredClone(input),
    begun: Boolean(claimed ?? child),
    held: holds.some((hold) =>
      hold.task ? child !== undefined && hold.task.startsWith(child) : stepOf(hold) === name,
    ),
  }));
}

export interface Facts extends Pick<PlanContext, 'task' | 'budget' | 'spent' | 'pending' | 'scope' | 'context'> {
  inventory: Inventory;
  steps: ReadonlyMap<string, CompletedStep>;
  journal: Journal;
}

/** What a plan sees. Its input, state and results are its own copies; the rest is read-only. */
export function planContext(
  agent: Agent,
  facts: Facts,
  hooks: Pick<PlanContext, 'spend' | 'signal' | 'stream'>,
): PlanContext {
  const { inventory, steps, journal, ...rest } = facts;
  const names = () => steps.keys();
  const withOutcome = <Outcome extends CompletedStep['outcome']>(outcome: Outcome) =>
    lookUp(names, (name) => {
      const step = steps.get(name);
      return step?.outcome === outcome ? (step as Extract<CompletedStep, { outcome: Outcome }>) : undefined;
    });
  const copies = new Map<string, unknown>();
  const misfit = (problem: string) =>
    new HoldpointError('invalid-decision', `The task no longer fits agent ${agent.name}: ${problem}.`);
  const state = structuredClone(inventory.state);
  return {
    ...rest,
    ...hooks,
    ...(recorderOf(agent) && { [JOURNAL]: journal }),
    input: parse(agent.input, structuredClone(inventory.input), 'input', misfit),
    state: agent.state ? (parse(agent.state.schema, state, 'state', misfit) as PlanContext['state']) : state,
    tools: agent.tools,
    results: lookUp(names, (name) => {
      const step = steps.get(name);
      if (step?.outcome === 'done' && !copies.has(name)) copies.set(name, structuredClone(step.result));
      return copies.get(name);
    }),
    failed: withOutcome('failed'),
    rejected: withOutcome('rejected'),
    completed: lookUp(names, (name) => steps.get(name)),
    conversation: [...inventory.conversation],
    artifacts: entriesOf(inventory.artifacts),
    queues: entriesOf(inventory.queues),
    messages: [...inventory.messages],
  };
}
