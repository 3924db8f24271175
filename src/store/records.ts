import type { Limits, LimitChanges, Spend, Tab } from '../protocol/budget';
import type { Fence } from '../protocol/calls';
import type { Head, Hold, Verdict } from '../protocol/checkpoint';
import type { EventBody } from '../protocol/events';
import type { Change } from '../protocol/inventory';
import type { Json } from '../protocol/json';
import type { CommandName } from '../protocol/names';
import type { Notice } from '../protocol/notice';
import type { Selector } from '../protocol/selector';

// The documents that the store keeps. Stored ones must go on opening, so fields may only be added.
// Times that are numbers are milliseconds on the store's clock.

/** The entries of a task's log, from `base` up to but not including `changes`, that make up an inventory. */
export interface Span {
  base: number;
  changes: number;
}

/** A step, or with no `step` a planning call, that was admitted and has not been recorded. */
export interface Attempt {
  dispatch: number;
  /** The one activity execution that may record it. */
  holder: string;
  /** Which of that execution's jobs it is. */
  job: number;
  /** The latest checkpoint format that its worker reads. Absent for format 1. */
  format?: number;
  step?: string;
  at: number;
  /** The claim that an effect runs under, and whether the effect can recover without a person. */
  claim?: number;
  recovers?: boolean;
  /** The reply that it is streaming, whose tokens are in the family's events from row `from` on. */
  streaming?: { reply: string; from: number };
  /** The workflow has given up on it, but its worker has said that it is running it. That holds until this time. */
  vouched?: number;
  /** It only asks the provider what happened. */
  lookup?: boolean;
  /** It runs in a team's own activity, which no dispatch accounts for. It is lost if it has not reported by `until`. */
  caller?: CallerAttempt & { until: number };
}

/** Temporal's attempt number `n` of one scheduling of a team's own activity. */
export interface CallerAttempt {
  of: string;
  n: number;
}

/** The workflow whose guarded activity a task stands for. */
export interface Caller {
  workflow: string;
  /** The activity's, for one attempt. */
  timeout: number;
  /** The latest attempt of each recent scheduling. */
  seen: CallerAttempt[];
  /** Temporal began an attempt that is not among those, and the ledger has yet to be told. */
  unseen?: true;
  /** Temporal has given the call up, and the workflow has not been told. */
  failed?: true;
  /** The workflow does nothing more about the call until it is woken. */
  waiting?: true;
  /** Since when the activity has been expected. The step is not dispatched meanwhile. */
  invited?: number;
  /** The task ended because the activity did not come. If it comes after all, it gets a new task. */
  lapsed?: true;
}

/** Something to tell another workflow. It is saved with its cause, and removed once Temporal has it. */
export type OutboxMessage =
  | { kind: 'wake'; task: string }
  | { kind: 'start'; task: string; agent: string }
  | { kind: 'command'; task: string; name: CommandName; payload: Json }
  | { kind: 'notice'; notice: Notice }
  | { kind: 'caller'; workflow: string; ended: boolean }
  | { kind: 'cancel' };

export interface TaskRecord extends Span, Tab {
  head: Head;
  /** Of the agent's name and the input, as first given. */
  fingerprint: string;
  taskQueue: string;
  /** Nearest first. */
  ancestors: { task: string; agent: string }[];
  /** The budget given at the start, kept while no worker has the agent's own to put under it. */
  startBudget?: LimitChanges;
  created: number;
  updated: number;
  /** Rises with every write. A store that has a lower one than the workflow saw was rolled back. */
  revision: number;
  /** The revision at which each pending step last changed, in their order. */
  stamps: number[];
  /** The run that owns the task, and the one that began this epoch. */
  run?: string;
  epochRun?: string;
  /** The newest dispatch that the store has seen, and the older ones that the workflow still waited for then. */
  fence: Fence;
  /** The run and dispatch of the latest command or wake to have committed. */
  answered?: string;
  /** The calls that are running. */
  flights: Attempt[];
  /** Spend with the children's. It goes on changing while `head` is sealed. */
  meter: Spend;
  /** When to look at the shared budget that holds it, if not at the hold's `until`. It changes while `head` is sealed. */
  turn?: number;
  /** Spend that a shared budget could not be charged, since its row could not be read. */
  uncounted?: { budget: string; cost: Partial<Spend> }[];
  audit: Head['audit'];
  /** The holds that people have been shown, by id, with when they were last notified, or 0. */
  shown: Record<string, number>;
  /** How many batches running each call of the latest batch has been in, by digest. */
  repeats: Record<string, number>;
  /** How long each step, or with no `step` the plan, has been told to wait since it last got anywhere. */
  waited?: { step?: string; for: number }[];
  /** The last planning call was quick enough to share an activity with a step. */
  quickPlan?: boolean;
  /** How the task ends once it has drained. */
  ending?: 'completed' | 'failed' | 'cancelled';
  /** Set while it takes back its effects, before it ends as `to`. A child leaves that to the ancestor that stopped it. */
  unwinding?: { to: 'failed' | 'cancelled'; reason: string; leftToAncestor?: true; validated?: true };
  /** How many effects that have an undo the task and its descendants have claimed. */
  undoable?: number;
  /** It was cancelled with no undo, so its ancestors leave its effects alone too. */
  kept?: true;
  /** For a function, event numbers: the latest, the latest that it must hear before any step starts, and the latest that it has heard. */
  news?: { latest: number; urgent: number; heard: number };
  /** For a plan with `listen`: a count of what it must hear before any step starts, and the last that it heard. While it is `undecided`, only its latest batch runs. */
  listening?: { latest: number; heard: number; undecided?: true };
  /** For reviewers: the declared cost of each step that needs approval, and the JSON Schema of each tool whose input they may edit. */
  asked?: { costs: { step: string; micros: number }[]; forms: { tool: string; schema: Json }[] };
  /** On the outermost task with the barrier: which of it and its descendants have an open approval or doubt. */
  asking?: string[];
  caller?: Caller;
  /** Why the task could not leave `paused` when it tried to by itself. */
  refusal?: Verdict;
  /** Resumes that wait for the drain to end. */
  deferred?: { key: string; id: string; epoch?: number }[];
  outbox: (OutboxMessage & { n: string })[];
  /** The agent's span, if a worker with tracing has served the task. */
  trace?: Json;
  /** When its checkpoints, log and trail were pruned. */
  pruned?: number;
}

export interface ChangeRecord {
  task: string;
  n: number;
  change: Change;
}

/** Text has the `offset` at which it begins in its reply, so that a reader can skip what it has had. */
export type StoredEvent = EventBody & { task: string; offset?: number };

/** The events of one transaction. A family's rows are numbered under its lock, so they commit in their order. */
export interface EventsRecord {
  family: string;
  n: number;
  task: string;
  at: number;
  events: StoredEvent[];
  /** Set on a row of tokens, which is deleted when that reply is saved or withdrawn. */
  reply?: string;
}

/** Says that a task has a hold that waits on a person. The task's own record is the truth. */
export interface WaitingRecord {
  task: string;
  id: string;
  kind: Hold['kind'];
  /** Empty for a task with none. */
  scope: string;
  /** The same for all who wait on one limit of one budget, and otherwise empty. */
  topic: string;
  since: number;
  changed: number;
}

/** A small fact that belongs to no task. */
export interface MemoRecord {
  id: string;
  value: Json;
}

export interface CheckpointRecord extends Span {
  head: Head;
}

/** What a wide task's rows are stored against: the JSON of each item in its lists, and its steps' inputs. `id` is their digest. */
export interface BaseRecord {
  task: string;
  id: string;
  items: string[];
  inputs: [string, Json][];
}

/** An attempt at an effect whose outcome is not known. */
export interface Claim {
  n: number;
  task: string;
  step?: string;
  at: number;
  /** The attempt does not start after this. */
  deadline: number;
  /** Its request has landed by this time, or never will. */
  settles: number;
  /** How long the provider deduplicates, as the code that made this attempt declared. */
  window?: number;
  /** Nobody waits for this attempt any more. */
  abandoned?: boolean;
  /** The worker on which its code has ignored the abort, and is still running. */
  runningOn?: string;
  /** It stands for an attempt that began with no claim. */
  unseen?: true;
}

/** One key in the ledger. */
export interface EffectRecord {
  key: string;
  task: string;
  step: string;
  tool: string;
  businessKey?: true;
  fingerprint: string;
  /** It was approved under a policy that takes only authenticated verdicts, and so does a doubt about it. */
  authenticated?: true;
  /** Its approval covered the input as `run` got it. Approvals given under 0.1.0 covered only the plan's. */
  approvedAsRun?: true;
  /** Set on the entry of an undo. */
  isUndo?: true;
  /** For a business key: its undo has been attempted, so its result is not given out again. */
  undone?: true;
  /** `undone` is then worked out afresh at each reading, from the undo's own entry. */
  undoClaimed?: true;
  /** For a business key: one of the other tasks that were given its result. */
  reusedBy?: string;
  /** The number of the latest claim. */
  claims: number;
  /** The claims of unknown outcome, oldest first. */
  open: Claim[];
  applied?: {
    at: number;
    source: 'call' | 'lookup' | 'person';
    claim: number;
    /** The task that pays, of those that attempted the key. */
    task?: string;
    step?: string;
    /** Absent when it could not be stored. Then `problem` says why, and `kept` is what could be. */
    result?: Json;
    problem?: string;
    kept?: Json;
    /** The request with whose answer a person gave the result. */
    request?: string;
    /** Given afterwards, in place of a `result` that is null, or too large for a step. Steps that completed earlier still have that. */
    supplied?: Json;
  };
  /** Successes reported after the key was settled, or after their claim was answered with "no". */
  evidence: { at: number; claim: number; contradicts: boolean; result?: Json }[];
  /** Tasks to wake when something is learnt. */
  waiters: string[];
}

/** The verdict on a command, under the command's digest; or the final one on a request, under the request's id. */
export interface VerdictRecord {
  task: string;
  id: string;
  verdict: Verdict;
  /** On a request: the digest of the answer, by which a repeat of it is known. */
  answer?: string;
  /** The signal's, if it had no id of its own. */
  epoch?: number;
}

/** What a client with access to the store adds to a command: a checkpoint too large to send, or who signed in. */
export interface Attachment {
  id: string;
  checkpoint?: string;
  /** The digest of the one command that its `by` was authenticated for. */
  vouches?: string;
}

/** A budget shared by the tasks that `selector` picks. Periods count from `start`; `spent` is that of period `window`. */
export interface BudgetRecord extends Tab {
  name: string;
  selector: Selector;
  limits: Limits;
  start: number;
  period: number;
  window: number;
  spent: Spend;
  /** Charges from before this were not counted here, so their refunds are not either. */
  since: number;
  changed: { at: number; by?: string; reason?: string };
}

/** Says that a worker is alive and serves these agents. It expires at `until`, unless the worker renews it. */
export interface WorkerRecord {
  id: string;
  taskQueue: string;
  agents: { name: string; version: number }[];
  until: number;
  /** The latest checkpoint format that it reads. Absent for a worker of 0.1.0. */
  format?: number;
  /** The executions that it has under way, and until when that word holds. */
  running?: { holders: string[]; until: number };
  /** The tasks for which it is retrying something, or is blocked. */
  troubles?: { task: string; since: number; problem: string }[];
  /** The MCP servers that its process keeps connections to, as it last found them. */
  connections?: { name: string; problem?: string }[];
}

export interface FleetRecord {
  id: string;
  name: string;
  /** Counts the holds that have had this name. */
  n: number;
  /** `released` once every task has been woken. */
  state: 'closed' | 'releasing' | 'released';
  selector: Selector;
  by?: string;
  reason?: string;
  closedAt: number;
  /** How long the command took to get the gate. */
  freeze: number;
  abortAt?: number;
  /** Rises with each pause and resume, and has the workflow go over the tasks afresh. */
  round: number;
  workflow: { id: string; taskQueue: string };
  release?: Release;
  /** The last notice that was posted. */
  told?: 'fleet-paused' | 'fleet-resumed';
}

interface Release {
  at: number;
  /** When it was last asked for. A refusal from before then is tried again. */
  askedAt: number;
  by?: string;
  reason?: string;
  /** A gradual release goes oldest first: tasks created before `upTo` are let go, and the next may be at `nextAt`. */
  pace?: { rate: number; upTo: number; nextAt: number };
}

/** One task's part in a fleet hold. */
export interface MemberRecord {
  fleet: string;
  task: string;
  heldAt: number;
  /** What was in flight when the task learnt of the hold, and when each call ended. */
  drained: { step?: string; tool?: string; started: number; ended?: number }[];
  sealedAt?: number;
  /** The steps that were pending at that seal. */
  pending?: string[];
  /** When the hold was lifted, and whether that transaction validated a checkpoint. */
  liftedAt?: number;
  validated?: boolean;
  refusal?: { code: string; message: string };
}
