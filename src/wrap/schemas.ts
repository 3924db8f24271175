import { z } from 'zod';
import { messageOf } from '../protocol/errors';
import { isObject } from '../protocol/json';
import { parse } from '../protocol/parse';
import { hopeless } from './failures';
import { fromJsonSchema } from './json-schema';

type Standard = { '~standard': Pick<z.ZodType['~standard'], 'validate'> };

const ASYNC = new z.core.$ZodAsyncError().message;

/** Whether this is what zod throws at an async check. */
export const needsAwait = (error: unknown) => messageOf(error).includes(ASYNC);

export const invalidArguments = (error: unknown) => `The arguments are invalid, so nothing ran. ${messageOf(error)}`;

/** What to tell a model whose input does not fit the tool's schema. An async schema is not its fault, and holds the task. */
export function inputProblem(tool: string, schema: z.ZodType, input: unknown): string | undefined {
  try {
    parse(schema, structuredClone(input), 'input', (problem) => new Error(problem));
    return undefined;
  } catch (error) {
    if (!needsAwait(error)) return invalidArguments(error);
    throw hopeless(`Tool ${tool} has an async schema, which the gate cannot wait for. Move that check into the tool.`);
  }
}

/** Whether the schema needs to wait in order to check this value. */
export function isAsync(given: unknown, value: unknown): boolean {
  const checked = (given as Partial<Standard> | undefined)?.['~standard']?.validate(structuredClone(value));
  return checked instanceof Promise && (void checked.catch(() => undefined), true);
}

/** A step's input is checked inside a transaction, which cannot wait. */
function fromStandard({ '~standard': schema }: Standard): z.ZodType {
  return z.unknown().transform((value, context) => {
    const checked = schema.validate(value);
    if (checked instanceof Promise) {
      checked.catch(() => undefined);
      throw new TypeError('An async check cannot be made here.');
    }
    if (!checked.issues) return checked.value;
    for (const { message, path = [] } of checked.issues)
      context.addIssue({ code: 'custom', message, path: path.map((key) => (typeof key === 'object' ? key.key : key)) });
    return z.NEVER;
  });
}

/** A tool's schema as zod 4, from that, any Standard Schema (such as zod 3), or JSON Schema. */
export function schemaOf(given: unknown, owner?: string): z.ZodType {
  if (given instanceof z.ZodType) return given;
  if ('~standard' in Object(given)) return fromStandard(given as Standard);
  return isObject(given) ? fromJsonSchema(given, owner) : z.unknown();
}
