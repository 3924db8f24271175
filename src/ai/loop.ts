import type { FlexibleSchema, LanguageModel, ModelMessage, Output } from 'ai';
import { z } from 'zod';
import { aFunction, timeoutSchema } from '../agent/options';
import type { Decision, PlanContext, Tools } from '../agent/plan';
import { isObject } from '../protocol/json';
import { parseDefinition } from '../protocol/parse';
import type { Duration } from '../protocol/time';
import { isOutputOption, type OutputOption } from './answer';
import type { Compact } from './compaction';
import { nameOf, SETTINGS, type Instructions, type ModelSettings } from './model';
import { pricesSchema, tariffOf, type Prices } from '../wrap/prices';
import { Round, type Loop } from './round';

export interface ToolLoopOptions<Input = unknown, Result = string> {
  /** Any AI SDK language model. */
  model: LanguageModel;
  /** The system prompt. It is not saved, so a deploy changes it for tasks under way. */
  instructions?: Instructions | ((input: Input) => Instructions);
  /** How the conversation opens. With the task's input, unless set. */
  prompt?: string | ((input: Input) => string | ModelMessage[]);
  /** The schema of the task's result, or an AI SDK `Output`. Without it, the result is the model's last text. */
  output?: z.ZodType<Result> | FlexibleSchema<Result> | Output.Output<Result>;
  /** When the model replies in words, wait for a message: for good, or until none has come for `idle`. */
  converse?: boolean | { idle: Duration };
  /** Has the model stream. Without it, each reply is in the task's events in one piece. */
  stream?: boolean;
  compact?: Compact;
  /** From the price list that comes with holdpoint, in US dollars, unless set. */
  prices?: Prices;
  settings?: ModelSettings;
}

const isModel = (value: unknown) =>
  typeof value === 'string' ? value !== '' : isObject(value) && typeof value.doGenerate === 'function';

const optionsSchema = z.strictObject({
  model: z.custom<LanguageModel>(isModel, 'expected an AI SDK language model'),
  instructions: z.custom<Loop['instructions']>().optional(),
  prompt: z.union([z.string(), aFunction]).optional(),
  output: z.custom<OutputOption>(isOutputOption, 'expected a schema that the AI SDK takes, or an Output').optional(),
  converse: z.union([z.boolean(), z.strictObject({ idle: timeoutSchema })]).optional(),
  stream: z.boolean().optional(),
  compact: aFunction.optional(),
  prices: pricesSchema.optional(),
  settings: z.partialRecord(z.enum(SETTINGS), z.unknown()).optional(),
});

/** A plan that lets a model choose among the agent's tools. Each call that it makes is a step. */
export function toolLoop<Input, Result = string>(
  options: ToolLoopOptions<Input, Result>,
): <T extends Tools>(context: PlanContext<Input, T, unknown>) => Promise<Decision<T, never, NoInfer<Result>>> {
  const { model, instructions, output, converse, prices } = parseDefinition(optionsSchema, options, 'toolLoop');
  const loop: Loop = {
    model: { model, settings: options.settings, tariff: tariffOf(nameOf(model), prices) },
    instructions,
    prompt: options.prompt as Loop['prompt'],
    output,
    converse: converse === true ? {} : converse || undefined,
    compact: options.compact,
    stream: options.stream,
  };
  return <T extends Tools>(context: PlanContext<Input, T, unknown>) =>
    new Round(loop, context as PlanContext).decide() as Promise<Decision<T, never, Result>>;
}
