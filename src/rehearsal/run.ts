import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { AttemptError, NotApplied } from '../agent/errors';
import { createClient, type HoldpointClient, type TaskHandle } from '../client';
import { messageOf, Refusal } from '../protocol/errors';
import { parseDefinition } from '../protocol/parse';
import { LONGEST_TIMER } from '../protocol/time';
import type {
  Adjustment,
  UserCodeCall,
  EffectSummary,
  FinishedCall,
  Handlers,
  Recorded,
  RehearsalSide,
} from './channel';
import { taskTreeOf, type TaskNode } from './task-tree';
import { answerHold } from './holds';
import type { Options } from './options';
import { outcomeOf, type Outcome } from './outcome';
import type { Check, Failure } from './report';
import type { Stage } from './stage';
import { Waits } from './waits';
import type { WorkerProcess, Workers } from './workers';

/** What all the runs of one rehearsal share. */
export interface Rehearsal {
  options: Options;
  agent: string;
  effects: (EffectSummary & { real: boolean })[];
  /** The agents that are functions. */
  functions: string[];
  stage: Stage;
  workers: Workers;
  /** The model's replies in the first run. */
  recording: Map<string, Recorded>;
  /** The first run, once it has ended. */
  baseline?: Run;
}

/** What is done to one run. */
export interface Disturbance {
  /** Blocks the first call that matches, before it starts or once it has returned. `act` runs while it is blocked. */
  before?: (call: UserCodeCall, run: Run) => boolean;
  after?: (call: FinishedCall, run: Run) => boolean;
  act?: (run: Run, call: UserCodeCall, release: () => void) => Promise<void>;
  /** Calls whose first result is lost, so that they are made again. */
  loses?: (call: FinishedCall) => boolean;
  repeatsCalls?: boolean;
  /** Cancels the task in its last planning call, when it has applied all its effects. */
  cancels?: boolean;
  keepsFunctions?: boolean;
  /** For the first worker, and for the one that takes its place. */
  adjustments?: [Adjustment?, Adjustment?];
}

const countsSchema = z.union(
  [z.number().transform((effects) => ({ effects })), z.record(z.string(), z.number())],
  'expected a number, or an object of numbers',
);

type Totals = Record<string, number> | undefined;

/** What did not move is left out, since a provider may list a name only while it has a count. */
function moved(before: Totals, after: Totals): Totals {
  const changes = Object.keys({ ...before, ...after }).map(
    (name) => [name, (after?.[name] ?? 0) - (before?.[name] ?? 0)] as const,
  );
  return after && Object.fromEntries(changes.filter(([, change]) => change !== 0));
}

function deferred<T>() {
  let resolve!: (value: T) => void;
  return { promise: new Promise<T>((settle) => (resolve = settle)), resolve };
}

/** One task, from its start to its end, on worker processes that serve nothing else. */
export class Run {
  readonly id = `rehearsal-${randomUUID().slice(0, 13)}`;
  readonly client: HoldpointClient;
  readonly task: TaskHandle;
  readonly calls: FinishedCall[] = [];
  /** What a disturbance found while it acted. */
  readonly failures: Failure[] = [];
  readonly checks: Check[] = [];
  tasks: TaskNode[] = [];
  outcome: Outcome = {};
  /** Why the task did not reach its end. */
  unfinished?: string;
  /** The call at which the disturbance acted. */
  interrupted?: UserCodeCall;
  /** The planning call that gave the result, or that waited for a message when there were no more. */
  last?: FinishedCall;
  rejected = false;
  resolvedDoubt = false;

  private readonly stopped = deferred<string>();
  private readonly reached = deferred<{ call: UserCodeCall; release: () => void }>();
  private readonly lost = new Set<string>();
  private readonly workers: WorkerProcess[] = [];
  /** Calls of `settled` that may still be polling. The SDK throws from a timer if one of them retries on a closed connection. */
  private readonly waits: Promise<unknown>[] = [];
  private readonly clocks = new Map<string, Waits>();
  private messagesSent = 0;
  private over = false;

  constructor(
    readonly rehearsal: Rehearsal,
    readonly disturbance: Disturbance = {},
    /** Another run is known to come next. */
    private readonly followed = false,
  ) {
    const { temporal, place } = rehearsal.stage;
    // On a queue of its own, no worker of a staging server can take the task and run its real effects.
    this.client = createClient({ client: temporal, store: place.store, taskQueue: this.id });
    this.task = this.client.task(this.id);
  }

  /** Names a task of this run in a way that is the same in every run. */
  relative(task: string): string {
    return task.slice(this.id.length);
  }

  /** Whether a recorded closure's answer is replayed, so that its code runs only in the first run. */
  isReplayed({ task, step }: UserCodeCall): boolean {
    return this.rehearsal.recording.has(JSON.stringify([this.relative(task), step]));
  }

  callsOf(kind: UserCodeCall['kind'], { task, step }: Pick<UserCodeCall, 'task' | 'step'>): FinishedCall[] {
    return this.calls.filter((call) => call.kind === kind && call.task === task && call.step === step);
  }

  async readTaskTree(): Promise<TaskNode[]> {
    if (this.over) throw new Error('The run has ended.');
    return taskTreeOf(this.client, this.id);
  }

  async replaceWorker(how: 'shutdown' | 'kill'): Promise<void> {
    const old = this.workers.at(-1);
    if (how === 'shutdown') await old?.ask('shutdown', null);
    await old?.kill();
    await this.startWorker();
  }

  async perform(): Promise<this> {
    const { options, stage } = this.rehearsal;
    await options.beforeRun?.();
    const before = [await this.count('witness'), await this.count('standing')];
    const timer = setTimeout(() => void this.timeOut(), Math.min(options.timeout, LONGEST_TIMER));
    const abort = () => this.stopped.resolve('It was stopped.');
    options.signal?.addEventListener('abort', abort);
    try {
      options.signal?.throwIfAborted();
      const driven = this.drive().catch((error: unknown) => {
        if (error instanceof Refusal) return error.message;
        throw error;
      });
      this.unfinished = await Promise.race([driven, this.stopped.promise]);
      options.signal?.throwIfAborted();
      if (this.unfinished === undefined) this.tasks = await this.readTaskTree();
    } finally {
      this.over = true;
      clearTimeout(timer);
      options.signal?.removeEventListener('abort', abort);
      if (!stage.place.local && this.tasks.length === 0) {
        await this.task.cancel({ by: 'rehearsal', timeout: '5s' }).catch(() => undefined);
      }
      // They end with the task, or else once its workers are gone.
      if (this.tasks.length > 0) await Promise.allSettled(this.waits);
      await Promise.all(this.workers.map((worker) => worker.kill()));
      await Promise.allSettled(this.waits);
      await this.client.close();
    }
    this.outcome = outcomeOf(this.id, this.tasks, {
      witness: moved(before[0], await this.count('witness')),
      standing: moved(before[1], await this.count('standing')),
      readings: this.rehearsal.recording.size > 0,
    });
    return this;
  }

  private async timeOut(): Promise<void> {
    const state = await this.task.checkpoint().then(({ status, pending, planning, problem }) => {
      const steps = pending.map(({ name, error = '' }) => `Step ${name} was pending. ${error}`);
      return [`It was ${status}.`, ...steps.slice(0, 5), planning?.error, problem].join(' ').trim();
    }, messageOf);
    this.stopped.resolve(
      `The task had not ended within the \`timeout\` of ${this.rehearsal.options.timeout / 1000} s. ${state}`,
    );
  }

  private async count(which: 'witness' | 'standing'): Promise<Totals> {
    const count = this.rehearsal.options[which];
    return count && parseDefinition(countsSchema, await count(), `${which}()`);
  }

  private async startWorker(): Promise<void> {
    if (this.over) throw new Error('The run has ended.');
    const { options, agent, effects, stage, workers } = this.rehearsal;
    const worker = workers.take(this.followed || (this.disturbance.act !== undefined && this.workers.length === 0));
    const adjustment = this.disturbance.adjustments?.[this.workers.length];
    this.workers.push(worker);
    worker.handlers = this.handlers();
    void worker.crashed.then(this.stopped.resolve);
    const realEffects = effects.filter(({ real }) => real).map(({ name }) => name);
    const { module, longestWait, id = this.id } = options;
    await worker.ask('serve', {
      module,
      agent,
      run: this.id,
      id,
      temporal: stage.place,
      realEffects,
      longestWait,
      adjustment,
      keepsFunctions: this.disturbance.keepsFunctions,
    });
  }

  private async drive(): Promise<string | undefined> {
    const { options, agent } = this.rehearsal;
    await this.startWorker();
    const { input, budget, scope, context } = options;
    const tags = [...new Set(['rehearsal', ...options.tags])];
    await this.client.start(agent, { id: this.id, input, budget, by: 'rehearsal', tags, scope, context });
    for (let acted = false; !this.over;) {
      const settled = this.task.settled();
      this.waits.push(settled);
      const next = await Promise.race([...(acted ? [] : [this.reached.promise]), settled]);
      if ('release' in next) {
        acted = true;
        await this.disturbance.act?.(this, next.call, next.release);
      } else if (next.status !== 'paused') {
        break;
      } else {
        const stuck = await answerHold(this, next);
        if (stuck !== undefined) return stuck;
      }
    }
    return undefined;
  }

  private block(call: UserCodeCall): Promise<void> {
    this.interrupted = call;
    return new Promise((release) => this.reached.resolve({ call, release }));
  }

  /** Ends the run, and leaves the worker's call unanswered so that it does nothing more. */
  private stop(why: string): Promise<never> {
    this.stopped.resolve(why);
    return new Promise(() => undefined);
  }

  private hasMessages(): boolean {
    return this.messagesSent < this.rehearsal.options.messages.length;
  }

  private async sendMessage(task: string): Promise<void> {
    await this.client.task(task).message(this.rehearsal.options.messages[this.messagesSent++], { by: 'rehearsal' });
  }

  private waitsOf(task: string): Waits {
    const messages = { left: () => this.hasMessages(), send: () => this.sendMessage(task) };
    const waits = this.clocks.get(task) ?? new Waits(this.rehearsal.options.longestWait, messages);
    this.clocks.set(task, waits);
    return waits;
  }

  private async after(call: FinishedCall): Promise<'keep' | 'lose'> {
    const { baseline, options } = this.rehearsal;
    if (this.calls.push(call) > 3 * (baseline?.calls.length ?? Infinity) + 20) {
      return this.stop(
        `It made ${this.calls.length} calls, where the uninterrupted run made ${baseline?.calls.length}.`,
      );
    }
    if (call.diverged !== undefined) return this.stop(call.diverged);
    if (!call.returned) return 'keep';
    const name = JSON.stringify([call.task, call.step]);
    if (this.disturbance.loses?.(call) && !this.lost.delete(name)) {
      this.lost.add(name);
      return 'lose';
    }
    const stuck = call.awaits === 'message' && !this.hasMessages();
    if (stuck && options.ending !== 'waiting') {
      return this.stop(
        "The agent waits for a message. Add one to the rehearsal's `messages`, or set its `ending` to 'waiting'.",
      );
    }
    if (!this.last && (stuck || (call.done && call.task === this.id))) {
      this.last = call;
      const { cancels = false } = this.disturbance;
      if (stuck || cancels) await this.task.cancel({ by: 'rehearsal', undo: cancels, wait: false });
    }
    if (!this.interrupted && this.disturbance.after?.(call, this)) await this.block(call);
    if (call.awaits && this.hasMessages()) await this.sendMessage(call.task);
    return 'keep';
  }

  private handlers(): Handlers<RehearsalSide> {
    const { options, recording, baseline } = this.rehearsal;
    const { length } = options.id ?? this.id;
    const nameOf = ({ task, call }: { task: string; call: unknown }) => JSON.stringify([task.slice(length), call]);
    return {
      before: async (call) =>
        !this.interrupted && this.disturbance.before?.(call, this) ? this.block(call) : undefined,
      after: (call) => this.after(call),
      async standIn({ tool, input, context }) {
        const standIn = Object.hasOwn(options.standIns, tool) ? options.standIns[tool] : null;
        try {
          return { result: typeof standIn === 'function' ? await (standIn as StandInCall)(input, context) : standIn };
        } catch (error) {
          const retry = error instanceof AttemptError ? { retry: error.retry, retryAfter: error.retryAfter } : {};
          return { error: messageOf(error), notApplied: error instanceof NotApplied, retry };
        }
      },
      standInLookup: (call) => {
        const result = this.callsOf('effect', call).find(({ returned }) => returned)?.result;
        return result === undefined ? { applied: 'unknown' } : { applied: true, result };
      },
      replayModel: (answer) => {
        if (!baseline) return undefined;
        const recorded = recording.get(nameOf(answer));
        if (recorded ?? typeof answer.call === 'string') return recorded;
        return this.stop(`It asked the model for answer ${answer.call}, which the uninterrupted run never did.`);
      },
      recordModel: ({ reply, spent, ...answer }) => void (baseline ?? recording.set(nameOf(answer), { reply, spent })),
      chooseWaits: ({ task, ...asked }) => this.waitsOf(task).choose(asked),
    };
  }
}

type StandInCall = (input: unknown, context: unknown) => unknown;
