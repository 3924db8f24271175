import { offerings, type Offering } from '../agent/offering';
import type { Effect, Tool } from '../agent/tool';
import { adapt, type Foreign, type ToolOverride } from './overrides';

export type Offered = Foreign & { offering: Offering };

/** Adapts a tool from elsewhere, and keeps the way in which it was offered to models. */
export function adaptOffered({ offering, ...foreign }: Offered, override: ToolOverride<never> = {}): Tool | Effect {
  const code = adapt(foreign, override);
  offerings.set(code.input, offering);
  return code;
}
