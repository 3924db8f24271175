import { z } from 'zod';
import { checkpointSchema, type Head, type Inventory, type PendingStep } from '../protocol/checkpoint';
import { digest } from '../protocol/digest';
import { messageOf, Refusal } from '../protocol/errors';
import { exact } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { note } from '../protocol/notes';
import { parse } from '../protocol/parse';
import type { Agent, Saved } from './agent';
import { prepare } from './prepare';

const { shape } = checkpointSchema;
const changesSchema = checkpointSchema
  .pick({ input: true, state: true, conversation: true, artifacts: true, queues: true, completed: true })
  .extend({ pending: z.array(shape.pending.element.pick({ name: true, tool: true, input: true })) })
  .partial();

const fail = (problem: string) => new Error(problem);

function runMigrations(agent: Agent, head: Head, inventory: Inventory): Saved {
  const { input, state, conversation, artifacts, queues, completed } = inventory;
  const pending = head.pending.map(({ name, tool, input }) => ({ name, tool, input }));
  let saved: Saved = { input, state, conversation, artifacts, queues, completed, pending };
  for (let to = head.agent.version + 1; to <= agent.version; to++) {
    const migration = head.agent.version > 0 && agent.migrations[to];
    if (!migration) continue;
    try {
      const changes = exact(migration(structuredClone(saved)), 'result', LIMITS.migrated);
      parse(changesSchema, changes, 'result', fail);
      saved = { ...saved, ...(changes as Partial<Saved>) };
    } catch (error) {
      throw fail(`the migration to version ${to} failed: ${messageOf(error)}`);
    }
  }
  // The ledger knows steps by name, and effects by their input and result. Those are facts, not state.
  const facts = (steps: Saved['completed']) => steps.map((step) => (step.key ? step : [step.name, step.outcome]));
  if (saved.completed !== completed && digest(facts(saved.completed)) !== digest(facts(completed))) {
    throw fail('a migration renamed a completed step, or changed a completed effect');
  }
  if (digest(saved.pending.map(({ name }) => name)) !== digest(pending.map(({ name }) => name))) {
    throw fail('a migration added, dropped or renamed a pending step');
  }
  return saved;
}

function fitStep(agent: Agent, namespace: string, head: Head, before: PendingStep, after: Partial<PendingStep>) {
  const step = { ...before, ...after };
  const { keys, tool } = prepare(agent, { namespace, task: head.task, scope: head.scope }, step);
  const changed = keys.key !== before.key || digest(step.input) !== digest(before.input);
  if (changed && (before.claimed ?? before.doubt)) {
    throw fail(`step ${step.name} has already claimed its key, so its key and input must stay as they are`);
  }
  if (before.child && (changed || tool.kind !== 'agent'))
    throw fail(`step ${step.name} is already running as a child task`);
  // The function is now compared with what the migration made of its call.
  if (changed) note(step, { asked: undefined });
  return { ...step, engine: step.engine, ...keys, effective: changed ? undefined : step.effective };
}

/** The task as `agent` needs it: migrated, and checked against its schemas. Throws `agent-incompatible` otherwise. */
export function migrate(
  agent: Agent | undefined,
  namespace: string,
  head: Head,
  inventory: Inventory,
): { agent: Agent; inventory: Inventory; pending: PendingStep[] } {
  const { name, version } = head.agent;
  const refuse = (problem: string, remedy: string) => new Refusal('agent-incompatible', `${problem}. ${remedy}.`);
  if (!agent) throw refuse(`no worker serves agent ${name}`, 'Start a worker whose module exports it');
  if (agent.version < version) {
    const problem = `the task is on version ${version} of agent ${name}, and the code deployed is version ${agent.version}`;
    throw refuse(problem, `Deploy version ${version} or later`);
  }
  try {
    const { pending, ...saved } = runMigrations(agent, head, inventory);
    if (agent.state && saved.state === null && agent.version > version) saved.state = agent.state.initial;
    parse(agent.input, structuredClone(saved.input), 'input', fail);
    if (agent.state) parse(agent.state.schema, structuredClone(saved.state), 'state', fail);
    return {
      agent,
      inventory: { ...inventory, ...saved },
      pending: head.pending.map((step, index) => fitStep(agent, namespace, head, step, pending[index] ?? {})),
    };
  } catch (error) {
    const problem = `the task does not fit version ${agent.version} of agent ${name}: ${messageOf(error).replace(/\.$/, '')}`;
    throw refuse(problem, 'Deploy code that fits it, or a new version with a migration');
  }
}
