import { z } from 'zod';
import { aFunction, timeoutSchema } from '../agent/options';
import { budgetSchema, type Budget } from '../protocol/budget';
import { startSchema } from '../protocol/commands';
import type { Tenant } from '../protocol/tenant';
import { exact, type Json } from '../protocol/json';
import { durationSchema, nameSchema, parseDefinition } from '../protocol/parse';
import type { Duration } from '../protocol/time';
import type { Check } from './report';

export interface StandInContext extends Tenant {
  task: string;
  step: string;
  idempotencyKey: string;
}

/** A result, or a function that gives one. It runs in the rehearsal's own process, and so outlives every worker. */
export type StandIn = Json | Answering['standIn'];

// As a method, so that a stand-in may declare the input of its own effect.
interface Answering {
  standIn(this: void, input: unknown, context: StandInContext): unknown;
}

export interface ApprovalRequest extends Tenant {
  agent: string;
  step: string;
  tool: string;
  input: Json;
}

/** `true` approves and `false` rejects. `{ input }` approves with an edit. */
export type ScriptedVerdict = boolean | { reject: string } | { input: unknown };

export type Counts = number | Record<string, number>;

/** The world that an agent is rehearsed in. An effect is named `purchase`, its undo `undo:purchase`, and a child agent's `buyer.purchase`. */
export interface RehearsalScript extends Tenant {
  /** What runs in the place of each effect. */
  standIns?: Record<string, StandIn>;
  /** The provider's running totals, such as its number of charges. It is asked before and after each run. */
  witness?: () => Counts | Promise<Counts>;
  /** What stands at the provider, such as bookings that are not cancelled. Undoing must bring each count back. */
  standing?: () => Counts | Promise<Counts>;
  /** How the task rightly ends. `'waiting'` is for a message, once all have been sent. It must complete, unless set. */
  ending?: 'completed' | 'failed' | 'waiting';
  /** What the agent's code is given as `task`, in every run. Each run's own id, unless set. */
  id?: string;
  /** The task's tags, beside `rehearsal`. */
  tags?: string[];
  /** Answers each approval request, the same way in every run. All are approved, unless set. */
  approve?: (request: ApprovalRequest) => ScriptedVerdict | Promise<ScriptedVerdict>;
  /** Sent in order, one each time that the agent waits for a message. */
  messages?: Json[];
  /** Paths of values that rightly vary, such as `result.id`. `*` stands for one part of a path, and `**` for several. */
  ignore?: string[];
  /** Puts the outside world back as it was, such as by filling a queue again. */
  beforeRun?: () => unknown;
  /** Added to the environment of the worker processes. */
  env?: Record<string, string>;
  /** Takes the place of the agent's, limit by limit. */
  budget?: Budget;
  /** Longer waits, sleeps and timeouts for a message are cut to this. 100 ms, unless set. */
  longestWait?: Duration;
}

export interface Staging {
  /** With `namespace`, defaults to what Temporal's own configuration chooses. */
  address?: string;
  namespace?: string;
  /** A SQLite path or a PostgreSQL URL. */
  store: string;
  /** The path of a configuration module, for its codecs. Its notifiers and task queue are never used. */
  config?: string;
}

export interface RehearsalOptions extends RehearsalScript {
  /** The path of the module that exports the agent. Each worker process loads it afresh. */
  module: string;
  /** May be left out if the module has one agent, not counting children. */
  agent?: string;
  input?: unknown;
  /** Runs these effects, or with `true` all that have no stand-in, against the real provider, many times each. */
  runRealEffects?: boolean | string[];
  /** How many of the pauses and kills to try. All, unless set. */
  sample?: number;
  /** Chooses the sample. Random, unless set. */
  seed?: number;
  /** For one run. Ten minutes, unless set. */
  timeout?: Duration;
  /** Without it, the rehearsal starts a dev server and a store of its own. */
  staging?: Staging;
  /** Where to write the report, as this path with `.md` and with `.json`. */
  report?: string;
  /** Hears of each check when it ends, and of how many of the runs are done. */
  onProgress?: (check: Check, progress: { run: number; runs: number }) => void;
  signal?: AbortSignal;
}

const ENDINGS = ['completed', 'failed', 'waiting'] as const;
const text = z.string().min(1);

export const scriptSchema = z.strictObject({
  standIns: z.record(text, z.unknown()).default({}),
  witness: aFunction.optional(),
  standing: aFunction.optional(),
  ending: z.enum(ENDINGS).optional(),
  id: nameSchema.optional(),
  tags: z.array(nameSchema).default([]),
  scope: startSchema.shape.scope,
  context: startSchema.shape.context,
  approve: aFunction.optional(),
  messages: z.array(z.json()).default([]),
  ignore: z.array(text).default([]),
  beforeRun: aFunction.optional(),
  env: z.record(text, z.string()).default({}),
  budget: budgetSchema.optional(),
  longestWait: durationSchema.prefault('100ms'),
} satisfies Record<keyof RehearsalScript, z.ZodType>);

const optionsSchema = scriptSchema.extend({
  module: text,
  agent: text.optional(),
  input: z.unknown().optional(),
  runRealEffects: z.union([z.boolean(), z.array(text)], 'expected true, or the names of effects').default(false),
  sample: z.int().nonnegative().optional(),
  seed: z.int().nonnegative().optional(),
  timeout: timeoutSchema.prefault('10m'),
  staging: z
    .strictObject({ address: text.optional(), namespace: text.optional(), store: text, config: text.optional() })
    .optional(),
  report: text.optional(),
  onProgress: aFunction.optional(),
  signal: z.custom<AbortSignal>((value) => value instanceof AbortSignal, 'expected an AbortSignal').optional(),
});

export type Options = Omit<z.output<typeof optionsSchema>, 'input'> & { input: Json };

export function parseOptions(given: RehearsalOptions): Options {
  const options = parseDefinition(optionsSchema, given, 'options');
  return { ...options, input: exact(options.input, 'options.input') };
}
