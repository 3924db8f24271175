import type { z } from 'zod';
import type { Callable, Effect, Tool } from '../agent/tool';
import { adapt, type Foreign, type ToolOverride } from './overrides';

/** How a tool from elsewhere asks to be put before a model. */
export interface Offering {
  /** JSON Schema. It is read only when a model is called. */
  schema: () => object | PromiseLike<object>;
  /** Other fields of an AI SDK tool. */
  declared?: object;
  /** Gives the result as the AI SDK's `toModelOutput` does. */
  present?: (call: { toolCallId: string; input: unknown; output: unknown }) => unknown;
}

export type Offered = Foreign & { offering: Offering };

/** By input schema, which a copy of an adapted tool shares with it. */
const offerings = new WeakMap<z.ZodType, Offering>();

export const offeringOf = ({ input }: Pick<Callable, 'input'>) => offerings.get(input);

/** Adapts a tool from elsewhere, and keeps the way in which it was offered to models. */
export function adaptOffered({ offering, ...foreign }: Offered, override: ToolOverride<never> = {}): Tool | Effect {
  const code = adapt(foreign, override);
  offerings.set(code.input, offering);
  return code;
}
