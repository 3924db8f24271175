import { z } from 'zod';
import type { RefusalCode } from './errors';
import { LIMITS } from './limits';
import { scopeSchema } from './commands';
import { durationSchema, isPlaceholder, nameSchema } from './parse';

const actor = {
  // Left out and not refused, since a freeze must not wait for its wording.
  by: z
    .string()
    .trim()
    .min(1)
    .max(LIMITS.name)
    .transform((name) => (isPlaceholder(name) ? undefined : name))
    .optional(),
  reason: z.string().max(4000).optional(),
};

export const fleetNameSchema = nameSchema.regex(/^[^\p{Cc}\p{Cs}]*$/u, 'expected no control characters');

const selectorSchema = z.strictObject({
  agent: fleetNameSchema.optional(),
  tags: z.array(nameSchema).max(50).optional(),
  scope: scopeSchema.optional(),
});

/** Strict, since a misspelt selector would hold every task. */
export const fleetPauseSchema = selectorSchema.extend({
  name: fleetNameSchema,
  ...actor,
  deadline: durationSchema.optional(),
});
export type FleetPause = z.output<typeof fleetPauseSchema>;

export const fleetResumeSchema = z.strictObject({
  ...actor,
  rate: z.number().min(0.001).optional(),
  /** The round that the sender saw. A resume that a later command has overtaken does nothing. */
  round: z.int().optional(),
});
export type FleetResume = z.output<typeof fleetResumeSchema>;

// What the `fleetHold` workflow and its activities say to each other. Histories hold these, so fields may only be added.

/** A hold, and the store that has it. */
export interface FleetRef {
  id: string;
  name: string;
  store: string;
}

/** What a pass over the tasks found. The lists have only the first few. */
export interface Tally {
  held: number;
  sealed: number;
  waiting: number;
  refused: number;
  stragglers: { task: string; steps: string[] }[];
  refusals: { task: string; code: string }[];
  /** Tasks whose records cannot be read. They are in none of the counts. */
  damaged?: string[];
}

/** How far the workflow has come: in which pass over the tasks, and from which time of creation it goes on. */
export interface Sweep {
  round: number;
  pass: number;
  from: number;
  tally: Tally;
}

/** The answer to the `status` query, and the workflow's result. */
export interface FleetSummary extends Partial<Tally> {
  name: string;
  state: 'draining' | 'paused' | 'releasing' | 'released';
  agent?: string;
  scope?: string;
  tags?: string[];
  by?: string;
  reason?: string;
  /** Another workflow was started for the hold, and has taken this one's place. */
  movedTo?: string;
}

/** The store is down, or is not this hold's. */
export interface Blocked {
  kind: 'blocked';
  problem: string;
}

/** `headline` is safe to store in plain text. */
export interface Refused {
  kind: 'refused';
  code: RefusalCode;
  message: string;
  headline: string;
}

export interface Swept {
  kind: 'swept';
  sweep: Sweep;
  summary: FleetSummary;
  /** Milliseconds until the next call, or that there is nothing to do before a signal, or ever. */
  next: number | 'signal' | 'end';
  /** Tasks for any worker to wake. The pass goes on from `then` once they all have been, and otherwise from `sweep`. */
  shared?: { batches: string[][]; then: Sweep };
}

export interface FleetActivities {
  holdpointFleetPause(call: { start?: string }): Promise<{ kind: 'closed'; hold: FleetRef } | Refused | Blocked>;
  holdpointFleetResume(call: { hold: FleetRef; payload?: string }): Promise<{ kind: 'opened' } | Refused | Blocked>;
  holdpointFleetSweep(call: { hold: FleetRef; sweep?: Sweep; canShare?: true }): Promise<Swept | Refused | Blocked>;
  holdpointFleetWake(call: { hold: FleetRef; tasks: string[] }): Promise<{ kind: 'woken' } | Refused | Blocked>;
}
