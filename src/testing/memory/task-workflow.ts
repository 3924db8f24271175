import type { Reply, Signal } from '../../protocol/calls';
import { isObject } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import { COMMANDS, WAKE_SIGNAL } from '../../protocol/names';
import {
  advance,
  carryOf,
  initial,
  needsShortcuts,
  type Action,
  type Event,
  type Happening,
  type State,
  type Timer,
} from '../../workflows/machine';
import { asText } from '../../workflows/payloads';
import { Activity, overTheWire, type Server } from './activity';

/** Why a workflow is no longer running. */
export type Closure = Extract<Action, { type: 'refuse' }> | { type: 'end' | 'terminate' };

/** Wires the scheduler to an in-memory server, as workflows/task.ts wires it to Temporal. */
export class TaskWorkflow {
  readonly agent: string;
  state: State;
  run: string;
  closure?: Closure;
  /** Set it, and the workflow continues as new when it next can. */
  historyIsLong = false;
  readonly activities = new Map<number, Activity>();
  private readonly firstRun: string;
  private readonly timers = new Map<Timer, () => void>();

  constructor(
    protected readonly server: Server,
    readonly id: string,
    start: unknown,
  ) {
    this.agent = isObject(start) && typeof start.agent === 'string' ? start.agent : '';
    this.run = this.firstRun = server.newId('run');
    this.state = initial(asText(start).payload ?? 'null');
  }

  /** Paused, and with nothing under way or to try again: only a person or a deadline moves it. */
  get isParked(): boolean {
    const { snapshot, awaited, timers } = this.state;
    return (
      snapshot?.head.status === 'paused' && awaited.length === 0 && !(timers.control ?? timers.post ?? timers.work)
    );
  }

  signal(signalName: string, input?: unknown): void {
    const name = COMMANDS.find((command) => command === signalName);
    if (signalName === WAKE_SIGNAL) return this.happen({ type: 'wake' });
    if (!name) return this.happen({ type: 'unknown-signal', name: signalName.slice(0, 50) });
    const { signals, snapshot, head } = this.state;
    const identity: Pick<Signal, 'id' | 'epoch'> =
      isObject(input) && typeof input.id === 'string' && input.id.length <= LIMITS.name
        ? { id: input.id }
        : { id: `${this.firstRun}:${signals}`, epoch: (snapshot?.head ?? head)?.epoch ?? 1 };
    this.happen({ type: 'signal', signal: { ...identity, name, ...asText(input) } });
  }

  cancel(): void {
    this.happen({ type: 'signal', signal: { id: `${this.firstRun}:cancel`, name: 'cancel' } });
  }

  happen(happening: Happening): void {
    const { historyIsLong } = this;
    const shortcuts = needsShortcuts(this.state);
    const [state, actions] = this.decide({ ...happening, now: this.server.now(), historyIsLong, shortcuts });
    this.state = state;
    for (const action of actions) this.perform(action);
    this.server.changed();
  }

  close(closure: Closure): void {
    this.closure = closure;
    this.endRun();
  }

  protected decide(event: Event): [State, Action[]] {
    return advance(this.state, event);
  }

  /** Drops the run's timers and activities. */
  protected endRun(): void {
    for (const cancel of this.timers.values()) cancel();
    for (const activity of this.activities.values()) activity.forget();
    this.timers.clear();
    this.activities.clear();
    this.historyIsLong = false;
  }

  protected continueAsNew(): void {
    const { state } = this;
    const start = state.known ? JSON.stringify({ agent: this.agent, existing: {} }) : state.start;
    this.endRun();
    this.state = initial(start, overTheWire(carryOf(state, this.run)));
    this.run = this.server.newId('run');
    this.happen({ type: 'start' });
  }

  protected perform(action: Action): void {
    switch (action.type) {
      case 'call': {
        const { dispatch } = action.call;
        const activity = new Activity(this.id, this.run, overTheWire(action.call), action.local, (reply) => {
          this.activities.delete(dispatch);
          this.happen({ type: 'reply', dispatch, reply: reply as Reply | undefined });
        });
        this.activities.set(dispatch, activity);
        return this.server.schedule(activity);
      }
      case 'abort': {
        // Not at once: the workflow would hear of the end before it had performed its other actions.
        const activity = this.activities.get(action.dispatch);
        return void Promise.resolve().then(() => activity?.interrupt());
      }
      case 'timer': {
        const { timer, in: delay } = action;
        this.timers.get(timer)?.();
        if (delay === undefined) return;
        const fire = () => this.happen({ type: 'timer', timer });
        return void this.timers.set(timer, this.server.after(Math.max(delay, 1), fire));
      }
      case 'continue':
        return this.continueAsNew();
      case 'end':
        return this.close({ type: 'end' });
      case 'refuse':
        return this.close(action);
    }
  }
}
