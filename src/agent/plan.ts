import type { z } from 'zod';
import type { Cost, LimitChanges, Limits, Spend } from '../protocol/budget';
import type { CompletedStep, Inventory, Message, PendingStep } from '../protocol/checkpoint';
import type { Json } from '../protocol/json';
import type { Tenant } from '../protocol/tenant';
import type { Duration } from '../protocol/time';
import type { RetryRule } from './options';
import type { Callable, Effect, Tool } from './tool';
import type { Stream } from './stream';
import type { Stored } from './stored';

// An agent has a plan and tools, and may itself be a tool, so these types are defined together.

/** What a migration is given, and may change. It may not add, drop or rename a step, or change a claimed effect. */
export type Saved = Pick<Inventory, 'input' | 'state' | 'conversation' | 'artifacts' | 'queues' | 'completed'> & {
  pending: Pick<PendingStep, 'name' | 'tool' | 'input'>[];
};

export interface Agent<Input = unknown, Result = unknown> extends Callable<Input, Result> {
  readonly kind: 'agent';
  readonly name: string;
  readonly version: number;
  readonly tools: Tools;
  readonly state?: { schema: z.ZodType; initial: Json };
  readonly plan: Plan;
  readonly planning: { timeout: number; retry: RetryRule };
  readonly onFailure: 'hold' | 'plan';
  readonly barrier?: boolean;
  readonly listen?: boolean;
  readonly budget?: LimitChanges;
  readonly migrations: Record<number, ((saved: Saved) => unknown) | undefined>;
}

export type Tools = Record<string, Tool | Effect | Agent>;

export type InputOf<T> = T extends Callable<infer Input> ? Input : never;

export type ResultOf<T> = T extends Callable<unknown, infer Result> ? Stored<Result> : never;

type Whole = string | number | boolean | null | readonly unknown[];
type KeysOf<Union> = Union extends unknown ? keyof Union : never;
type FieldOf<Union, Key extends PropertyKey> = Union extends unknown ? Union[Key & keyof Union] : never;
type Merged<Union> = [Union] extends [never] ? never : { [Key in KeysOf<Union>]: FieldOf<Union, Key> };

/**
 * Only the plan knows which tool a step's name stands for, so a result is typed with the fields of every tool's.
 * The `steps` builder types each result exactly.
 */
type AnyResult<T extends Tools, Result = ResultOf<T[keyof T]>> = unknown extends Result
  ? unknown
  : Extract<Result, Whole> | Merged<Exclude<Result, Whole>>;

type ByName<Value> = Readonly<Record<string, Value | undefined>>;

export interface WaitingStep {
  name: string;
  tool: string;
  input: Json;
  /** It waits for a person. */
  held: boolean;
  /** It has been attempted, or is a child task, so it may be too late to withdraw it. */
  begun: boolean;
}

export interface PlanContext<Input = unknown, T extends Tools = Tools, State = Json> extends Tenant {
  task: string;
  input: Input;
  tools: T;
  /** The results of the steps that succeeded, as JSON. A tool that returned nothing has `null`. */
  results: ByName<AnyResult<T>>;
  failed: ByName<Extract<CompletedStep, { outcome: 'failed' }>>;
  rejected: ByName<Extract<CompletedStep, { outcome: 'rejected' }>>;
  /** Every step that has ended, with the input that ran. */
  completed: ByName<CompletedStep>;
  state: State;
  conversation: readonly Json[];
  artifacts: ByName<Json>;
  queues: ByName<Json>;
  /** Unread messages, oldest first. They stay until a decision's `read` takes them. */
  messages: readonly Message[];
  /** Only with `listen`: the steps that have not ended. */
  pending?: readonly WaitingStep[];
  /** The tightest limits on this task: its own, its parents' and shared ones. */
  budget: Limits;
  spent: Spend;
  /** Counts a cost, such as a model call's, even if the plan then throws. */
  spend: (cost: Cost) => void;
  signal: AbortSignal;
  /** holdpoint always gives it. A context that a test makes may leave it out. */
  stream?: Stream;
}

export type Step<T extends Tools = Tools> = {
  [Name in keyof T & string]: {
    /** Unique in the task. An effect's key derives from it. */
    name: string;
    tool: Name;
    input: InputOf<T[Name]>;
    /** Takes the place of the agent's `onFailure` for this step. */
    onFailure?: 'hold' | 'plan';
  };
}[keyof T & string];

/** Changes to the inventory, saved together with the decision. What is left out stays as it is. */
export interface Changes<State = Json> {
  state?: State;
  /** The whole conversation. Only what differs from the one that the plan was given is written. */
  conversation?: readonly unknown[];
  /** Entries to set; `null` removes one. */
  artifacts?: Record<string, unknown>;
  queues?: Record<string, unknown>;
  /** How many of `messages` were dealt with. */
  read?: number;
  /** Only with `listen`: the names of pending steps that are no longer wanted. */
  withdraw?: readonly string[];
}

export type Decision<T extends Tools = Tools, State = Json, Result = unknown> = Changes<State> &
  (
    | { steps: readonly Step<T>[] }
    /** Until the time has passed or a new message comes, whichever is given and is first. */
    | { wait: { for?: Duration; until?: string | Date; message?: boolean } }
    /** Undoes the step of that name. The outcome is that of a step named `undo:` and the name. */
    | { undo: string }
    | { done: Result }
    | { fail: string }
  );

/** Decides what a task does next. It is called only when no step is pending, unless the agent listens. It must change nothing outside. */
export type Plan<Input = unknown, T extends Tools = Tools, State = Json, Result = unknown> = (
  context: PlanContext<Input, T, State>,
) => Decision<T, State, Result> | Promise<Decision<T, State, Result>>;
