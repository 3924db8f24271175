import type { Limits } from '../../protocol/budget';
import type { CompletedStep, Inventory, PendingStep } from '../../protocol/checkpoint';
import type { Tenant } from '../../protocol/tenant';

/** What a function is replayed against. */
export interface Journal extends Tenant, Pick<Inventory, 'input' | 'artifacts' | 'conversation'> {
  task: string;
  /** Only the first `length` count: the list is shared with later transactions, which may not commit. */
  completed: readonly CompletedStep[];
  length: number;
  pending: readonly PendingStep[];
  /** The tightest limits on the task. Only code that is found by a replay is told. */
  budget?: Limits;
  /** A replay that was kept for this `owner` may go on from where it stopped, unless the task has been sealed since. */
  memory?: { owner: object; seals: number };
  /** The code cannot have changed, so it must ask again for every step, and not only for those that act. */
  sameCode?: boolean;
}

/** A planning call and a recorded closure find the journal in their context, under this key. */
export const JOURNAL = Symbol.for('holdpoint.journal');

/** Set on a wrapped tool whose code is found by replaying its function, as a closure's is. */
export const LIVE = Symbol.for('holdpoint.live');

export interface HasJournal {
  [JOURNAL]?: Journal;
}

/** The context, with its function to be replayed from the start. That is slower, and hides nothing. */
export function cold<Context extends object>(context: Context): Context {
  const journal = (context as HasJournal)[JOURNAL];
  return journal ? { ...context, [JOURNAL]: { ...journal, memory: undefined } } : context;
}
