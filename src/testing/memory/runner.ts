import { setImmediate as nextTurn } from 'node:timers/promises';
import type { PayloadCodec } from '@temporalio/common';
import type { Agent } from '../../agent/agent';
import { briefWaits } from '../../agent/function/turns';
import { FORMAT } from '../../protocol/checkpoint';
import { DEFAULT_TASK_QUEUE } from '../../protocol/names';
import { showsProgress, type Notice, type Notifier } from '../../protocol/notice';
import type { Driver } from '../../store/driver';
import type { WorkerRecord } from '../../store/records';
import { migrateStore } from '../../store/schema';
import { openSqlite } from '../../store/sqlite';
import { storeOn, type Store } from '../../store/store';
import type { Activity, Server } from './activity';
import { VirtualClock } from './clock';
import { createRuntime, openTelemetry, type Clock, type Runtime } from './engine';
import type { FleetWorkflow } from './fleet-workflow';
import type { TaskWorkflow } from './task-workflow';

export const HEARTBEAT = 10_000;
/** While users' code runs, time passes at its real speed, in steps of this many milliseconds. */
const REAL_STEP = 100;

export interface Database {
  clock: VirtualClock;
  driver: Driver;
  id: string;
}

/** A new SQLite store in memory, on a clock that starts at `now`. */
export async function openDatabase(now: number): Promise<Database> {
  const clock = new VirtualClock(now);
  const driver = await openSqlite(':memory:', true, () => clock.now());
  return { clock, driver, id: (await migrateStore(driver, true)) ?? '' };
}

export interface RunnerOptions {
  codecs?: readonly PayloadCodec[];
  notifiers?: readonly Notifier[];
}

/** Temporal and the store in one process, on a virtual clock. A subclass supplies the workers. */
export abstract class Runner<Workflow extends TaskWorkflow = TaskWorkflow> implements Server {
  readonly clock: VirtualClock;
  readonly tasks = new Map<string, Workflow>();
  readonly fleets = new Map<string, FleetWorkflow>();
  /** The store as a client sees it. */
  readonly store: Store;
  protected readonly driver: Driver;
  /** Thrown at everyone who waits, from then on. */
  protected failure?: Error;
  /** How many calls of `inBackground` are under way. */
  protected background = 0;
  private readonly pending = new Set<Promise<unknown>>();
  private readonly listeners = new Set<() => void>();
  private readonly noticed = new Set<string>();
  private ids = 0;

  constructor(
    private readonly database: Database,
    protected readonly options: RunnerOptions,
  ) {
    const { clock, driver } = database;
    this.clock = clock;
    this.driver = { ...driver, transaction: (locks, work) => this.track(driver.transaction(locks, work)) };
    // It is this runner's to close, and not a client's.
    this.store = this.storeOn({ ...this.driver, close: () => Promise.resolve() });
  }

  abstract schedule(activity: Activity): void;

  abstract createWorkflow(id: string, start: unknown): Workflow;

  /** Whether a plan or a tool is running. It may be waiting for real I/O, so the clock must not skip ahead of it. */
  protected abstract get isRunningCode(): boolean;

  now(): number {
    return this.clock.now();
  }

  after(millis: number, callback: () => void): () => void {
    return this.clock.after(millis, callback);
  }

  newId(prefix: string): string {
    return `${prefix}-${++this.ids}`;
  }

  changed(): void {
    for (const listener of this.listeners) listener();
  }

  /** Hands a notice to each notifier, once. */
  notify(notice: Notice): void {
    if (this.noticed.has(notice.id)) return;
    this.noticed.add(notice.id);
    const { signal } = new AbortController();
    for (const notifier of this.options.notifiers ?? [])
      if (!showsProgress(notice) || showsProgress(notifier))
        this.inBackground(async () => notifier(notice, { signal }));
  }

  /** Waits until nothing more can happen unless time passes, or users' code goes on. */
  async idle(): Promise<void> {
    do {
      await Promise.allSettled([...this.pending, ...briefWaits]);
      await nextTurn();
    } while (this.pending.size + briefWaits.size > 0);
    if (this.failure) throw this.failure;
  }

  /** Moves the clock on, and lets all that falls due on the way happen in its order. */
  async advance(millis: number): Promise<void> {
    const end = this.now() + millis;
    await this.idle();
    while (this.now() < end || this.clock.next <= end || this.isRunningCode) await this.step(end);
  }

  /** For someone who waits on a task: lets the next thing happen. The clock stands still for a task that is parked. */
  async waitOn(task: TaskWorkflow): Promise<void> {
    if (this.isRunningCode || !(task.isParked || this.clock.next === Infinity)) return this.step(Infinity);
    await this.staysQuiet();
    await this.idle();
  }

  /** For someone who reads events: time passes while code runs, so that its tokens are stored, and is never skipped. */
  async whileReading<T>(reading: Promise<T>): Promise<T> {
    let isOver = false as boolean;
    const over = reading.then(
      () => (isOver = true),
      () => (isOver = true),
    );
    while (!isOver) await Promise.race([over, this.isRunningCode ? this.step(Infinity) : this.staysQuiet()]);
    return reading;
  }

  async close(): Promise<void> {
    this.fail(new Error('This environment has been closed.'));
    for (const task of this.tasks.values()) task.close(task.closure ?? { type: 'terminate' });
    await this.database.driver.close();
  }

  protected fail(error: Error): void {
    this.failure ??= error;
    this.changed();
  }

  /** Runs users' code that nobody awaits. If it throws, so does every wait from then on. */
  protected inBackground(work: () => Promise<unknown>): void {
    this.background++;
    void work()
      .catch((error: unknown) => this.fail(error as Error))
      .finally(() => {
        this.background--;
        this.changed();
      });
  }

  protected storeOn(driver: Driver, codecs = this.options.codecs ?? []): Store {
    return storeOn(driver, { id: this.database.id, namespace: 'default', location: ':memory:' }, codecs);
  }

  /** Makes a worker's runtime, and tells the store what it serves. */
  protected async startRuntime(agents: ReadonlyMap<string, Agent>, clock: Clock = this.clock): Promise<Runtime> {
    const { codecs = [], notifiers = [] } = this.options;
    const settings = {
      notifiers,
      heartbeat: HEARTBEAT,
      private: codecs.length > 0,
      tracing: openTelemetry(codecs.length > 0),
      onBrokenPromise: (error: Error) => this.fail(error),
    };
    const runtime = createRuntime({ id: this.newId('worker'), store: this.store, clock, agents, ...settings });
    await this.announce(runtime, Number.MAX_SAFE_INTEGER);
    return runtime;
  }

  /** Says until when the worker is there. A real one renews its word every few seconds, which here would only cost time. */
  protected announce({ id, agents }: Runtime, until: number, running?: WorkerRecord['running']): Promise<void> {
    const served = [...agents.values()].map(({ name, version }) => ({ name, version }));
    return this.store.write({ gate: 'shared' }, (db) =>
      db.workers.put({ id, taskQueue: DEFAULT_TASK_QUEUE, agents: served, format: FORMAT, until, running }),
    );
  }

  protected async step(limit: number): Promise<void> {
    if (!this.isRunningCode) this.clock.tick(limit);
    else if (await this.staysQuiet()) this.passRealTime(Math.min(limit, this.now() + REAL_STEP));
    await this.idle();
  }

  protected passRealTime(until: number): void {
    this.clock.tick(until);
  }

  /** Waits a moment of real time, and says whether nothing changed in it. */
  private staysQuiet(): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (quiet = false) => {
        clearTimeout(timer);
        this.listeners.delete(end);
        resolve(quiet);
      };
      const timer = setTimeout(end, REAL_STEP, true);
      this.listeners.add(end);
    });
  }

  private track<T>(work: Promise<T>): Promise<T> {
    const forget = () => this.pending.delete(work);
    this.pending.add(work);
    work.then(forget, forget);
    return work;
  }
}
