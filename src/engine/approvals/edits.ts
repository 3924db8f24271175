import { isDeepStrictEqual } from 'node:util';
import type { Agent } from '../../agent/agent';
import { toolOf } from '../../agent/lookup';
import { changedPaths, effectiveOf, shownInput } from '../../agent/effective';
import { prepare, type Prepared } from '../../agent/prepare';
import type { PendingStep } from '../../protocol/checkpoint';
import { diff } from '../../protocol/diff';
import { digest } from '../../protocol/digest';
import { messageOf, Refusal } from '../../protocol/errors';
import { exact, pathOf, type Json } from '../../protocol/json';
import { roundingIn } from '../../protocol/numbers';
import { nameSome } from '../../present/text';
import type { Effect } from '../../agent/tool';
import { withTenant } from '../../protocol/tenant';
import { parseCost } from '../call';
import type { TaskTransaction } from '../task/transaction';
import { askRule, policyOf, summaryOf } from './rules';

export interface Edit {
  /** What the step has after the edit. */
  call: Pick<PendingStep, 'input' | 'effective' | 'key' | 'businessKey' | 'summary'>;
  /** Set if they are worked out from the call. */
  approvers?: string[];
  /** Its declared cost. */
  micros?: number;
  /** The paths at which it would run with a value that the reviewer has neither seen nor typed. */
  unseen: string;
}

/** How many fields of one edit are tried against the schema. */
const FIELDS = 500;

type Path = (string | number)[];
type Container = Record<string | number, unknown>;

const isContainer = (value: unknown): value is Container => typeof value === 'object' && value !== null;
const memberOf = (value: unknown, key: string | number) =>
  isContainer(value) && Object.hasOwn(value, key) ? value[key] : undefined;

/** The fields that the edit adds or changes, and that the parsed input does not have in the same place. */
function* missingFields(before: unknown, edited: unknown, parsed: unknown, path: Path = []): Generator<Path> {
  if (!isContainer(edited)) return;
  for (const key of Array.isArray(edited) ? edited.keys() : Object.keys(edited)) {
    const [was, now, kept] = [before, edited, parsed].map((value) => memberOf(value, key));
    if (was !== undefined && digest(was) === digest(now)) continue;
    if (typeof key === 'string' && kept === undefined) yield [...path, key];
    yield* missingFields(was, now, kept, [...path, key]);
  }
}

/** Refuses a field that makes no difference. It is a slip, and the call would run without what the reviewer meant. */
function refuseIgnored(step: PendingStep, edited: Json, { tool, input: parsed }: Prepared): void {
  const parseWith = (path: Path, value: unknown) => {
    const copy = structuredClone(edited);
    const parent = path.slice(0, -1).reduce(memberOf, copy) as Container;
    Object.defineProperty(parent, path.at(-1) ?? '', { value });
    return tool.input.safeParse(copy).data;
  };
  let tried = 0;
  for (const path of missingFields(step.input, edited, parsed)) {
    if (++tried > FIELDS) throw new Error(`The edit changes over ${FIELDS} fields, which is too many to check.`);
    // A schema may have renamed the field, and then its value matters.
    if ([undefined, { 'another value': [] }].every((value) => isDeepStrictEqual(parseWith(path, value), parsed)))
      throw new Error(
        `The tool ${step.tool} takes no field ${JSON.stringify(path.at(-1))}, at ${pathOf('input', path)}.`,
      );
  }
}

function prepareEdit({ keying, head }: TaskTransaction, agent: Agent, step: PendingStep, edited: unknown) {
  try {
    const input = exact(edited, 'input');
    const prepared = prepare(agent, keying, { ...step, input });
    const rounding = roundingIn([input, prepared.input]);
    if (rounding) throw new Error(rounding);
    refuseIgnored(step, input, prepared);
    const { input: parsed, keys } = prepared;
    const code = prepared.tool as Effect;
    const call = { input, effective: effectiveOf(input, parsed), ...keys, ...summaryOf(code, parsed, head) };
    const approvers = code.approval?.approversOf && policyOf(code.approval, parsed, head).approvers;
    return { parsed, call, approvers, micros: code.cost && parseCost(code.cost(parsed)).micros };
  } catch (error) {
    throw new Refusal('invalid-input', `${messageOf(error)} Correct the edit and approve again.`);
  }
}

/** The agent's own input for the step, unless a migration has changed the step since it was first edited. */
async function askedInput(tx: TaskTransaction, step: PendingStep): Promise<Json | undefined> {
  if (step.editedBy === undefined) return step.input;
  const trail = await tx.trail();
  const edits = trail.flatMap((entry) => (entry.type === 'edited' && entry.step === step.name ? [entry] : []));
  const whole = trail.every(({ n }, index) => n === index + 1);
  return whole && digest(edits.at(-1)?.to) === digest(step.input) ? edits[0]?.from : undefined;
}

/** Where the schema gives something other than what the reviewer typed, unless that is as they were shown it and left it. */
function setBySchema(step: PendingStep, call: Edit['call']): string {
  const paths = (before: Json, after: Json) => diff(before, after, 'input').map(({ path }) => path);
  const [changed, typed] = [paths(shownInput(step), shownInput(call)), paths(step.input, call.input)];
  const dotted = (path: string) => `${path}.`.replaceAll('[', '.');
  const overlaps = (path: string, others: string[]) =>
    others.some((other) => dotted(path).startsWith(dotted(other)) || dotted(other).startsWith(dotted(path)));
  const set = diff(call.input, shownInput(call), 'input').filter(
    ({ path, before, after }) =>
      after !== undefined && (overlaps(path, changed) || (before !== undefined && overlaps(path, typed))),
  );
  return nameSome(set.map(({ path }) => path));
}

/** Checks an edit against the effect's schema and its `edit` rule. It changes nothing. */
export async function checkEdit(tx: TaskTransaction, agent: Agent, step: PendingStep, edited: unknown): Promise<Edit> {
  const refuse = (problem: string) => new Refusal('edit-not-allowed', `${problem}. Approve it as it is, or reject it.`);
  const effect = toolOf(agent, step);
  const rule = effect?.kind === 'effect' && effect.edit;
  if (!rule) throw refuse(`The input of step ${step.name} may not be edited`);
  if (step.claimed ?? step.doubt)
    throw refuse(`Step ${step.name} has been attempted, so its input can no longer change`);
  const { parsed, call, ...terms } = prepareEdit(tx, agent, step, edited);

  if (rule !== true) {
    const asked = await askedInput(tx, step);
    if (asked === undefined) throw refuse(`What the agent first asked of step ${step.name} can no longer be compared`);
    const said = askRule(() =>
      withTenant(rule, [parsed, prepare(agent, tx.id, { ...step, input: asked }).input], tx.head),
    );
    if (said !== true) {
      const paths = nameSome(diff(asked, call.input, 'input').map(({ path }) => path)) || 'the input';
      const reason = said ? `: ${messageOf(said).replace(/\.$/, '')}` : '';
      const problem = `The tool ${step.tool} does not allow this edit of ${paths}${reason}`;
      throw new Refusal('edit-not-allowed', `${problem}. Change the edit, or reject the call.`);
    }
  }
  return { call, ...terms, unseen: changedPaths(step, prepare(agent, tx.id, step).input) || setBySchema(step, call) };
}
