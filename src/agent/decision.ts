import { z } from 'zod';
import type { PendingStep } from '../protocol/checkpoint';
import { HoldpointError } from '../protocol/errors';
import type { Change } from '../protocol/inventory';
import { exact, isObject, sizeOf, type Json } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { durationSchema, nameSchema, parse } from '../protocol/parse';
import type { Agent } from './agent';
import type { Facts } from './context';
import { prepare, type TaskId } from './prepare';
import { PASSIVE_TOOLS, undoRequest } from './built-in';
import { recorderOf } from './function/program';

const entries = z.custom<Record<string, unknown>>(isObject, 'expected an object');
const stepSchema = z.strictObject({
  name: nameSchema,
  tool: z.string(),
  input: z.unknown().optional(),
  onFailure: z.enum(['hold', 'plan']).optional(),
});
const decisionSchema = z.strictObject({
  steps: z
    .array(z.unknown())
    .min(1, 'expected at least one step; to do nothing for now, return a wait')
    .max(LIMITS.batch, `a batch has at most ${LIMITS.batch} steps; return the rest from the next planning call`)
    .pipe(z.array(stepSchema))
    .optional(),
  wait: z
    .strictObject({
      for: durationSchema.optional(),
      until: z
        .union([z.date(), z.iso.datetime({ offset: true })], 'expected a Date, or an ISO time with its zone')
        .transform((time) => new Date(time).getTime())
        .refine((time) => time >= 0 && time < Date.UTC(2200, 0), 'expected a time before the year 2200')
        .optional(),
      message: z.boolean().optional(),
    })
    .refine((wait) => wait.message === true || (wait.for ?? wait.until) !== undefined, 'give for, until or message')
    .optional(),
  undo: z.string().optional(),
  done: z.unknown().optional(),
  fail: z.string().optional(),
  state: z.unknown().optional(),
  conversation: z.custom<unknown[]>(Array.isArray, 'expected an array').optional(),
  artifacts: entries.optional(),
  queues: entries.optional(),
  read: z.int().nonnegative().optional(),
  withdraw: z.array(z.string()).optional(),
});

/** A function's. Its steps join those that are pending, and it names those that it no longer waits for. */
const progressSchema = decisionSchema.extend({
  steps: z
    .array(
      stepSchema.extend({ name: z.string(), until: z.iso.datetime().optional(), exempt: z.literal(true).optional() }),
    )
    .optional(),
  unwanted: z.array(z.string()).optional(),
});
type Checked = z.output<typeof progressSchema>;

/** A plan's decision, checked and ready to be recorded. */
export type Decided = { change: Change; withdraw?: string[] } & (
  | { next: 'steps'; steps: PendingStep[]; unwanted?: string[] }
  | { next: 'wait'; wait: { for?: number; until?: number; message?: boolean } }
  | { next: 'done' }
  | { next: 'fail'; reason: string }
);

const invalid = (problem: string) => new HoldpointError('invalid-decision', `${problem}.`);

function changeOf(agent: Agent, { inventory }: Facts, decision: Checked): Change {
  const change: Change = {};
  if (decision.state !== undefined) {
    change.state = exact(decision.state, 'state');
    if (agent.state) parse(agent.state.schema, structuredClone(change.state), 'state', invalid);
  }
  if (decision.conversation) {
    const { conversation: before } = inventory;
    let keep = 0;
    while (keep < before.length && decision.conversation[keep] === before[keep]) keep++;
    const append = exact(decision.conversation.slice(keep), `conversation.slice(${keep})`) as Json[];
    if (append.length || keep < before.length) change.conversation = { keep, append };
  }
  for (const part of ['artifacts', 'queues'] as const) {
    const changed = Object.entries(decision[part] ?? {}).filter(([name, value]) => value !== inventory[part][name]);
    if (changed.some(([name]) => name.length > LIMITS.name))
      throw invalid(`A name in ${part} is over ${LIMITS.name} characters long`);
    if (changed.length) change[part] = exact(Object.fromEntries(changed), part) as Record<string, Json>;
  }
  if (decision.read) change.read = decision.read;
  return change;
}

function stepsOf(agent: Agent, id: TaskId, facts: Facts, asked: NonNullable<Checked['steps']>): PendingStep[] {
  const names = new Set<string>();
  let bytes = 0;
  return asked.map(({ name, tool, input, until, exempt, onFailure = agent.onFailure }, index) => {
    if (names.has(name) || facts.steps.has(name)) {
      throw invalid(
        `The step name ${name} is already used in this task. Give each step its own name, and look in \`completed\` ` +
          'to see whether one has ended: its result may be null, or it may have failed or been rejected',
      );
    }
    names.add(name);
    const step = { name, tool, input: exact(input, `steps[${index}].input`, LIMITS.batchInput) };
    if ((bytes += sizeOf(step.input)) > LIMITS.batchInput) {
      throw invalid(`The inputs of one batch are over the limit of ${LIMITS.batchInput} bytes. Return fewer steps`);
    }
    const { keys, tool: code } = prepare(agent, id, step);
    const isChild = code.kind === 'agent' && agent.barrier;
    const engine: PendingStep['engine'] =
      code === PASSIVE_TOOLS.get(tool)
        ? { passive: true }
        : isChild
          ? { agent: true }
          : exempt && { exempt: agent.version };
    return { ...step, ...keys, until, engine, attempts: 0, onFailure: onFailure === 'plan' ? onFailure : undefined };
  });
}

/** What a plan that listens may decide while steps are pending. */
function checkPending({ pending = [] }: Facts, { steps, wait, withdraw = [] }: Checked): void {
  const isPending = (name: string) => pending.some((step) => step.name === name);
  const stranger = withdraw.find((name) => !isPending(name));
  if (stranger !== undefined) throw invalid(`Step ${stranger} is not in \`pending\`, so it cannot be withdrawn`);
  if (pending.length === 0) return;
  const twin = steps?.find(({ name }) => isPending(name));
  if (twin)
    throw invalid(`Step ${twin.name} is already pending. To go on waiting for it, return { wait: { message: true } }`);
  if (pending.length + (steps?.length ?? 0) > LIMITS.batch)
    throw invalid(`At most ${LIMITS.batch} steps can be pending`);
  if (!steps && (!wait || wait.for || wait.until !== undefined))
    throw invalid('While steps are pending, a decision has steps, or a wait with `message: true` or `for: 0`');
}

/** Checks what a plan returned. Nothing of a decision that fails here is saved. `unread` is how many messages it saw. */
export function checkDecision(agent: Agent, id: TaskId, facts: Facts, unread: number, returned: unknown): Decided {
  const decision = parse<Checked>(recorderOf(agent) ? progressSchema : decisionSchema, returned, 'decision', invalid);
  const { steps, unwanted, wait, undo, fail, withdraw } = decision;
  const others = [steps, wait, undo, fail].filter((part) => part !== undefined).length;
  const done = decision.done !== undefined || (others === 0 && 'done' in decision);
  if (others + Number(done) !== 1) throw invalid('A decision has exactly one of steps, wait, undo, done and fail');
  if ((decision.read ?? 0) > unread) throw invalid(`decision.read is more than the ${unread} unread messages`);
  checkPending(facts, decision);

  const change = changeOf(agent, facts, decision);
  if (steps) return { next: 'steps', change, steps: stepsOf(agent, id, facts, steps), unwanted, withdraw };
  if (undo !== undefined && !facts.steps.has(undo)) throw invalid(`The task has no step ${undo} to undo`);
  if (undo !== undefined) return { next: 'steps', change, steps: stepsOf(agent, id, facts, [undoRequest(undo)]) };
  if (wait) return { next: 'wait', change, wait, withdraw };
  if (fail !== undefined) return { next: 'fail', change, reason: fail };
  return { next: 'done', change: { ...change, result: exact(decision.done, 'done') } };
}
