import type { z } from 'zod';
import type { Callable } from './tool';

/** How a tool from elsewhere asks to be put before a model. */
export interface Offering {
  /** JSON Schema. It is read only when a model is called. */
  schema: () => object | PromiseLike<object>;
  /** Other fields of an AI SDK tool. */
  declared?: object;
  /** Gives the result as the AI SDK's `toModelOutput` does. */
  present?: (call: { toolCallId: string; input: unknown; output: unknown }) => unknown;
}

/** By input schema, which a copy of an adapted tool shares with it. */
export const offerings = new WeakMap<z.ZodType, Offering>();

export const offeringOf = ({ input }: Pick<Callable, 'input'>) => offerings.get(input);
