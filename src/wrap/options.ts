import { z } from 'zod';
import type { AgentOptions } from '../agent/agent';
import type { Retry } from '../agent/options';
import type { Agent, Tools } from '../agent/plan';
import { isObject } from '../protocol/json';
import type { Duration } from '../protocol/time';
import type { Prices } from './prices';

/** The input of a wrapped agent, unless it is given another. */
export const promptSchema = z.string().regex(/\S/, 'expected a prompt, as text');

export const overridesSchema = z
  .record(z.string(), z.custom(isObject, 'expected an object of options').optional())
  .optional();

/** Runs a child task in the place of a tool that only calls another agent. */
export interface Delegation<Input = Record<string, unknown>> {
  agent: Agent;
  /** The child's input. Unless set, the arguments, or their only field if that is what the child takes. */
  input?: (input: Input) => unknown;
}

/** What every `wrapAgent` takes. */
export interface WrapOptions<Schema extends z.ZodType, Overrides> extends Pick<
  AgentOptions<Schema, Tools, unknown, unknown>,
  'name' | 'version' | 'description' | 'budget' | 'migrations'
> {
  /** How to treat each tool, by its name. One that is left out is an effect. */
  tools?: Overrides;
  /** A prompt, unless set. */
  input?: Schema;
  /** The first message. The input itself, or its JSON, unless set. */
  prompt?: (input: z.output<Schema>) => string;
  /** For every model, or for each by its id. From the price list that comes with holdpoint, in US dollars, unless set. */
  prices?: Prices | Record<string, Prices>;
  /** Has the models stream, so that their text and reasoning are in the task's events. */
  stream?: boolean;
  /** For one model call. Ten minutes and three attempts, unless set. */
  model?: { timeout?: Duration; retry?: Retry };
}
