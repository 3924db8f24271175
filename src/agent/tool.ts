import { z } from 'zod';
import type { Cost } from '../protocol/budget';
import type { Policy } from '../protocol/checkpoint';
import type { Json } from '../protocol/json';
import { durationSchema, nameSchema, parseDefinition } from '../protocol/parse';
import { withTenant, type Tenant } from '../protocol/tenant';
import type { Duration } from '../protocol/time';
import { aFunction, aSchema, retrySchema, timeoutSchema, type Retry, type RetryRule } from './options';
import type { Stream } from './stream';
import type { Stored } from './stored';

export interface ToolContext extends Tenant {
  task: string;
  step: string;
  /** Counts from 1. */
  attempt: number;
  /** Fires at the timeout, and when a pause's deadline passes. */
  signal: AbortSignal;
  /** What an earlier attempt last saved. */
  progress: Json | undefined;
  saveProgress: (progress: Json) => Promise<void>;
  /** Reports a cost that is known only now. It takes the place of the declared `cost`, unit by unit. */
  spend: (cost: Cost) => void;
  /** holdpoint always gives it. A context that a test makes may leave it out. */
  stream?: Stream;
}

export interface EffectContext extends ToolContext {
  /** The same on every attempt. Pass it to the provider. */
  idempotencyKey: string;
}

interface CallOptions<Schema extends z.ZodType> {
  /** What a model is told about the tool. */
  description?: string;
  input: Schema;
  /** For one attempt. One minute for an effect and ten for a tool, unless set. */
  timeout?: Duration;
  retry?: Retry;
  /** Reserved against the budget before the call. */
  cost?: (input: z.output<Schema>) => Cost;
  /** Exempts the tool from the loop tripwire. */
  polling?: boolean;
}

export interface ToolOptions<Schema extends z.ZodType, Result> extends CallOptions<Schema> {
  /** A quick read, which may run straight after its planning call with no round trip to Temporal. */
  cheap?: boolean;
  run: (input: z.output<Schema>, context: ToolContext) => Result | Promise<Result>;
}

export interface ApprovalPolicy<Input> {
  /** Only `false` skips approval. */
  when?: (input: Input) => boolean;
  /** Who may decide. Anyone, unless set. */
  approvers?: string[];
  /** How many distinct people must approve. One rejection is final. */
  count?: number;
  /** The person who started the task may not approve. */
  notStarter?: boolean;
  /** The person who started the task may decide too, and is asked in their chat. */
  inline?: boolean;
  /** Refuse plain signals, whose `by` is only declared. */
  authenticated?: boolean;
  /** When it passes, the request is escalated if `escalate` is set, and otherwise rejected. */
  deadline?: Duration;
  /** More people who may then decide, and how long they have before the request is rejected. */
  escalate?: { to: string[]; deadline?: Duration };
  remindEvery?: Duration;
  /** Ask again if the effect has not started this long after the first approval. */
  staleAfter?: Duration;
}

/** A policy whose rules may look at the tenant, and choose the approvers for each call. */
export interface ApprovalRules<Input> extends Omit<ApprovalPolicy<Input>, 'when' | 'approvers'> {
  /** Only `false` skips approval. */
  when?: (input: Input, tenant: Tenant) => boolean;
  /** Who may decide. Anyone, unless set. If a function throws or names too few, the task holds. */
  approvers?: string[] | ((input: Input, tenant: Tenant) => string[]);
}

export type Lookup<Result> = { applied: true; result: Result } | { applied: false } | { applied: 'unknown' };

/** How to take an effect back. It is an effect too, with a key of its own. */
export interface UndoOptions<Input, Result> {
  /** `result` is the effect's, as it was stored. */
  run(input: Input, result: Result, context: EffectContext): unknown;
  approval?: boolean | ((input: Input, tenant: Tenant) => boolean) | ApprovalRules<Input>;
  /** Not inherited from the effect, since another endpoint may have other guarantees. */
  recover?: {
    retryWithin?: Duration;
    lookup?(
      input: Input,
      result: Result,
      context: Pick<EffectContext, 'idempotencyKey' | 'signal' | 'task' | 'step' | 'scope' | 'context'>,
    ): Lookup<unknown> | Promise<Lookup<unknown>>;
  };
  /** These three are the effect's, unless set. */
  timeout?: Duration;
  settle?: Duration;
  retry?: Retry;
}

/** All that `effect` takes. */
export interface EffectDefinition<Schema extends z.ZodType, Result> extends CallOptions<Schema> {
  approval?: boolean | ((input: z.output<Schema>, tenant: Tenant) => boolean) | ApprovalRules<z.output<Schema>>;
  /** The call in a line, such as "Refund $80.00 to order 1001". People are shown it beside the input. */
  describe?: (input: z.output<Schema>, tenant: Tenant) => string;
  /** Whether a reviewer may approve with another input. None may, unless set. A rule allows an edit by returning `true`, and may refuse it with a reason. */
  edit?: boolean | ((edited: z.output<Schema>, asked: z.output<Schema>, tenant: Tenant) => boolean | string);
  /** A business key, such as an order number. The effect then happens once for it, across the tasks of a scope. */
  key?: (input: z.output<Schema>) => string;
  /** What to do when an attempt's outcome is unknown. Without it, a person is asked. */
  recover?: {
    /** How long the provider deduplicates by key. */
    retryWithin?: Duration;
    lookup?: (
      input: z.output<Schema>,
      context: Pick<EffectContext, 'idempotencyKey' | 'signal' | 'task' | 'step' | 'scope' | 'context'>,
    ) => Lookup<NoInfer<Result>> | Promise<Lookup<NoInfer<Result>>>;
  };
  /** How long after its timeout a request could still land. One minute, unless set. */
  settle?: Duration;
  run: (input: z.output<Schema>, context: EffectContext) => Result | Promise<Result>;
  /** Runs if the effect was applied, and its task is then cancelled or fails. */
  undo?:
    | UndoOptions<z.output<Schema>, Stored<NoInfer<Result>>>['run']
    | UndoOptions<z.output<Schema>, Stored<NoInfer<Result>>>;
}

/** An effect's definition whose rules look at the call alone, so that your own code can call them with no tenant. */
export interface EffectOptions<Schema extends z.ZodType, Result> extends Omit<
  EffectDefinition<Schema, Result>,
  'approval' | 'edit'
> {
  approval?: boolean | ((input: z.output<Schema>) => boolean) | ApprovalPolicy<z.output<Schema>>;
  /** Whether a reviewer may approve with another input. None may, unless set. */
  edit?: boolean | ((edited: z.output<Schema>, asked: z.output<Schema>) => boolean);
}

/** What every entry of an agent's `tools` has. */
export interface Callable<Input = unknown, Result = unknown> {
  readonly description?: string;
  readonly input: z.ZodType<unknown, Input>;
  /** Carries the type of the result. It has no value. */
  readonly '~result'?: { type: Result };
}

interface Runnable<Input, Result> extends Callable<Input, Result> {
  readonly timeout: number;
  readonly retry: RetryRule;
  readonly polling?: boolean;
  readonly cost?: (input: unknown) => unknown;
}

export interface Tool<Input = unknown, Result = unknown> extends Runnable<Input, Result> {
  readonly kind: 'tool';
  readonly cheap?: boolean;
  readonly run: (input: unknown, context: ToolContext) => unknown;
}

export interface Effect<Input = unknown, Result = unknown> extends Runnable<Input, Result> {
  readonly kind: 'effect';
  readonly approval?: Policy & { when?: (input: unknown) => unknown; approversOf?: (input: unknown) => unknown };
  readonly describe?: (input: unknown) => unknown;
  readonly edit?: boolean | ((edited: unknown, asked: unknown) => unknown);
  readonly key?: (input: unknown) => unknown;
  readonly recover?: { retryWithin?: number; lookup?: (input: unknown, context: unknown) => unknown };
  readonly settle: number;
  /** Its input is `{ input, result }`, of the call that it undoes. */
  readonly undo?: Effect;
  readonly run: (input: unknown, context: EffectContext) => unknown;
}

const people = z.array(nameSchema).min(1);
const policySchema = z
  .strictObject({
    when: aFunction.optional(),
    approvers: z.union([people, aFunction], 'expected a list of names, or a function that gives one').optional(),
    count: z.int().positive().default(1),
    notStarter: z.boolean().optional(),
    inline: z.boolean().optional(),
    authenticated: z.boolean().optional(),
    deadline: timeoutSchema.optional(),
    escalate: z.strictObject({ to: people, deadline: timeoutSchema.optional() }).optional(),
    remindEvery: timeoutSchema.optional(),
    staleAfter: timeoutSchema.optional(),
  })
  .refine(
    ({ inline, notStarter }) => !(inline && notStarter),
    'inline lets the starter decide, and notStarter forbids it',
  )
  .refine(
    ({ approvers, count, inline }) => !Array.isArray(approvers) || new Set(approvers).size + (inline ? 1 : 0) >= count,
    'count is more than the approvers',
  )
  .refine(({ escalate, deadline }) => !escalate || deadline, 'escalate needs a deadline')
  .transform(({ approvers, ...policy }) => ({
    ...policy,
    ...(typeof approvers === 'function' ? { approversOf: approvers } : approvers && { approvers }),
  }));

const callSchema = z.strictObject({
  description: z.string().optional(),
  input: aSchema,
  retry: retrySchema,
  cost: aFunction.optional(),
  polling: z.boolean().optional(),
  run: aFunction,
});
const toolSchema = callSchema.extend({ timeout: timeoutSchema.prefault('10m'), cheap: z.boolean().optional() });
const effectSchema = callSchema
  .extend({
    timeout: timeoutSchema.prefault('1m'),
    settle: durationSchema.prefault('1m'),
    approval: z
      .preprocess((rule) => {
        if (typeof rule === 'boolean') return rule ? {} : undefined;
        return typeof rule === 'function' ? { when: rule } : rule;
      }, policySchema.optional())
      .optional(),
    describe: aFunction.optional(),
    edit: z.union([z.boolean(), aFunction]).optional(),
    key: aFunction.optional(),
    undo: z.unknown().optional(),
    recover: z
      .strictObject({ retryWithin: durationSchema.optional(), lookup: aFunction.optional() })
      .refine(({ retryWithin, lookup }) => retryWithin !== undefined || lookup, 'give retryWithin, lookup or both')
      .optional(),
  })
  .refine(
    ({ recover, timeout, settle }) => (recover?.retryWithin ?? Infinity) > timeout + settle,
    'recover.retryWithin must be longer than timeout plus settle, or no retry could fit in it',
  );

/** A tool that is safe to run again: it reads, and changes nothing outside. */
export function tool<Schema extends z.ZodType, Result>(
  options: ToolOptions<Schema, Result>,
): Tool<z.input<Schema>, Result> {
  return { ...parseDefinition(toolSchema, options, 'tool'), kind: 'tool' } as Tool<z.input<Schema>, Result>;
}

type Undone = { input: unknown; result: unknown };

/** An undo is an effect like any other, so that every rule of effects holds for it. */
function undoOf({ input, timeout, settle, retry }: Effect, given: unknown): Effect {
  const options = typeof given === 'function' ? { run: given } : given;
  const allowed = z.partialRecord(z.enum(['run', 'approval', 'recover', 'timeout', 'settle', 'retry']), z.unknown());
  const own = parseDefinition(allowed, options, 'effect.undo');
  const whole = { input: z.strictObject({ input, result: z.unknown() }), timeout, settle, retry, ...own };
  const { run, approval, recover, ...rest } = parseDefinition(effectSchema, whole, 'effect.undo');
  const spread = (code: typeof run) => (call: Undone, context: unknown) => code(call.input, call.result, context);
  const ofInput = (rule?: typeof run) =>
    rule && ((call: Undone, tenant: Tenant) => withTenant(rule, [call.input], tenant));
  return {
    ...rest,
    kind: 'effect',
    run: spread(run),
    approval: approval && {
      ...approval,
      when: ofInput(approval.when),
      approversOf: ofInput('approversOf' in approval ? approval.approversOf : undefined),
    },
    recover: recover?.lookup ? { ...recover, lookup: spread(recover.lookup) } : recover,
  } as Effect;
}

/** A tool that changes the outside world. It is applied at most once for each step. */
export function effect<Schema extends z.ZodType, Result>(
  options: EffectDefinition<Schema, Result>,
): Effect<z.input<Schema>, Result> {
  const { undo, ...parsed } = parseDefinition(effectSchema, options, 'effect');
  const code = { ...parsed, kind: 'effect' } as Effect<z.input<Schema>, Result>;
  return undo === undefined ? code : { ...code, undo: undoOf(code, undo) };
}
