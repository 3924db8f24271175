import { z } from 'zod';
import { budgetSchema, type Budget } from '../protocol/budget';
import { exact, isObject, type Json } from '../protocol/json';
import { BUILT_IN } from '../protocol/names';
import { nameSchema, parseDefinition } from '../protocol/parse';
import type { Duration } from '../protocol/time';
import { aFunction, aSchema, retrySchema, timeoutSchema, type Retry } from './options';
import type { Agent, Plan, Saved, Tools } from './plan';
import { programOf, type Extras, type Source } from './function/program';
import type { RunContext } from './function/types';

export { agentsByName, isAgent } from './lookup';
export type { Agent, Saved };

export interface AgentOptions<Schema extends z.ZodType, T extends Tools, State, Result> {
  name: string;
  /** Raise it when tasks under way need a migration, or must not go back to the old code. */
  version: number;
  /** What a model is told about the agent, when it is another agent's tool. */
  description?: string;
  input: Schema;
  tools: T;
  /** The schema of the agent's own state, and what a new task starts with. Any JSON, starting at `null`, unless set. */
  state?: { schema: z.ZodType<State>; initial: NoInfer<State> };
  plan: Plan<z.output<Schema>, NoInfer<T>, NoInfer<State>, Result>;
  /** For one planning call. The timeout is ten minutes, unless set. */
  planning?: { timeout?: Duration; retry?: Retry };
  /** A step out of attempts holds the task, or with `'plan'` goes straight to the plan as failed. */
  onFailure?: 'hold' | 'plan';
  /** While an approval or a doubt is open, nothing new starts in the task or its children. Always so for a function. */
  barrier?: boolean;
  /** Calls the plan for each message, even while steps are pending, and starts none of them until it has decided. */
  listen?: boolean;
  budget?: Budget;
  /** `migrations[n]` brings a task from version n − 1 to n, and returns the parts that it changes. */
  migrations?: Record<number, (saved: Saved) => Partial<Saved>>;
}

/** An agent that is an ordinary async function. */
export interface FunctionOptions<Schema extends z.ZodType, T extends Tools, Result> extends Omit<
  AgentOptions<Schema, T, Json, Result>,
  'plan' | 'state' | 'barrier' | 'listen'
> {
  /** It is replayed after each pause, so all that it learns or does must go through `step`. */
  run: (context: RunContext<z.output<Schema>, NoInfer<T>>) => Promise<Result>;
}

const KINDS: unknown[] = ['tool', 'effect', 'agent'];
const aTool = z.custom(
  (value) => isObject(value) && KINDS.includes(value.kind),
  'expected a tool(), effect() or agent',
);

const agentSchema = z
  .strictObject({
    name: nameSchema,
    version: z.int().positive(),
    description: z.string().optional(),
    input: aSchema,
    tools: z.record(nameSchema, aTool),
    state: z.strictObject({ schema: aSchema, initial: z.unknown() }).optional(),
    plan: aFunction.optional(),
    run: aFunction.optional(),
    barrier: z.boolean().optional(),
    listen: z.boolean().optional(),
    planning: z.strictObject({ timeout: timeoutSchema.prefault('10m'), retry: retrySchema }).prefault({}),
    onFailure: z.enum(['hold', 'plan']).default('hold'),
    budget: budgetSchema.optional(),
    migrations: z.record(z.string(), aFunction).default({}),
  })
  .refine(
    ({ migrations, version }) => Object.keys(migrations).every((to) => /^\d+$/.test(to) && +to > 1 && +to <= version),
    "a migration's key is the version that it leads to, from 2 up to the agent's",
  )
  .refine(({ plan, run }) => !plan !== !run, 'give either run, which is an async function, or plan')
  .refine(({ run, state }) => !(run && state), 'a function keeps its state in its own variables, so leave out state')
  .refine(
    ({ run, listen }) => !(run && listen),
    'a function listens by racing a step against step.message, so leave out listen',
  )
  .refine(({ run, barrier }) => !run || barrier !== false, 'a function always has the barrier')
  .refine(
    ({ run, tools }) => !run || !Object.values(BUILT_IN).some((name) => name in tools),
    `no tool of a function can be named ${Object.values(BUILT_IN).join(', ')}`,
  );

function define(options: unknown, watch: boolean): Agent<never, never> {
  const { run, ...agent } = parseDefinition(agentSchema, options, 'agent');
  if (agent.state) {
    parseDefinition(agent.state.schema, agent.state.initial, 'agent.state.initial');
    agent.state.initial = exact(agent.state.initial, 'agent.state.initial');
  }
  const program = run && { ...programOf({ ...agent, run, watch } as Source), barrier: true };
  return { ...agent, ...program, kind: 'agent' } as unknown as Agent<never, never>;
}

export function defineAgent<Schema extends z.ZodType, T extends Tools, Result>(
  options: FunctionOptions<Schema, T, Result>,
): Agent<z.input<Schema>, Result>;
// TypeScript gives a plan's other branches `done?: undefined`, which is no part of the result.
export function defineAgent<Schema extends z.ZodType, T extends Tools, State = Json, Result = unknown>(
  options: AgentOptions<Schema, T, State, Result>,
): Agent<z.input<Schema>, Exclude<Result, undefined>>;
export function defineAgent(options: unknown): Agent<never, never> {
  return define(options, true);
}

/** For wrappers of frameworks. A framework's own races are not about steps, so they are not watched. */
export function defineFunction<Schema extends z.ZodType, T extends Tools, Result>(
  options: Omit<FunctionOptions<Schema, T, Result>, 'run'> & {
    run: (context: RunContext<z.output<Schema>, NoInfer<T>>, extras: Extras) => Promise<Result>;
  },
  { watch }: { watch: boolean },
): Agent<z.input<Schema>, Result> {
  return define(options, watch);
}
