import { z } from 'zod';
import { AttemptError, NotApplied } from '../agent/errors';
import { effect, tool } from '../agent/tool';
import type { Effect, EffectDefinition, Tool, ToolContext, ToolOptions } from '../agent/tool';
import { HoldpointError, messageOf } from '../protocol/errors';
import { legibleForm } from '../protocol/json-form';
import { parseDefinition } from '../protocol/parse';

type Given = 'input' | 'run';

/** How to treat one existing tool. It takes the options of `tool()` if it is read-only, and otherwise of `effect()`. */
export type ToolOverride<Input = Record<string, unknown>, Result = unknown> =
  | ({ readOnly: true } & Omit<ToolOptions<z.ZodType<Input>, Result>, Given>)
  | ({
      readOnly?: false;
      /** Whether this error proves that nothing was changed. Any other leaves the outcome in doubt. */
      notApplied?: (error: unknown) => boolean;
    } & Omit<EffectDefinition<z.ZodType<Input>, Result>, Given>);

/** A tool from elsewhere, in the terms that all adapters share. */
export interface Foreign {
  name: string;
  description?: string;
  input: z.ZodType;
  readOnly: boolean;
  approval?: boolean | ((input: unknown) => boolean);
  run: (input: unknown, context: ToolContext & { idempotencyKey?: string }) => Promise<unknown>;
}

export const badDefinition = (problem: string) => new HoldpointError('invalid-definition', problem);

export const EFFECT_OPTIONS = ['approval', 'describe', 'edit', 'key', 'recover', 'settle', 'notApplied', 'undo'];

/** A mistyped name would leave a tool without the approval that was meant for it. */
export function checkOverrides(overrides: object, names: string[]): void {
  const stray = Object.keys(overrides).find((name) => !names.includes(name));
  if (stray !== undefined)
    throw badDefinition(`There is an override for ${stray}, but the tools are: ${names.join(', ') || 'none'}.`);
}

export function overrideFor<Override>(overrides: Record<string, Override>, name: string): Override | undefined {
  return Object.hasOwn(overrides, name) ? overrides[name] : undefined;
}

/** Tools from elsewhere are written for a result that is sent as JSON, in which a Date is a string. */
export function asSent(result: unknown): unknown {
  try {
    // This stops at the limit, where `JSON.stringify` would go on until the worker's memory was full.
    legibleForm(result, 'result');
    return JSON.parse(JSON.stringify(result ?? null)) as unknown;
  } catch {
    return result;
  }
}

function define(foreign: Foreign, override: ToolOverride<never>): Tool | Effect {
  const { description, input, approval } = foreign;
  const { readOnly, notApplied, ...options } = override as { readOnly?: boolean; notApplied?: (e: unknown) => unknown };
  parseDefinition(z.boolean().optional(), readOnly, 'readOnly');
  if (readOnly ?? (foreign.readOnly && !EFFECT_OPTIONS.some((option) => option in override))) {
    if (approval) throw badDefinition('It needs approval, which only an effect can ask for. Leave out readOnly.');
    return tool({ description, ...options, input, run: foreign.run });
  }
  const run: Foreign['run'] = (value, context) =>
    foreign.run(value, context).catch((error: unknown) => {
      if (error instanceof NotApplied || notApplied?.(error) !== true) throw error;
      throw new NotApplied(messageOf(error), { retry: error instanceof AttemptError && error.retry, cause: error });
    });
  // An override that is left undefined must not switch off the tool's own rule.
  const given = (options as Pick<Foreign, 'approval'>).approval;
  return effect({ description, ...options, approval: given ?? approval, input, run });
}

export function adapt(foreign: Foreign, override: ToolOverride<never> = {}): Tool | Effect {
  try {
    return define(foreign, override);
  } catch (error) {
    throw badDefinition(`Tool ${foreign.name}: ${messageOf(error)}`);
  }
}
