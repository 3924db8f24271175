import type { Hold } from '../protocol/checkpoint';
import { notesOf } from '../protocol/notes';
import type { TaskEvent } from '../protocol/notice';
import type { TaskRecord } from '../store/records';
import type { Db } from '../store/store';

/** Whom a transaction acts for. Fleet holds and shared budgets select by these fields. */
export interface Owner {
  id: string;
  /** Its own agent and its ancestors', so that what covers a parent covers its children. */
  agents: string[];
  /** The agents of a descendant whose effect it is undoing. */
  undoesFor: string[];
  tags: string[];
  scope?: string;
  created: number;
}

export function ownerOf({ head, ancestors, created }: TaskRecord): Owner {
  const agents = [head.agent.name, ...ancestors.map(({ agent }) => agent)];
  const undoesFor = head.pending.flatMap((step) => notesOf(step).agents ?? []);
  return { id: head.task, agents, undoesFor, tags: head.tags, scope: head.scope, created };
}

/** Something that happened in a transaction, and that its later phases act on. The audit trail is only for people. */
export type Event =
  /** A hold is `shown` when a checkpoint is first sealed with it. */
  | { type: 'held' | 'lifted' | 'shown'; hold: Hold }
  /** The stored checkpoint passed every check. `state` is what it was found to hold. */
  | { type: 'validated'; state: string }
  | { type: 'sealing' | 'resumed' | 'repaired' | 'limits-changed' | 'ending' | 'heard' }
  /** A step was let run, with this parsed input. */
  | { type: 'admitted'; input: unknown }
  /** What these other owners wait for has changed. */
  | { type: 'key-changed' | 'budget-changed' | 'barrier-changed'; waiters: string[] };

/** One store transaction. This is all that the ledger's entries and the gate's accounts know of their caller. */
export interface Transaction {
  readonly db: Db;
  /** The store's time, which stands still during a transaction. */
  readonly now: number;
  readonly owner: Owner;
  /** The id of the worker that runs it. */
  readonly worker: string;
  emit(event: Event): void;
  /** Tells people. Notices with the same `about` are delivered in order. */
  notify(about: string, event: TaskEvent): void;
}
