import { defineAgent, effect, NotApplied, tool } from 'holdpoint';
import { z } from 'zod';
import { command, sync } from '../../src/activities/control';
import { open } from '../../src/activities/open';
import { createRuntime, Detour, type Host } from '../../src/activities/runtime';
import { work } from '../../src/activities/work';
import type { Call, Reply, Signal } from '../../src/protocol/calls';
import { blocksTask } from '../../src/protocol/status';
import type { Store } from '../../src/store/store';
import { currentCheckpoint } from '../../src/store/tasks';
import { advance, carryOf, initial, type State } from '../../src/workflows/machine';
import { checkpointOf } from '../../src/workflows/queries';

const TIMEOUT = 60_000;

/** An activity, from when the workflow schedules it. */
interface Execution {
  call: Call;
  run: string;
  /** The workflow still waits for its reply. */
  awaited: boolean;
  abort: AbortController;
  stage: 'scheduled' | 'in a tool' | 'answered' | 'dead';
  reply?: Reply;
  /** Lets the tool that it is in go on. */
  proceed?: (fault?: Error) => void;
  /** Its request to the shop, until that lands or can no longer. */
  request?: { land: () => void; by: number };
  stopped?: () => void;
}

/**
 * The pure machine and the real rules on a real store, with everything between them in the hands of a test:
 * the clock, the order of deliveries, and which workers die.
 */
export class World {
  now = Date.UTC(2030, 0);
  state: State;
  run = 'run-1';
  historyIsLong = false;
  finished = false;
  executions: Execution[] = [];
  /** What the shop was charged for. It ignores keys, unless the effect is declared to rely on them. */
  charges: { step: string; cents: number }[] = [];
  /** How many tools and plans have begun. */
  begun = 0;
  private runs = 1;
  private current?: Execution;
  private readonly past: { state: State; signals: number }[] = [];
  private signals: Signal[] = [];
  private readonly runtime;
  readonly store: Store;

  constructor(
    real: Store,
    readonly task: string,
    recovery: 'ask' | 'lookup' | 'retry',
  ) {
    this.store = { ...real, write: (locks, change) => real.write(locks, (db) => change({ ...db, now: this.now })) };
    const agents = new Map([['buyer', this.agent(recovery)]]);
    this.runtime = createRuntime({
      id: 'worker',
      store: this.store,
      agents,
      notifiers: [],
      heartbeat: 1000,
      private: false,
    });
    this.state = initial(JSON.stringify({ agent: 'buyer' }));
    this.happen({ type: 'start' });
  }

  private agent(recovery: 'ask' | 'lookup' | 'retry') {
    const charged = (step: string) => this.charges.find((charge) => charge.step === step);
    const look = tool({ input: z.null(), retry: { attempts: 2 }, run: () => this.inTool().then(() => 7) });
    const buy = effect({
      input: z.object({ cents: z.int() }),
      approval: ({ cents }) => cents > 100,
      cost: ({ cents }) => ({ cents }),
      timeout: TIMEOUT,
      settle: 0,
      recover: {
        ask: undefined,
        retry: { retryWithin: '365d' as const },
        lookup: {
          lookup: (_: unknown, { step }: { step: string }) =>
            charged(step) ? { applied: true as const, result: charged(step)!.cents } : { applied: false as const },
        },
      }[recovery],
      run: async ({ cents }, { step }) => {
        const land = () => void ((recovery === 'retry' && charged(step)) || this.charges.push({ step, cents }));
        this.current!.request = { land, by: this.now + TIMEOUT };
        await this.inTool();
        return cents;
      },
    });
    return defineAgent({
      name: 'buyer',
      version: 1,
      input: z.null(),
      tools: { look, buy },
      plan: ({ completed, results, queues, conversation }) => {
        this.begun++;
        const changes = { queues: { orders: Number(queues.orders ?? 0) + 1 }, conversation: [...conversation, 'turn'] };
        if (!completed.look) {
          const steps = [
            { name: 'look', tool: 'look' as const, input: null },
            { name: 'small', tool: 'buy' as const, input: { cents: 50 } },
            { name: 'large', tool: 'buy' as const, input: { cents: 500 } },
          ];
          return { steps, ...changes };
        }
        if (!completed.last) return { steps: [{ name: 'last', tool: 'buy', input: { cents: 900 } }], ...changes };
        return { done: { results: { ...results }, turns: conversation.length, orders: queues.orders } };
      },
    });
  }

  private inTool() {
    const execution = this.current!;
    this.begun++;
    return new Promise<void>((resolve, reject) => {
      execution.stage = 'in a tool';
      execution.proceed = (fault) => (fault ? reject(fault) : resolve());
      execution.stopped?.();
    });
  }

  happen(event: object) {
    if (this.finished) return;
    const [state, actions] = advance(this.state, {
      ...event,
      now: this.now,
      historyIsLong: this.historyIsLong,
    } as never);
    const [, onReplay] = advance(this.state, { ...event, now: 0, historyIsLong: this.historyIsLong } as never);
    if (JSON.stringify(onReplay) !== JSON.stringify(actions)) throw new Error('An action depends on the clock');
    this.state = state;
    for (const action of actions) {
      if (action.type === 'call') {
        const isWork = action.call.kind === 'step' || action.call.kind === 'plan';
        if (isWork && state.inbox.some(({ name }) => name === 'pause')) throw new Error('Dispatched after a pause');
        const call = JSON.parse(JSON.stringify(action.call));
        this.executions.push({ call, run: this.run, awaited: true, abort: new AbortController(), stage: 'scheduled' });
      } else if (action.type === 'continue') {
        this.state = initial(state.start, carryOf(state, this.run));
        this.newRun();
        this.past.length = 0;
        return this.happen({ type: 'start' });
      } else if (action.type === 'end') {
        this.finished = true;
      } else if (action.type === 'refuse') {
        throw new Error(action.message);
      }
    }
    this.past.push({ state, signals: this.signals.length });
  }

  private newRun() {
    this.run = `run-${++this.runs}`;
    this.historyIsLong = false;
    for (const execution of this.executions) execution.awaited = false;
  }

  signal(name: Signal['name'], payload?: unknown): string {
    const signal = { id: `signal-${this.signals.length}`, name, payload: JSON.stringify(payload) };
    this.signals.push(signal);
    this.happen({ type: 'signal', signal });
    return signal.id;
  }

  /** Rewinds the workflow, and delivers the signals since then again. The store and the shop do not rewind. */
  reset(pick: number) {
    const [point] = this.past.splice(pick % this.past.length);
    this.state = point!.state;
    this.newRun();
    for (const { dispatch } of this.state.flights) this.happen({ type: 'reply', dispatch });
    for (const signal of this.signals.slice(point!.signals)) this.happen({ type: 'signal', signal });
    this.happen({ type: 'wake' });
  }

  /** Runs an execution until it is in a tool or has its reply. Whatever began must have passed an open gate. */
  private async drive(execution: Execution, kick: () => void) {
    const [before, begun] = [await this.record(), this.begun];
    this.current = execution;
    await new Promise<void>((resolve) => {
      execution.stopped = resolve;
      kick();
    });
    const closed = before && (before.head.status === 'paused' || before.head.holds.some(blocksTask));
    if (closed && this.begun > begun) throw new Error('Something began under a hold');
  }

  start(execution: Execution) {
    const { call, run, abort } = execution;
    const host: Host = {
      runtime: this.runtime,
      task: this.task,
      run,
      taskQueue: 'queue',
      id: `${run}:${call.dispatch}:${this.executions.indexOf(execution)}`,
      interrupt: abort.signal,
      abandon: abort.signal,
      stopping: () => false,
      wake: async () => this.happen({ type: 'wake' }),
      warn: (message) => {
        throw new Error(message);
      },
    };
    const serve = () => {
      if (call.kind === 'open') return open(host, call, false);
      if (call.kind === 'command') return command(host, call);
      if (call.kind === 'sync') return sync(host, call);
      if (call.kind === 'deliver') throw new Error('This task has nothing to deliver');
      return work(host, call);
    };
    return this.drive(execution, () => {
      void serve()
        .catch((error: Error) => (error instanceof Detour ? error.reply : { kind: 'blocked', problem: error.stack }))
        .then((reply) => {
          Object.assign(execution, { stage: 'answered', reply: JSON.parse(JSON.stringify(reply)) });
          execution.stopped?.();
        });
    });
  }

  land(execution: Execution) {
    const { request } = execution;
    execution.request = undefined;
    if (request && this.now <= request.by) request.land();
    return request === undefined || this.now <= request.by;
  }

  /** Ends the tool that an execution is in: well, with its reply lost, or having applied nothing. */
  proceed(execution: Execution, how: 'well' | 'reply lost' | 'refused') {
    const refused = how === 'refused' && execution.request !== undefined;
    if (refused) execution.request = undefined;
    const fault = refused
      ? new NotApplied('refused')
      : !this.land(execution) || how !== 'well'
        ? new Error('no reply')
        : undefined;
    return this.drive(execution, () => execution.proceed!(fault));
  }

  /** Gives the workflow the reply, or with `lost` tells it that the activity timed out. The execution itself goes on. */
  report(execution: Execution, lost = false) {
    const { awaited, reply, call } = execution;
    if (reply?.kind === 'blocked') throw new Error(reply.problem);
    execution.awaited = false;
    if (execution.stage === 'answered') execution.stage = 'dead';
    if (awaited) this.happen({ type: 'reply', dispatch: call.dispatch, reply: lost ? undefined : reply });
  }

  /** Returns false if no timer is set. */
  fireTimer(pick = 0): boolean {
    const set = Object.entries(this.state.timers).filter(([, delay]) => delay);
    const [timer, delay] = set[pick % set.length] ?? [];
    if (!timer || this.finished) return false;
    this.now = timer === 'wake' ? Math.max(this.now, this.state.next.wake!.at) : this.now + delay!.in;
    this.happen({ type: 'timer', timer });
    return true;
  }

  record() {
    return this.store.read((db) => db.tasks.get(this.task));
  }

  stored() {
    return this.store.read(async (db) => currentCheckpoint(db, (await db.tasks.get(this.task))!));
  }

  query() {
    return checkpointOf(this.state, this.task, 'buyer');
  }

  at(stage: Execution['stage']) {
    return this.executions.filter((execution) => execution.stage === stage);
  }

  /** Takes the step that a healthy system would. Returns false if the task is waiting for a person. */
  async tick(pick = 0): Promise<boolean> {
    const live = this.executions.filter(({ stage }) => stage !== 'dead');
    const execution = live[pick % live.length];
    if (execution?.stage === 'scheduled') await this.start(execution);
    else if (execution?.stage === 'in a tool') await this.proceed(execution, 'well');
    else if (execution) this.report(execution);
    else return this.fireTimer();
    return true;
  }
}
