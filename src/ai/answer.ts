import { asSchema, type FlexibleSchema, type Output } from 'ai';
import { z } from 'zod';
import { isObject } from '../protocol/json';
import { describeIssues, parse } from '../protocol/parse';
import { fromJsonSchema } from '../wrap/json-schema';
import { asSent } from '../wrap/overrides';
import { jsonSchemaOf, offer, type Offer } from './offers';

/** The tool through which a model gives an answer that has a schema. */
export const ANSWER = 'final_answer';
const DESCRIPTION = 'Gives your final answer, and ends the task. Call it alone, when all else is done.';

export type OutputOption = z.ZodType | FlexibleSchema | Output.Output;

export interface Answer extends Offer {
  /** The task's result. It throws if the input does not fit. */
  read: (input: unknown) => Promise<unknown>;
}

const isOutput = (given: unknown): given is Output.Output => isObject(given) && 'parseCompleteOutput' in given;

export const isOutputOption = (given: unknown) =>
  typeof given === 'function' ||
  isOutput(given) ||
  (isObject(given) && ('~standard' in given || 'jsonSchema' in given));

const fit = (schema: z.ZodType, input: unknown) => parse(schema, input, 'input', (problem) => new Error(problem));

async function readerOf(given: OutputOption): Promise<{ schema: object; read: Answer['read'] } | undefined> {
  if (given instanceof z.ZodType) {
    const read = async (input: unknown) => {
      const checked = await given.safeParseAsync(input);
      if (!checked.success) throw new Error(describeIssues('input', checked.error));
      return checked.data;
    };
    return { schema: jsonSchemaOf(given), read };
  }
  if (isOutput(given)) {
    const format = await given.responseFormat;
    if (format?.type !== 'json') return undefined;
    const { schema = {} } = format;
    const read = async (input: unknown): Promise<unknown> =>
      given.parseCompleteOutput({ text: JSON.stringify(fit(fromJsonSchema(schema), input)) }, {} as never);
    return { schema, read };
  }
  const { jsonSchema, validate } = asSchema(given);
  const schema = await jsonSchema;
  async function read(input: unknown): Promise<unknown> {
    if (!validate) return fit(fromJsonSchema(schema), input);
    const checked = await validate(input);
    if (!checked.success) throw checked.error;
    return checked.value;
  }
  return { schema, read };
}

/** The loop's own tool for this `output`, unless that asks only for text. */
export async function answerOf(given: OutputOption): Promise<Answer | undefined> {
  const reader = await readerOf(given);
  if (!reader) return undefined;
  return {
    ...(await offer({ schema: () => reader.schema }, DESCRIPTION)),
    read: (input) => reader.read(input).then(asSent),
  };
}
