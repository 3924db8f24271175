import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Cost } from '../protocol/budget';
import { HoldpointError } from '../protocol/errors';
import { isObject, isPlain, pathOf, type Json } from '../protocol/json';
import { nameSchema, parseDefinition } from '../protocol/parse';
import type { Duration } from '../protocol/time';
import { defineAgent, type Agent } from './agent';
import { aFunction, type Retry } from './options';
import { effect, type ApprovalPolicy, type EffectDefinition, type Lookup } from './tool';

/** How one of your own Temporal activities is guarded. `Args` are its arguments. */
export interface ActivityGuard<Args extends unknown[] = never[], Result = unknown> {
  /** A business key, such as an order number. The activity is applied once for it, across workflows. */
  key(...args: Args): string;
  approval?:
    | boolean
    | ((...args: Args) => boolean)
    | (Omit<ApprovalPolicy<never>, 'when' | 'approvers' | 'notStarter' | 'inline'> & {
        when?(...args: Args): boolean;
        approvers?: string[] | ((...args: Args) => string[]);
      });
  /** The call in a line. People are shown it beside the arguments. */
  describe?(...args: Args): string;
  /** Whether a reviewer may approve with other arguments, of the same fields and types. A rule may refuse with a reason. */
  edit?: boolean | ((edited: Args, asked: Args) => boolean | string);
  /** Reserved against shared budgets before the call. */
  cost?(...args: Args): Cost;
  /** What to do when an attempt's outcome is unknown. Without it, a person is asked. */
  recover?: {
    /** How long the provider deduplicates by the key that the activity itself sends. */
    retryWithin?: Duration;
    lookup?(...args: Args): Lookup<Result> | Promise<Lookup<Result>>;
  };
  /** Return `true` only if the error proves that the attempt changed nothing, and never will. */
  notApplied?(error: unknown, ...args: Args): boolean;
  /** How long after the activity's timeout a request could still land. One minute, unless set. */
  settle?: Duration;
  /** For attempts of unknown outcome. The activity's own retry policy governs those that applied nothing. */
  retry?: Retry;
  /** The task queue that runs the activity, if the workflows that call it run on another. */
  taskQueue?: string;
}

/** Carries a value to the store and back, as Temporal would carry it to a workflow. */
export interface Carrier {
  store(value: unknown): Json;
  restore(stored: unknown): unknown;
}

export interface Guard {
  agent: Agent;
  taskQueue?: string;
  notApplied?: (error: unknown, ...args: unknown[]) => unknown;
}

const noStarter = z
  .unknown()
  .refine((given) => !given, 'it needs to know who started your workflow, and holdpoint does not. Leave it out')
  .optional();

const guardSchema = z.strictObject({
  key: aFunction,
  approval: z
    .union([
      z.boolean(),
      aFunction,
      z.looseObject({ when: aFunction.optional(), notStarter: noStarter, inline: noStarter }),
    ])
    .optional(),
  edit: z.union([z.boolean(), aFunction]).optional(),
  describe: aFunction.optional(),
  cost: aFunction.optional(),
  recover: z.looseObject({ lookup: aFunction.optional() }).optional(),
  notApplied: aFunction.optional(),
  settle: z.unknown().optional(),
  retry: z.unknown().optional(),
  taskQueue: z.string().optional(),
});

/** People see, and edit, a lone object as itself, and any other arguments as a list. */
export function inputOf(args: unknown[], carrier: Carrier): Json {
  const stored = args.map((arg) => carrier.store(arg));
  return stored.length === 1 && isObject(stored[0]) && isObject(args[0]) ? stored[0] : stored;
}

export function argsOf(input: unknown): unknown[] {
  return Array.isArray(input) ? input : [input];
}

/** An activity has no schema, so an edit is held to the fields and types of the call that it replaces. */
function misfit(edited: unknown, asked: unknown, path: PropertyKey[] = []): string | undefined {
  const kindOf = (value: unknown) => Object.prototype.toString.call(value);
  if (isDeepStrictEqual(edited, asked) || (asked === null && path.length > 0)) return undefined;
  if (kindOf(edited) !== kindOf(asked)) return `${pathOf('input', path)} must keep its type`;
  if (Array.isArray(edited) && Array.isArray(asked)) {
    if (path.length === 0 && edited.length !== asked.length) return 'the number of arguments must stay the same';
    const like = (index: number): unknown => (index < asked.length ? asked[index] : (asked[0] ?? null));
    return edited.map((item, index) => misfit(item, like(index), [...path, index])).find(Boolean);
  }
  if (!isObject(edited) || !isObject(asked) || !isPlain(asked)) return undefined;
  return Object.keys({ ...asked, ...edited })
    .map((key) =>
      Object.hasOwn(asked, key) && Object.hasOwn(edited, key)
        ? misfit(edited[key], asked[key], [...path, key])
        : `${pathOf('input', [...path, key])} can be neither added nor removed`,
    )
    .find(Boolean);
}

/** An activity as an agent with one effect, both under its name. The engine supplies the step, its timeout and its code. */
export function defineGuard(name: string, given: unknown, carrier: Carrier): Guard {
  const where = `activities.${name}`;
  parseDefinition(nameSchema, name, where);
  const { key, approval, describe, edit, cost, recover, notApplied, taskQueue, ...rest } = parseDefinition(
    guardSchema,
    given,
    where,
  );
  const spread = (code?: (...args: unknown[]) => unknown) => code && ((input: unknown) => code(...argsOf(input)));
  async function lookup(input: unknown): Promise<unknown> {
    const found = await recover?.lookup?.(...argsOf(input));
    return isObject(found) && found.applied === true ? { ...found, result: carrier.store(found.result) } : found;
  }
  const refusal = `${name} is a guarded activity, so only its own workflows can call it.`;
  const options = {
    ...rest,
    input: z
      .unknown()
      .transform((input) => (Array.isArray(input) ? input.map((arg) => carrier.restore(arg)) : carrier.restore(input))),
    timeout: 1,
    key: spread(key),
    cost: spread(cost),
    describe: spread(describe),
    approval:
      typeof approval === 'object'
        ? {
            ...approval,
            when: spread(approval.when),
            approvers:
              typeof approval.approvers === 'function' ? spread(approval.approvers as typeof key) : approval.approvers,
          }
        : typeof approval === 'function'
          ? spread(approval)
          : approval,
    edit:
      edit &&
      ((edited: unknown, asked: unknown) =>
        misfit(edited, asked) ?? (edit === true || edit(argsOf(edited), argsOf(asked)))),
    recover: recover?.lookup ? { ...recover, lookup } : recover,
    run() {
      throw new HoldpointError('invalid-decision', refusal);
    },
  };
  try {
    const tools = { [name]: effect(options as EffectDefinition<z.ZodType, unknown>) };
    const agent = defineAgent({ name, version: 1, input: z.unknown(), tools, plan: () => ({ fail: refusal }) });
    return { agent, taskQueue, notApplied };
  } catch (error) {
    if (!(error instanceof HoldpointError)) throw error;
    throw new HoldpointError(error.code, error.message.replace(/\beffect\b/, where));
  }
}
