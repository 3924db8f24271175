import type { Client } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';
import { agentsByName, type Agent } from '../src/agent/agent';
import { mapTools } from '../src/agent/map-tools';
import type { Reply } from '../src/protocol/calls';
import type { Swept } from '../src/protocol/fleet';
import type { Driver } from '../src/store/driver';
import type { Db, Store } from '../src/store/store';
import type { Activity } from '../src/testing/memory/activity';
import { isDeliberate, serve, supervise, vouchers } from '../src/testing/memory/engine';
import { HEARTBEAT, Runner } from '../src/testing/memory/runner';
import { temporalOn } from '../src/testing/memory/temporal';
import { Execution, type CodeCall, type Commit, type Mishap, type Point } from './execution';
import { Worker } from './worker';
import { RewindableWorkflow } from './workflow';

/** How long the news that nobody waits for an activity takes to reach it, in the answer to a heartbeat. */
const NEXT_HEARTBEAT = HEARTBEAT / 2;

/** Notes in `commit` what the transaction writes. */
function watchWrites({ audit, tasks }: Db, commit: Commit): void {
  const [putEntry, putTask] = [audit.put.bind(audit), tasks.put.bind(tasks)];
  audit.put = (entry) => (commit.entries.push(entry), putEntry(entry));
  tasks.put = (task) => (commit.tasks.add(task), putTask(task));
}

/**
 * The in-memory runner, with workers that can die and freeze. Everything that a worker waits for passes a point, at which
 * `meet` decides what befalls it. The engine knows nothing of this: it only has a store, a clock and a Temporal that fail.
 */
export class Cluster extends Runner<RewindableWorkflow> {
  workers: Worker[] = [];
  readonly temporal = temporalOn(this);
  /** How many transactions workers have committed. */
  commits = 0;
  private readonly waiting: Activity[] = [];
  private turn = 0;
  private started = 0;

  // A subclass overrides these, to cause trouble and to watch.
  protected meet(_point: Point): Mishap {
    return undefined;
  }
  protected onCommit(_execution: Execution, _commit: Commit): void {}
  protected onCode(_execution: Execution, _code: CodeCall): void {}
  protected onReply(_execution: Execution, _reply: Reply | Swept): void {}
  protected onWarning(_execution: Execution, _message: string): void {}
  /** A transaction threw, and no fault was the cause. */
  protected onError(_execution: Execution, _error: unknown): void {}
  protected choose(workers: Worker[]): Worker | undefined {
    return workers[this.turn++ % workers.length];
  }

  createWorkflow(id: string, start: unknown): RewindableWorkflow {
    return new RewindableWorkflow(this, id, start);
  }

  async addWorker(agents: Agent[]): Promise<Worker> {
    const worker = new Worker(`w${++this.started}`, agents, this.clock);
    worker.runtime = await this.startRuntime(agentsByName(agents), worker.clock);
    worker.runtime.isRetiring = () => worker.draining;
    this.workers.push(worker);
    this.dispatchWaiting();
    return worker;
  }

  /** SIGKILL. Temporal and the store find out when it has been silent for long enough. */
  kill(worker: Worker): void {
    if (worker.state === 'dead') return;
    this.silence(worker);
    worker.state = 'dead';
    this.withdraw(worker, this.now() + 1.5 * HEARTBEAT);
  }

  /** SIGSTOP. If it lasts beyond the heartbeat timeout, the worker wakes as a zombie. */
  freeze(worker: Worker): void {
    if (worker.state !== 'alive') return;
    this.silence(worker);
    worker.state = 'frozen';
  }

  thaw(worker: Worker): void {
    if (worker.state !== 'frozen') return;
    for (const execution of worker.executions) execution.beat?.();
    worker.wake();
    this.dispatchWaiting();
  }

  /** SIGTERM. It finishes what it has, and takes nothing more. */
  retire(worker: Worker): void {
    worker.draining = true;
    if (worker.executions.size === 0 && worker.state !== 'dead') this.withdraw(worker, 0);
  }

  schedule(activity: Activity): void {
    const worker = this.choose(this.workers.filter(({ state, draining }) => state === 'alive' && !draining));
    if (worker) void this.execute(activity, worker);
    else this.waiting.push(activity);
  }

  /** Tells the workflow that the activity timed out. Its execution goes on, and hears of that later. */
  timeOut({ activity }: Execution): void {
    activity.end();
    activity.onCancel?.(false);
  }

  /** Temporal is too busy to take a healthy execution's heartbeats, and times it out. Its worker goes on as a real one does. */
  throttle({ id, activity, worker }: Execution): void {
    const { runtime } = worker;
    const isRunning = () => runtime.running.has(id) && worker.state === 'alive' && !this.failure;
    const renew = () => this.announce(runtime, Number.MAX_SAFE_INTEGER, vouchers(runtime, this.now()));
    if (!isRunning()) return;
    for (const { execution } of runtime.running.values()) if (execution.id === id) execution.unheard = true;
    this.inBackground(() => renew().then(() => activity.end()));
    const look = (n: number) => {
      if (!isRunning()) return;
      this.inBackground(() => (n % 3 ? Promise.resolve() : renew()).then(() => supervise(runtime)));
      worker.clock.after(1000, () => look(n + 1));
    };
    worker.clock.after(1000, () => look(1));
  }

  /** Unlike the users' runner, it does not wait for code that is running: a test may be holding that at a latch. */
  override async advance(millis: number): Promise<void> {
    const end = this.now() + millis;
    for (await this.idle(); this.now() < end || this.clock.next <= end; await this.idle()) this.clock.tick(end);
  }

  protected get isRunningCode(): boolean {
    return this.workers.some(
      ({ state, executions }) => state === 'alive' && [...executions].some((one) => one.held && one.activity.awaited),
    );
  }

  /** Real time never counts here, so that a slow machine changes nothing. */
  protected override passRealTime(): void {}

  private withdraw(worker: Worker, until: number): void {
    this.workers = this.workers.filter((other) => other !== worker);
    if (!this.failure) this.inBackground(() => this.announce(worker.runtime, until));
  }

  private dispatchWaiting(): void {
    for (const activity of this.waiting.splice(0)) if (activity.awaited) this.schedule(activity);
  }

  private silence(worker: Worker): void {
    if (worker.state !== 'alive') return;
    for (const execution of worker.executions) {
      const { activity } = execution;
      // A local activity is part of a workflow task, which another worker does again from its start.
      const giveUp = () => (activity.local && activity.awaited ? this.schedule(activity) : this.timeOut(execution));
      execution.beat = this.clock.after(HEARTBEAT, giveUp);
    }
    this.changed();
  }

  private async execute(activity: Activity, worker: Worker): Promise<void> {
    const execution = new Execution(this.newId('call'), activity, worker);
    const { id, interrupt, abandon } = execution;
    const others = activity.onCancel;
    worker.executions.add(execution);
    activity.onCancel = (interrupted) => {
      others?.(interrupted);
      if (!worker.executions.has(execution) || activity.local) return;
      const abort = () => (interrupted && interrupt.abort(), abandon.abort());
      worker.whenAwake(interrupted ? abort : () => worker.clock.after(NEXT_HEARTBEAT, abort));
    };
    try {
      // The workflow performs all the actions of one event before any worker hears of them.
      await Promise.resolve();
      await this.pass({ at: 'call', execution });
      const reply = await serve(activity, {
        id,
        runtime: { ...worker.runtime, store: this.storeFor(execution), agents: this.agentsFor(execution) },
        temporal: this.temporalFor(execution),
        interrupt: interrupt.signal,
        abandon: abandon.signal,
        stop: (how) => (how === 'interrupt' && interrupt.abort(), abandon.abort()),
        warn: (message) => this.onWarning(execution, message),
      });
      this.onReply(execution, reply);
      await this.pass({ at: 'reply', execution });
      activity.end(reply);
    } catch (error) {
      if (!(error instanceof Injected)) return this.fail(error as Error);
      // With the call or the reply lost, the heartbeats stop.
      this.clock.after(HEARTBEAT, () => activity.end());
    } finally {
      worker.executions.delete(execution);
      if (worker.draining) this.retire(worker);
      this.changed();
    }
  }

  private async pass(point: Point): Promise<void> {
    const { worker } = point.execution;
    if (worker.state !== 'alive') await worker.awake();
    const mishap = this.meet(point);
    if (typeof mishap === 'object') {
      point.execution.held++;
      await mishap;
      point.execution.held--;
    }
    if (worker.state !== 'alive') await worker.awake();
    if (mishap === 'fail') throw new Injected(point);
  }

  /** Inside a transaction. If the worker is dead, its connection drops and the transaction is rolled back. */
  private passAtOnce(point: Point): void {
    const { worker } = point.execution;
    if ((worker.state !== 'dead' && this.meet(point) === 'fail') || worker.state === 'dead') {
      point.execution.injected++;
      throw new Injected(point);
    }
  }

  private storeFor(execution: Execution): Store {
    const codecs = this.options.codecs?.map((codec): PayloadCodec => ({
      encode: async (payloads) => (this.passAtOnce({ at: 'codec', execution }), codec.encode(payloads)),
      decode: async (payloads) => (this.passAtOnce({ at: 'codec', execution }), codec.decode(payloads)),
    }));
    const driverFor = (commit?: Commit): Driver => ({
      ...this.driver,
      transaction: async (locks, work) => {
        await this.pass({ at: 'before transaction', execution });
        const { injected } = execution;
        const committing = this.driver.transaction(locks, async (sql) => {
          const value = await work(sql);
          if (!commit) return value;
          this.passAtOnce({ at: 'before commit', execution, commit });
          this.commits++;
          this.onCommit(execution, commit);
          return value;
        });
        const value = await committing.catch(async (error: unknown) => {
          if (execution.injected === injected && !isDeliberate(error)) this.onError(execution, error);
          await execution.worker.awake();
          throw error;
        });
        await (commit ? this.pass({ at: 'after commit', execution, commit }) : execution.worker.awake());
        return value;
      },
    });
    return {
      ...this.storeOn(driverFor(), codecs),
      write: (options, work) => {
        const commit: Commit = { entries: [], tasks: new Set() };
        return this.storeOn(driverFor(commit), codecs).write(options, (db) => (watchWrites(db, commit), work(db)));
      },
    };
  }

  private temporalFor(execution: Execution): Client {
    const { workflow } = this.temporal;
    const post = async (send: () => Promise<unknown>) => {
      await this.pass({ at: 'before post', execution });
      await send();
      await this.pass({ at: 'after post', execution });
    };
    type Start = Parameters<typeof workflow.signalWithStart>;
    const start = (...given: Start) => post(() => workflow.signalWithStart(...given));
    const getHandle = (id: string) => ({
      signal: (name: string, input: unknown) => post(() => workflow.getHandle(id).signal(name, input)),
      cancel: () => post(() => workflow.getHandle(id).cancel()),
    });
    return { workflow: { start, signalWithStart: start, getHandle } } as unknown as Client;
  }

  /** The agents, with each call of their code noted. Nothing is awaited before the call, or rule 1 could not be kept. */
  private agentsFor(execution: Execution): ReadonlyMap<string, Agent> {
    const { worker, activity } = execution;
    if (activity.call.kind !== 'step' && activity.call.kind !== 'plan') return worker.runtime.agents;
    const watch = async <T>(kind: CodeCall['kind'], context: unknown, run: () => T): Promise<Awaited<T>> => {
      const { task, step } = context as CodeCall;
      const code = { kind, task, step };
      this.onCode(execution, code);
      execution.held++;
      try {
        return await run();
      } finally {
        execution.held--;
        await this.pass({ at: 'after run', execution, code });
      }
    };
    const copies = mapTools(worker.agents, (code) => {
      const { recover } = code.kind === 'effect' ? code : {};
      const { lookup } = recover ?? {};
      return {
        ...code,
        run: (input: unknown, context: unknown) => watch(code.kind, context, () => code.run(input, context as never)),
        ...(lookup && {
          recover: { ...recover, lookup: (input, context) => watch('lookup', context, () => lookup(input, context)) },
        }),
      };
    });
    for (const [name, agent] of copies)
      copies.set(name, { ...agent, plan: (context) => watch('plan', context, () => agent.plan(context)) });
    return copies;
  }
}

class Injected extends Error {
  constructor({ at }: Point) {
    super(`Simulated failure (${at})`);
  }
}
