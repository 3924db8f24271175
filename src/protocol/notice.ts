import type { Meter } from './budget';
import type { Hold } from './checkpoint';
import type { Json } from './json';
import type { Tenant } from './tenant';

/** Something that a person should hear of. Text in it may come from a model or a user: treat it as text. */
export type Notice = {
  /** The same on every delivery of this notice. */
  id: string;
  /** The same on all notices about one hold, which are delivered in order. */
  subject: string;
  at: string;
  namespace: string;
} & NoticeEvent;

export type NoticeEvent =
  (TaskEvent & { task: string; agent: string; tenant?: Tenant; currency?: string }) | FleetEvent;

export type TaskEvent =
  /** `input` is the held step's, or `{ $omitted: bytes }` when it is large. `summary` is its effect's line, and `micros` its declared cost. */
  | {
      type: 'held' | 'reminder' | 'escalated';
      hold: Hold;
      input?: Json;
      approvers?: string[];
      summary?: string;
      micros?: number;
    }
  /** `withdrawn` says why a call that needed approval will not run. It may come after the notice of its approval. */
  | { type: 'lifted'; hold: Hold; withdrawn?: string }
  | { type: 'refused'; code: string; message: string }
  /** The task is past a checkpoint that had failed validation. It has the subject of that refusal. */
  | { type: 'recovered' }
  | { type: 'budget-warning'; scope: 'task' | 'fleet'; name: string; limit: Meter; used: number; max: number };

export interface FleetEvent {
  type: 'fleet-paused' | 'fleet-resumed';
  name: string;
  by?: string;
  reason?: string;
  tasks: number;
}

export interface NotifierContext {
  /** Fires when the call has taken too long, and will be tried again. */
  signal: AbortSignal;
}

/** Throw to have the notice delivered again later. An `AttemptError` says when, or that it is no use. */
export type Notifier = (notice: Notice, context: NotifierContext) => unknown;

/** Whether a refusal is about the checkpoint, the ledger or the code, and not about the command. */
export function failedValidation(code: string): boolean {
  return /^(checkpoint|ledger|agent)-/.test(code);
}

/** How long one call of a notifier may take, in milliseconds. */
export const NOTIFIER_TIMEOUT = 30_000;

/** `busy` means that the notifier was not called. `error` is users' text, so it travels only as a payload. */
export type Delivery =
  | { outcome: 'delivered' | 'busy' }
  | { outcome: 'failed'; error: string; retryAfter?: number }
  | { outcome: 'rejected'; error: string };

export interface NoticeActivities {
  holdpointNotifiers(): Promise<string[]>;
  holdpointNotify(notifier: string, notice: Notice): Promise<Delivery>;
}

/** Marks a notice that says only that a request has one more approval, and a notifier that wants those. No other gets them. */
export const PROGRESS = { progress: true };

export const showsProgress = (marked: Notice | Notifier) => 'progress' in marked;
