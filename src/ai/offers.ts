import { jsonSchema, type Tool as AiTool, type ToolResultPart } from 'ai';
import { z } from 'zod';
import type { Callable } from '../agent/tool';
import { isObject } from '../protocol/json';
import { forModels, takesObject } from '../wrap/json-schema';
import { offeringOf, type Offering } from '../agent/offering';

export type Output = ToolResultPart['output'];

/** A tool as a model meets it. */
export interface Offer {
  /** With no `execute`, so that the SDK runs nothing, and no validator, so that the model's input is kept as written. */
  declaration: AiTool;
  /** The tool's input, from the arguments that the model wrote. */
  unwrap: (written: unknown) => unknown;
}

export const jsonSchemaOf = (schema: z.ZodType): object =>
  z.toJSONSchema(schema, { io: 'input', target: 'draft-7', unrepresentable: 'any' });

export async function offer({ schema, declared }: Offering, description?: string): Promise<Offer> {
  const given = { ...(await schema()) };
  const isWrapped = !takesObject(given);
  return {
    declaration: { ...declared, ...(description && { description }), inputSchema: jsonSchema(forModels(given)) },
    unwrap: (written) => (isWrapped ? (isObject(written) ? written.input : undefined) : written),
  };
}

const offers = new WeakMap<Callable, Offer>();

export async function offerOf(tool: Callable): Promise<Offer> {
  const made =
    offers.get(tool) ?? (await offer(offeringOf(tool) ?? { schema: () => jsonSchemaOf(tool.input) }, tool.description));
  offers.set(tool, made);
  return made;
}
