import type { PendingStep } from '../protocol/checkpoint';
import { digest } from '../protocol/digest';
import { HoldpointError, messageOf } from '../protocol/errors';
import { parse } from '../protocol/parse';
import { toolOf } from './lookup';
import type { Agent, Tools } from './plan';

export interface TaskId {
  namespace: string;
  task: string;
  scope?: string;
}

export interface Prepared {
  tool: Tools[string];
  /** The input as the tool's schema gives it. */
  input: unknown;
  keys: Pick<PendingStep, 'key' | 'businessKey'>;
  /** The key that a scoped business key would be with no scope. */
  twin?: string;
}

/** An effect's key, unless it has a business key. */
export function stepKey({ namespace, task }: TaskId, step: string): string {
  return digest(['step', namespace, task, step]);
}

/** The key under which the effect with `key` is undone. */
export function undoKey(key: string): string {
  return digest(['undo', key]);
}

/** Checks a step against the agent's code, and works out an effect's key. */
export function prepare(
  agent: Agent,
  id: TaskId,
  step: Pick<PendingStep, 'name' | 'tool' | 'input' | 'undoes'>,
): Prepared {
  const invalid = (problem: string, options?: ErrorOptions) =>
    new HoldpointError('invalid-decision', `Step ${step.name} ${problem}.`, options);
  const tool = toolOf(agent, step);
  if (!tool && step.undoes) throw invalid(`needs ${step.tool}, and the effect that is deployed has no undo`);
  if (!tool) {
    const known = Object.keys(agent.tools).join(', ') || 'none';
    throw invalid(`names the tool ${step.tool}, which agent ${agent.name} does not have (it has: ${known})`);
  }
  const copy = structuredClone(step.input);
  const input = parse(tool.input, copy, 'input', (problem) =>
    invalid(`does not fit the tool ${step.tool}: ${problem}`),
  );
  if (tool.kind !== 'effect') return { tool, input, keys: { key: undefined, businessKey: undefined } };
  if (!tool.key) {
    const key = step.undoes ? undoKey(step.undoes.key) : stepKey(id, step.name);
    return { tool, input, keys: { key, businessKey: undefined } };
  }
  let key;
  try {
    key = tool.key(input);
  } catch (error) {
    throw invalid(`has no key, since the key function of ${step.tool} threw: ${messageOf(error)}`, { cause: error });
  }
  // A missing field would otherwise give every order the same key, and all but the first would be skipped.
  if (typeof key !== 'string' || !key)
    throw invalid(`has no key: the key function of ${step.tool} must return some text`);
  const parts = ['business', id.namespace, step.tool, key];
  if (id.scope === undefined) return { tool, input, keys: { key: digest(parts), businessKey: true } };
  return { tool, input, keys: { key: digest([...parts, id.scope]), businessKey: true }, twin: digest(parts) };
}
