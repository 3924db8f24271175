import type { Hold } from './checkpoint';
import type { Json } from './json';

/** Something that a person should hear of. Text in it may come from a model or a user: treat it as text. */
export type Notice = {
  /** The same on every delivery of this notice. */
  id: string;
  /** The same on all notices about one hold, which are delivered in order. */
  subject: string;
  at: string;
  namespace: string;
} & NoticeEvent;

export type NoticeEvent = (TaskEvent & { task: string; agent: string }) | FleetEvent;

export type TaskEvent =
  /** `input` is the held step's, or `{ $omitted: bytes }` when it is large. */
  | { type: 'held' | 'reminder' | 'escalated'; hold: Hold; input?: Json; approvers?: string[] }
  | { type: 'lifted'; hold: Hold }
  | { type: 'refused'; code: string; message: string }
  | { type: 'budget-warning'; scope: 'task' | 'fleet'; name: string; limit: string; used: number; max: number };

export interface FleetEvent {
  type: 'fleet-paused' | 'fleet-resumed';
  name: string;
  by?: string;
  reason?: string;
  tasks: number;
}

/** Throw to have the notice delivered again later. */
export type Notifier = (notice: Notice) => void | Promise<void>;
