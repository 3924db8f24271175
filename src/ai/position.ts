import { z } from 'zod';
import type { PlanContext } from '../agent/plan';
import { parse } from '../protocol/parse';
import { hopeless } from '../wrap/failures';

/** The entry of `queues` that the loop keeps its place in, which leaves `state` to the agent. */
export const POSITION = 'toolLoop';

// Saved tasks must go on loading, so fields may only be added.
const positionSchema = z.object({
  /** Model calls so far. */
  calls: z.int().default(0),
  /** The length of the conversation at the last call, as the provider counted it. */
  tokens: z.int().default(0),
  /** Replies in a row from which nothing could be used. */
  stalls: z.int().default(0),
  /** Why calls of the last reply did not become steps, by their index. */
  refused: z.record(z.string(), z.string()).optional(),
  /** The steps whose calls were answered with "not yet", and whose outcomes the model has still to be told. */
  owed: z.array(z.string()).optional(),
  /** A digest of each call that was rejected since the last message. */
  rejections: z.array(z.string()).optional(),
  /** `listening` waits for a message, and `closing` has given up on one. */
  phase: z.enum(['listening', 'closing']).optional(),
  /** The compact hook has run for the next call. */
  compacted: z.literal(true).optional(),
});
export type Position = z.infer<typeof positionSchema>;

export function positionOf({ queues }: Pick<PlanContext, 'queues'>): Position {
  return parse(positionSchema, queues[POSITION] ?? {}, `queues.${POSITION}`, (problem) =>
    hopeless(`The loop cannot find its place: ${problem}. A migration must leave that entry as it is.`),
  );
}
