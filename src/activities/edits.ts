import { isDeepStrictEqual } from 'node:util';
import { toolOf, type Agent } from '../agent/agent';
import { prepare, type Prepared, type TaskId } from '../agent/prepare';
import type { PendingStep } from '../protocol/checkpoint';
import { messageOf, Refusal } from '../protocol/errors';
import { exact, isObject, type Json } from '../protocol/json';

/** The input and keys that a step has after a reviewer's edit. */
export type Edit = Pick<PendingStep, 'input' | 'key' | 'businessKey'>;

/** What a user's rule says. One that throws, or answers later, has said neither yes nor no. */
export function ruling(rule: () => unknown): boolean | undefined {
  try {
    const said = rule();
    if (typeof said === 'boolean') return said;
    // Left unhandled, an async rule's failure would end the worker.
    Promise.resolve(said).catch(() => undefined);
    return undefined;
  } catch {
    return undefined;
  }
}

/** A field that the edit adds and the schema drops. It is a slip, and the call would run without what the reviewer meant. */
function ignoredField(asked: Json, edited: Json, { tool, input: parsed }: Prepared): string | undefined {
  if (!isObject(asked) || !isObject(edited)) return undefined;
  return Object.keys(edited).find((field) => {
    if (Object.hasOwn(asked, field) || (isObject(parsed) && Object.hasOwn(parsed, field))) return false;
    const without = Object.fromEntries(Object.entries(structuredClone(edited)).filter(([name]) => name !== field));
    return isDeepStrictEqual(tool.input.safeParse(without).data, parsed);
  });
}

function prepareEdit(agent: Agent, id: TaskId, step: PendingStep, edited: unknown): [Json, Prepared] {
  try {
    const input = exact(edited, 'input');
    const prepared = prepare(agent, id, { ...step, input });
    const ignored = ignoredField(step.input, input, prepared);
    if (ignored !== undefined) throw new Error(`The tool ${step.tool} takes no field ${JSON.stringify(ignored)}.`);
    return [input, prepared];
  } catch (error) {
    throw new Refusal('invalid-input', `${messageOf(error)} Correct the edit and approve again.`);
  }
}

/** Checks an edit against the effect's schema and its `edit` rule. It changes nothing. */
export function checkEdit(agent: Agent, id: TaskId, step: PendingStep, edited: unknown): Edit {
  const refuse = (problem: string) => new Refusal('edit-not-allowed', `${problem}. Approve it as it is, or reject it.`);
  const effect = toolOf(agent, step.tool);
  const rule = effect?.kind === 'effect' && effect.edit;
  if (!rule) throw refuse(`The input of step ${step.name} may not be edited`);
  if (step.claimed ?? step.doubt)
    throw refuse(`Step ${step.name} has been attempted, so its input can no longer change`);
  const [input, prepared] = prepareEdit(agent, id, step, edited);
  if (rule !== true && ruling(() => rule(prepared.input, prepare(agent, id, step).input)) !== true) {
    throw refuse(`The tool ${step.tool} does not allow this edit`);
  }
  return { input, ...prepared.keys };
}
