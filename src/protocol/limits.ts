const MB = 1024 * 1024;

/** Past one of these comes a refusal that names it. Sizes are bytes of JSON. */
export const LIMITS = {
  /** A step's result, or any one part of a decision. */
  value: 16 * MB,
  /** All that one migration returns. */
  migrated: 512 * MB,
  /** The inputs of one batch of steps, together. */
  batchInput: 8 * MB,
  /** A task's input, or a signal's. Both travel through Temporal, whose limit is 2 MiB. */
  payload: 1 * MB,
  /** A task's context, which goes into its history with each step. */
  context: 4 * 1024,
  progress: 64 * 1024,
  /** Characters that one call streams. The rest is left out, with a note. */
  streamed: 1_000_000,
  depth: 100,
  batch: 500,
  /** Characters in the name of a step, an agent, a tag or a person. */
  name: 200,
  /** Steps of one task that run at once. */
  inFlight: 32,
  /** Levels of child tasks. Each lengthens the workflow id, and Temporal starts none that is over 1,000 bytes. */
  generations: 16,
} as const;
