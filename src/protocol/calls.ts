import type { CompletedStep, Head, Inventory, PendingStep, Seal, Status, Verdict } from './checkpoint';
import type { RefusalCode } from './errors';
import type { Json } from './json';
import type { CommandName } from './names';

// What the workflow and its activities say to each other. Histories hold these, so fields may only be added.

/** A signal as it arrived. Its payload stays text until an activity parses it, so no shape of it can hurt the workflow. */
export interface Signal {
  id: string;
  name: CommandName;
  payload?: string;
  /** Set when `id` is only the signal's number: the epoch that the workflow knew of when it came. */
  epoch?: number;
  /** Why the payload was dropped. */
  unreadable?: string;
}

/** What the workflow has seen of its store, and so what the store must still have. */
export interface Known {
  store: string;
  revision: number;
  changes: number;
  seal?: Seal;
}

/** Tells the store which dispatches the workflow still waits for. It has given up on every other, up to `dispatch`. */
export interface Fence {
  dispatch: number;
  flying: number[];
}

export type Request =
  /** `trace` is the span of the client that started the task. */
  | { kind: 'open'; start: string; continues?: string; trace?: unknown }
  /** `more` are the messages that follow a message. A worker may take them in the same transaction, or leave them. */
  | { kind: 'command'; signal: Signal; more?: Signal[] }
  | { kind: 'sync' }
  | { kind: 'deliver' }
  | { kind: 'plan' }
  | { kind: 'step'; step: string };

export type ActivityCall<Kind extends Request['kind'] = Request['kind']> = Extract<Request, { kind: Kind }> &
  Fence & { known?: Known };

export type Reply =
  /** `verdict` is absent for a resume that must wait for the seal. `more` has those on the call's `more`. */
  | { kind: 'done'; view: View; verdict?: Verdict; more?: Verdict[]; problem?: string }
  /** Another worker should take this call, or this one a little later. It cost nothing. */
  | { kind: 'declined' }
  /** The store is down, or is not this task's. */
  | { kind: 'blocked'; problem: string }
  /** Another run owns the task. */
  | { kind: 'superseded' }
  /** The start was refused, and no task exists. `headline` is safe to store in plain text. */
  | { kind: 'refused'; code: RefusalCode; message: string; headline: string };

/** What the task can do next, as of a view. */
export interface Next {
  steps: string[];
  plan?: boolean;
  deliver?: boolean;
  /** A pause's deadline has passed. */
  abort?: boolean;
  /** When to look again: `at` on the store's clock, which is `in` milliseconds from the view. */
  wake?: { at: number; in: number };
}

/** The end of a list: its items from index `from` on. */
export interface Tail<Item> {
  from: number;
  items: Item[];
}

/** What changed in the inventory, with large values replaced by `{ $omitted: bytes }`. */
export type Excerpt = Partial<Pick<Inventory, 'input' | 'state' | 'artifacts' | 'queues' | 'messages' | 'result'>> & {
  completed?: Tail<CompletedStep>;
  conversation?: Tail<Json>;
  totals?: Partial<Record<'artifacts' | 'queues' | 'messages', number>>;
};

/** How many entries of each list and map the workflow keeps for its query. */
export const EXCERPT_ENTRIES = 50;

export interface Settings {
  /** Of the task's agent and input. */
  fingerprint: string;
  heartbeat: number;
  searchable: boolean;
  /** A codec is set, so failure messages, which it does not cover, must carry no users' text. */
  private: boolean;
}

/** The task as the store has it. Unless it is `whole`, it holds only what changed after the call's `known`. */
export interface View {
  known: Known;
  whole?: boolean;
  head: Omit<Head, 'pending'>;
  /** Not all of the holds fitted. */
  moreHolds?: boolean;
  /** The workflow of each fleet hold that covers the task, by the hold's id. */
  fleets?: Record<string, string>;
  pending: PendingStep[];
  finished: string[];
  excerpt: Excerpt;
  next: Next;
  /** Why the task cannot leave `paused` by itself. */
  refusal?: Verdict;
  settings?: Settings;
}

export interface TaskActivities {
  holdpointOpen(call: ActivityCall<'open'>): Promise<Reply>;
  holdpointCommand(call: ActivityCall<'command'>): Promise<Reply>;
  holdpointSync(call: ActivityCall<'sync'>): Promise<Reply>;
  holdpointDeliver(call: ActivityCall<'deliver'>): Promise<Reply>;
  holdpointPlan(call: ActivityCall<'plan'>): Promise<Reply>;
  holdpointStep(call: ActivityCall<'step'>): Promise<Reply>;
}

/** The answer to the `verdict` query. */
export interface Standing {
  /** Absent until the store has the task. */
  status?: Status;
  agentFound?: boolean;
  known?: Known;
  problem?: string;
  /** The command awaits its verdict. If no id was given: any command does. */
  queued: boolean;
  verdict?: Verdict;
}

export function isOmitted(value: unknown): boolean {
  return typeof value === 'object' && value !== null && '$omitted' in value && Object.keys(value).length === 1;
}

/** Pending steps in full for as long as there is room, and the rest without their inputs. */
export function fitPending(steps: PendingStep[], room: number, sizeOf: (value: unknown) => number): PendingStep[] {
  return steps.map((step) => {
    const { name, tool, key, attempts, input } = step;
    const bytes = sizeOf(step);
    if (bytes > room) return { name, tool, key, attempts, input: { $omitted: sizeOf(input) } };
    room -= bytes;
    return step;
  });
}
