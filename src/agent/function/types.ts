import type { Cost } from '../../protocol/budget';
import type { Message } from '../../protocol/checkpoint';
import type { Tenant } from '../../protocol/tenant';
import type { Duration } from '../../protocol/time';
import type { Retry } from '../options';
import type { InputOf, ResultOf, Tools } from '../plan';
import type { Stored } from '../stored';
import type { ToolContext } from '../tool';

export interface StepOptions {
  /** With `'plan'`, a step that is out of attempts throws at once. With `'hold'`, a person is asked first. */
  onFailure?: 'hold' | 'plan';
}

export interface RecordOptions extends StepOptions {
  /** For one attempt. Ten minutes, unless set. */
  timeout?: Duration;
  retry?: Retry;
  /** Reserved against the budget before the call. */
  cost?: Cost;
  /** It is quick, and may run with no round trip to Temporal. */
  cheap?: boolean;
}

/** All that a function does goes through this. Each name is unique in the task, and the same on every replay. */
export interface StepFunction<T extends Tools = Tools> {
  /** Runs a tool, an effect or a child agent. Throws a `StepError` if the step is rejected or given up. */
  <Name extends keyof T & string>(
    name: string,
    tool: Name,
    input: InputOf<T[Name]>,
    options?: StepOptions,
  ): Promise<ResultOf<T[Name]>>;
  <Code extends T[keyof T]>(
    name: string,
    tool: Code,
    input: NoInfer<InputOf<Code>>,
    options?: StepOptions,
  ): Promise<ResultOf<Code>>;
  /** Runs code that changes nothing outside, such as a model call, and gives its recorded result on every replay. */
  record<Result>(
    name: string,
    code: (context: ToolContext) => Result | Promise<Result>,
    options?: RecordOptions,
  ): Promise<Stored<Result>>;
  /** For a time, or until one. It takes up no worker. */
  sleep(name: string, time: Duration | Date): Promise<void>;
  /** Takes the oldest unread message, or waits for one. Gives `null` once the timeout has passed. */
  message(name: string): Promise<Message>;
  message(name: string, options: { timeout?: Duration }): Promise<Message | null>;
  /** Undoes the step of that name, if it was applied. Throws a `StepError` if anything of it still stands. */
  undo(name: string): Promise<void>;
  /** How a step that lost a race has ended. Unlike an `await`, this does not ask for it again. */
  settled<Result>(step: Promise<Result>): Promise<{ done: true; result: Result } | { done: false }>;
  /** Sets an entry of the checkpoint's `artifacts`. `null` removes one. */
  artifact(name: string, value: unknown): void;
}

export interface RunContext<Input = unknown, T extends Tools = Tools> extends Tenant {
  task: string;
  input: Input;
  step: StepFunction<T>;
  /** Throws an error that ends the task as failed. Any other error, but for a step's, holds the task as a bug. */
  fail: (reason: string) => never;
}
