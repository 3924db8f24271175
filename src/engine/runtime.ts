import { LRUCache } from 'lru-cache';
import type { Agent } from '../agent/agent';
import type { AuditEntry } from '../protocol/audit';
import type { Spend } from '../protocol/budget';
import type { ActivityCall, Reply } from '../protocol/calls';
import type { Status } from '../protocol/checkpoint';
import { HoldpointError, messageOf } from '../protocol/errors';
import type { Notifier } from '../protocol/notice';
import { isDamage } from '../store/encoding';
import type { Log } from '../store/log';
import type { CallerAttempt, TaskRecord, WorkerRecord } from '../store/records';
import type { Store } from '../store/store';
import type { Clock } from './clock';
import type { Tracing } from './tracing';

const CACHED_LOG_BYTES = 128 * 1024 * 1024;
const TROUBLES = 50;
const TROUBLE_LASTS = 30_000;

interface Trouble {
  kind: ActivityCall['kind'];
  problem: string;
  since: number;
  /** How long ago it last happened. */
  age: () => number;
}

export interface RuntimeOptions {
  /** This worker's id in the store. */
  id: string;
  store: Store;
  clock: Clock;
  agents: ReadonlyMap<string, Agent>;
  notifiers: readonly Notifier[];
  currency?: string;
  heartbeat: number;
  /** A codec is set. */
  private: boolean;
  /** Each step has an activity of its own, however quick it is. */
  everyStep?: boolean;
  /** Whether the worker has been asked to shut down. */
  isRetiring?: () => boolean;
  /** When set, every transaction is checked against `invariants.ts`. One that fails is reported here, and rolled back. */
  onBrokenPromise?: (error: Error) => void;
  /** Hears of what each transaction added to a task's trail, once it has committed. */
  observe?: (task: TaskRecord, entries: AuditEntry[], before: { status: Status; meter: Spend }) => void;
  tracing?: Tracing;
}

/** What all the activities of one worker share. */
export interface Runtime extends RuntimeOptions {
  /** What this worker is retrying or is blocked on, by task. */
  troubles: LRUCache<string, Trouble>;
  logs: LRUCache<string, Log>;
  /** For each tool that it has run, how many more quick calls it takes to count as quick. */
  paces: LRUCache<string, number>;
  /** Its executions of steps and plans, by id. */
  running: Map<string, { execution: Execution; ended: Promise<unknown> }>;
  /** The last transaction queued for each lock. */
  queues: Map<string, Promise<unknown>>;
  closed: boolean;
}

export function createRuntime(options: RuntimeOptions): Runtime {
  const logs = new LRUCache<string, Log>({
    max: 10_000,
    maxSize: CACHED_LOG_BYTES,
    sizeCalculation: (log) => log.bytes,
  });
  const troubles = new LRUCache<string, Trouble>({ max: TROUBLES });
  const paces = new LRUCache<string, number>({ max: 10_000 });
  return { ...options, troubles, logs, paces, running: new Map(), queues: new Map(), closed: false };
}

/** What this worker has failed at lately. A task that is stuck fails again within seconds, so an older entry is over. */
export function troublesOf({ troubles }: Runtime): NonNullable<WorkerRecord['troubles']> {
  return [...troubles.entries()]
    .filter(([, { age }]) => age() < TROUBLE_LASTS)
    .map(([task, { since, problem }]) => ({ task, since, problem }));
}

/** Notes that a call for the task failed, or with no `problem` that one went through. A step or plan that fails is not mended by a command that works. */
export function noteTrouble(
  { runtime: { troubles, clock }, task }: Execution,
  { kind }: ActivityCall,
  problem?: string,
): void {
  const last = troubles.get(task);
  if (problem !== undefined)
    troubles.set(task, { kind, problem, since: last?.since ?? clock.now(), age: clock.stopwatch() });
  else if (last?.kind === kind || !(last?.kind === 'step' || last?.kind === 'plan')) troubles.delete(task);
}

/** One execution of an activity. This is all that the rules know of Temporal. */
export interface Execution {
  runtime: Runtime;
  task: string;
  run: string;
  taskQueue: string;
  /** Unique to this execution. */
  id: string;
  /** Set when it is an attempt of a team's own activity, and not a dispatch of the task's workflow. One that only asks has no `run`. */
  caller?: CallerAttempt & { run?: (input: unknown, isResent: boolean) => unknown };
  /** Fires when a pause's deadline passes. */
  interrupt: AbortSignal;
  /** Fires when nobody waits for this execution any more, and on an interrupt. */
  abandon: AbortSignal;
  /** Fires those signals. */
  stop?(how: 'interrupt' | 'abandon'): void;
  /** Temporal has timed it out, though its task may still be waiting for it. */
  unheard?: true;
  /** A pause or a cancel may be on its way to the store, so it chains no more steps. */
  isWary?: true;
  /** Whether to start nothing more: the execution was abandoned, or the worker is shutting down. */
  stopping(): boolean;
  /** Has this task's workflow, or another's, look at the store. */
  wake(task?: string): Promise<void>;
  /** Logs with the task's ids. The message must carry no user's text. */
  warn(message: string): void;
}

/** Rolls the transaction back and answers the workflow with `reply`. */
export class Rollback extends Error {
  constructor(readonly reply: Reply) {
    super(reply.kind);
  }
}

/** What to show people of an error that stopped a transaction. */
export function storeProblem({ runtime, task }: Execution, error: unknown): string {
  const cause = messageOf(error).replace(/\.$/, '');
  if (isDamage(error)) return `${cause}. Task ${task} is held until that row is restored from a backup.`;
  if (error instanceof HoldpointError && error.code === 'store-unavailable') return `${cause}. The task keeps trying.`;
  return `The store at ${runtime.store.location} could not be used: ${cause}. The task keeps trying.`;
}
