import type { Head } from './checkpoint';
import type { Json } from './json';

// What holdpoint keeps under `engine` in a checkpoint. It is stored, so names may only be added, but it is not public API.

export interface StepNotes {
  /** How many times it has been asked about again because its schema gave something new. */
  reparsed?: number;
  /** What the function asked for, before a reviewer edited it. */
  asked?: Json;
  /** The version of the agent that found this call to need no approval, by a rule that the gate cannot run. */
  exempt?: number;
  /** The unscoped business key that reviewers have been warned of. */
  twin?: string;
  /** No code runs for it. The engine ends it: it is a sleep, a wait for a message, or a request to undo a step. */
  passive?: true;
  /** Its tool is an agent. */
  agent?: true;
  /** Nothing waits for it any more. It is withdrawn, unless it has begun to act. */
  unwanted?: true;
  withdrawn?: true;
  /** A plan that listens has been called since it asked for this step. */
  earlier?: true;
  /** Set on an effect that has an undo: its place among those of the task's family, in the order of their first claims. */
  order?: number;
  /** Set on the undo of a descendant's effect: the agents that a fleet hold could have named to stop that effect. */
  agents?: string[];
}

type Noted = { engine?: Record<string, Json> };

export function notesOf({ engine }: Noted): StepNotes {
  return engine ?? {};
}

/** Sets notes, and removes those that are `undefined`. */
export function note(step: Noted, changes: StepNotes): void {
  const notes = Object.entries({ ...step.engine, ...changes }).filter(([, value]) => (value as unknown) !== undefined);
  if (notes.length > 0) step.engine = Object.fromEntries(notes);
  else delete step.engine;
}

/** Whether an open request stops the task: because its agent says so, or because an ancestor's does. */
export function barrierOf({ engine }: Pick<Head, 'engine'>): 'own' | 'inherited' | undefined {
  return engine?.barrier as ReturnType<typeof barrierOf>;
}

/** Whether the task is on its way to ending, and has effects to undo first. Until then it still takes answers. */
export function isUndoing({ engine }: Pick<Head, 'engine'>): boolean {
  return engine?.undoing === true;
}

export function setUndoing(head: Pick<Head, 'engine'>, undoing: boolean): void {
  if (undoing) head.engine = { ...head.engine, undoing };
  else delete head.engine?.undoing;
}
