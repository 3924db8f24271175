import type { ActivityCall, Known, Next, Reply, Request, Settings, Signal, View } from '../protocol/calls';
import type { Verdict } from '../protocol/checkpoint';
import type { RefusalCode } from '../protocol/errors';
import { LIMITS } from '../protocol/limits';
import { hasEnded } from '../protocol/status';
import { iso } from '../protocol/time';
import { append, followers, insert, isCrowded, mostUrgent, queueOf, remove, signalsIn, type Queue } from './inbox';
import { updateSnapshot, type Snapshot } from './snapshot';

// When a task calls which activity, as a pure function. What each call may do is for the store to say.
// A change to the actions that an event gives breaks replay, unless it is behind a flag that the shell sets from `patched()`.
// No action depends on the clock: a wait ends when its own timer fires.

const RECENT_VERDICTS = 20;
const BACKOFF = { first: 100, declined: 1000, blocked: 10_000 };
/** The results of local calls in a row go to the server as one message, which has a size limit. */
const LOCAL_CALLS = 8;
/** Characters of queued signals that a new run's argument has room for beside the rest. */
const CARRY_ROOM = 400_000;
/** The same in bytes, for a crowd of small signals. Temporal's limit is 2 MiB, and a codec may add a third. */
const CROWD_ROOM = 1_100_000;

/** Calls in different lanes do not wait for each other. Only the work lane has more than one at a time. */
export type Lane = 'control' | 'work' | 'post';

/** A lane's timer is its backoff. The other is for when the store said to look again. */
export type Timer = Lane | 'wake';

/** What one run hands to the next. */
export interface Carry {
  /** The last run to have owned the task. */
  continues?: string;
  known?: Known;
  head?: Snapshot['head'];
  /** The commands that wait for a verdict, in order. */
  inbox: Signal[];
  /** Resumes that wait for the drain to end. */
  deferred: Signal[];
  verdicts: Verdict[];
  /** How many signals the task has had. */
  signals: number;
}

export interface State extends Omit<Carry, 'inbox'>, Queue {
  start: string;
  /** This run owns the task in the store. */
  opened: boolean;
  snapshot?: Snapshot;
  settings?: Settings;
  next: Next;
  /** The store may have something that the snapshot lacks. */
  stale: boolean;
  problem?: string;
  dispatch: number;
  /** How many local calls have each followed straight on the last. */
  localRun: number;
  awaited: { dispatch: number; request: Request; aborted?: boolean }[];
  /** How many calls running have failed in each lane. */
  failures: Partial<Record<Lane, number>>;
  /** How each lane's last call came to nothing, if it did. */
  setbacks: Partial<Record<Lane, { kind: 'unanswered' | 'declined' | 'blocked'; cause?: string }>>;
  /** The timers that are set. One is set afresh when its object is replaced. */
  timers: Partial<Record<Timer, { in: number }>>;
  /** The run is over, and only collects signals for the next. */
  closed: boolean;
}

/** `shortcuts` lets a crowded inbox be taken out of order and in batches, and carried to the next run. See `needsShortcuts`. */
export type Event = { now: number; historyIsLong?: boolean; shortcuts?: boolean } & (
  | { type: 'start' | 'wake' }
  | { type: 'timer'; timer: Timer }
  | { type: 'signal'; signal: Signal }
  | { type: 'unknown-signal'; name: string }
  /** With no `reply`, the activity timed out or failed, and may have done anything from nothing to all. */
  | { type: 'reply'; dispatch: number; reply?: Reply; cause?: string }
);

/** An event, before the shell adds the time and its flags. */
export type Happening<E = Event> = E extends Event ? Omit<E, 'now' | 'historyIsLong' | 'shortcuts'> : never;

export type Action =
  /** A `local` call is short and runs on this worker, sparing a round trip. Its retries go through the task queue. */
  | { type: 'call'; call: ActivityCall; local: boolean; retry: boolean }
  | { type: 'abort'; dispatch: number }
  /** Replaces a timer, or with no `in` removes it. */
  | { type: 'timer'; timer: Timer; in?: number }
  | { type: 'end' | 'continue' }
  | { type: 'refuse'; code: RefusalCode; message: string; headline: string };

export function initial(start: string, carry?: Carry): State {
  const carried = carry ?? { inbox: [], deferred: [], verdicts: [], signals: 0 };
  return {
    ...carried,
    ...queueOf(carried.inbox),
    start,
    opened: false,
    next: { steps: [] },
    stale: false,
    dispatch: 0,
    localRun: 0,
    awaited: [],
    failures: {},
    setbacks: {},
    timers: {},
    closed: false,
  };
}

export function carryOf(state: State, run: string): Carry {
  const { known, deferred, verdicts, signals } = state;
  return {
    continues: state.opened ? run : state.continues,
    known,
    head: state.snapshot?.head ?? state.head,
    inbox: signalsIn(state),
    deferred,
    verdicts,
    signals,
  };
}

export function advance(before: State, event: Event): [State, Action[]] {
  // The functions below assign to this copy, and never change what it shares with `before`.
  const state = { ...before };
  const { now } = event;
  if (!isBusy(state, 'control')) state.localRun = 0;
  const refusal = observe(state, event, now);
  if (state.closed) return [state, []];
  const last = refusal ?? lastAction(state, event, now);
  if (last) return [{ ...state, closed: true }, [last]];
  const urgent = event.shortcuts && !isBusy(state, 'control') && mostUrgent(state);
  if (urgent) Object.assign(state, insert(remove(state, urgent), [urgent]));
  return [state, [...aborts(state), ...calls(state, event), ...timers(before, state, event)]];
}

/** Whether `shortcuts` could make a difference. Only such a run gets the patch marker, which older workers cannot replay. */
export function needsShortcuts(state: State): boolean {
  return isCrowded(state);
}

function laneOf({ kind }: Request): Lane {
  return kind === 'step' || kind === 'plan' ? 'work' : kind === 'deliver' ? 'post' : 'control';
}

export function isBusy(state: State, lane: Lane): boolean {
  return state.awaited.some(({ request }) => laneOf(request) === lane);
}

export function runningSteps({ awaited }: State): string[] {
  return awaited.flatMap(({ request }) => (request.kind === 'step' ? [request.step] : []));
}

function remember(state: State, verdict: Verdict): void {
  const verdicts = [...state.verdicts.filter(({ id }) => id !== verdict.id), verdict];
  // A burst of messages must not push out a pause's verdict before its sender has read it.
  const messages = verdicts.filter(({ command }) => command === 'message');
  const oldest = messages.length > RECENT_VERDICTS / 2 ? messages[0] : verdicts[0];
  state.verdicts = verdicts.length > RECENT_VERDICTS ? verdicts.filter((other) => other !== oldest) : verdicts;
}

function refuse(
  state: State,
  { id, name }: { id: string; name: string },
  code: RefusalCode,
  why: string,
  now: number,
): void {
  const message = `${name.charAt(0).toUpperCase()}${name.slice(1)} refused (${code}): ${why}`;
  remember(state, { id, command: name, outcome: 'refused', code, message, at: iso(now) });
}

function observe(state: State, event: Event, now: number): Action | undefined {
  switch (event.type) {
    case 'start':
      return;
    case 'signal':
      state.signals++;
      Object.assign(state, append(state, event.signal));
      return;
    case 'unknown-signal': {
      const why =
        'a task has no such signal. Send pause, resume, approve, reject, resolve, budget, message, interrupt or cancel.';
      refuse(state, { id: 'unknown-signal', name: event.name }, 'invalid-command', why, now);
      // Only a call leads to continuing as new, which a flood of these must not put off.
      state.stale = true;
      return;
    }
    case 'wake':
      state.stale = true;
      return;
    case 'timer':
      state.timers = { ...state.timers, [event.timer]: undefined };
      state.stale ||= event.timer === 'wake';
      return;
    case 'reply': {
      const call = state.awaited.find(({ dispatch }) => dispatch === event.dispatch);
      state.awaited = state.awaited.filter((other) => other !== call);
      return call && onReply(state, call.request, event.reply, event.cause);
    }
  }
}

function onReply(state: State, request: Request, reply: Reply | undefined, cause?: string): Action | undefined {
  const lane = laneOf(request);
  const kind = reply ? (reply.kind === 'declined' || reply.kind === 'blocked') && reply.kind : 'unanswered';
  if (reply?.kind === 'blocked') cause = reply.problem;
  state.setbacks = { ...state.setbacks, [lane]: kind ? { kind, cause } : undefined };
  function tryLater(longest: number) {
    const failures = state.failures[lane] ?? 0;
    state.failures = { ...state.failures, [lane]: failures + 1 };
    state.timers = {
      ...state.timers,
      [lane]: state.timers[lane] ?? { in: Math.min(BACKOFF.first * 2 ** failures, longest) },
    };
    // The store learns that a dispatch was given up from the next call, so there must be one.
    if (request.kind === 'sync' || (lane === 'work' && reply?.kind !== 'declined')) state.stale = true;
  }

  switch (reply?.kind) {
    case undefined:
      tryLater(lane === 'work' ? BACKOFF.declined : BACKOFF.blocked);
      return;
    case 'declined':
      tryLater(BACKOFF.declined);
      return;
    case 'blocked':
      state.problem = reply.problem;
      tryLater(BACKOFF.blocked);
      return;
    case 'superseded':
      state.opened = false;
      return;
    case 'refused':
      return { type: 'refuse', code: reply.code, message: reply.message, headline: reply.headline };
    case 'done':
      if (request.kind === 'open')
        Object.assign(state, { opened: true, stale: state.stale || state.known !== undefined });
      if (request.kind === 'command') onVerdict(state, request.signal, reply.verdict);
      for (const [index, verdict] of (reply.more ?? []).entries()) {
        const signal = request.kind === 'command' && request.more?.[index];
        if (signal) onVerdict(state, signal, verdict);
      }
      onView(state, reply.view);
      state.problem = reply.problem;
      if (reply.problem) {
        tryLater(BACKOFF.blocked);
        state.stale = true;
      } else if (state.failures[lane]) {
        state.failures = { ...state.failures, [lane]: 0 };
        state.timers = { ...state.timers, [lane]: undefined };
      }
      return;
  }
}

function onVerdict(state: State, signal: Signal, verdict: Verdict | undefined): void {
  Object.assign(state, remove(state, signal));
  if (verdict) remember(state, verdict);
  else state.deferred = [...state.deferred.filter(({ id }) => id !== signal.id), signal];
}

function onView(state: State, view: View): void {
  // Replies overtake each other, and a later revision has all that an earlier one has.
  if (view.known.revision > (state.known?.revision ?? 0)) {
    const own = state.known?.seal;
    // The workflow's copy of a digest is what the store's is checked against, so the store cannot replace it.
    state.known = own && own.sequence === view.known.seal?.sequence ? { ...view.known, seal: own } : view.known;
    state.snapshot = updateSnapshot(state.snapshot, view);
    const { wake } = view.next;
    if (wake?.at !== state.next.wake?.at || !state.timers.wake)
      state.timers = { ...state.timers, wake: wake && { in: wake.in } };
    state.next = view.next;
    if (view.refusal && !state.verdicts.some(({ id }) => id === view.refusal?.id)) remember(state, view.refusal);
  }
  state.settings = view.settings ?? state.settings;
  if (state.deferred.length > 0 && state.snapshot?.head.status !== 'draining') {
    // A command that is with an activity stays first.
    const busy = state.awaited.some(({ request }) => request.kind === 'command') ? 1 : 0;
    Object.assign(state, insert(state, state.deferred, busy));
    state.deferred = [];
  }
}

function isOver(state: State): boolean {
  return state.opened && state.snapshot !== undefined && hasEnded(state.snapshot.head.status);
}

function canCarry({ queued, deferred }: State, shortcuts = false): boolean {
  const aside = deferred.reduce((size, { payload = '' }) => size + payload.length + 200, 0);
  return (
    queued.characters + 200 * queued.all + aside < CARRY_ROOM || (shortcuts && queued.bytes + 3 * aside < CROWD_ROOM)
  );
}

/** A run that is to continue as new starts no more work. Once that has ended it leaves its inbox too, if it can carry it. */
function isHandingOver(state: State, event: Event): boolean {
  if (!event.historyIsLong || isOver(state) || isBusy(state, 'work')) return false;
  return canCarry(state, event.shortcuts);
}

function lastAction(state: State, event: Event, now: number): Action | undefined {
  if (isBusy(state, 'control') || isBusy(state, 'post')) return undefined;
  // Not before this run has made a call, or a server that suggested it at once would have the task go round for ever.
  if (state.dispatch > 0 && isHandingOver(state, event)) return { type: 'continue' };
  if (!isOver(state) || state.next.deliver) return undefined;
  // After a call with no reply, a command may have been applied. Only the store can say, so it gets no verdict here.
  for (const signal of state.failures.control ? [] : signalsIn(state)) {
    if (
      state.verdicts.some(({ id }) => id === signal.id) ||
      (signal.name === 'cancel' && state.snapshot?.head.status === 'cancelled')
    )
      continue;
    refuse(state, signal, 'task-ended', `the task has ended as ${state.snapshot?.head.status}.`, now);
  }
  Object.assign(state, queueOf([]));
  return { type: 'end' };
}

function aborts(state: State): Action[] {
  const due = state.next.abort
    ? state.awaited.filter(({ request, aborted }) => laneOf(request) === 'work' && !aborted)
    : [];
  if (due.length > 0)
    state.awaited = state.awaited.map((call) => (due.includes(call) ? { ...call, aborted: true } : call));
  return due.map(({ dispatch }) => ({ type: 'abort', dispatch }));
}

/** The calls that each lane would make now, backoff aside. */
function wanted(state: State, event: Event): Request[] {
  if (state.dispatch > 0 && isHandingOver(state, event)) return [];
  const { next, inbox, start, continues } = state;
  const [signal] = inbox;
  const requests: Request[] = [];
  if (!isBusy(state, 'control')) {
    if (!state.opened) requests.push({ kind: 'open', start, continues });
    else if (signal && !isOver(state))
      requests.push({ kind: 'command', signal, ...(event.shortcuts && { more: followers(state) }) });
    else if (state.stale && !isOver(state)) requests.push({ kind: 'sync' });
  }
  if (!state.opened) return requests;
  if (next.deliver && !isBusy(state, 'post')) requests.push({ kind: 'deliver' });
  // A pause stops dispatch from the moment that it arrives, before the store has it. A chain ends at its worker.
  if (state.queued.stops > 0 || event.historyIsLong) return requests;

  const running = runningSteps(state);
  const steps = next.steps.filter((step) => !running.includes(step)).slice(0, LIMITS.inFlight - running.length);
  if (next.plan && !state.awaited.some(({ request }) => request.kind === 'plan')) requests.push({ kind: 'plan' });
  return [...requests, ...steps.map((step) => ({ kind: 'step' as const, step }))];
}

function calls(state: State, event: Event): Action[] {
  const due = wanted(state, event).filter((request) => !state.timers[laneOf(request)]);
  return due.map((request) => {
    const call = {
      ...request,
      dispatch: ++state.dispatch,
      flying: state.awaited.map(({ dispatch }) => dispatch),
      known: state.known,
    };
    state.awaited = [...state.awaited, { dispatch: call.dispatch, request }];
    if (request.kind === 'sync') state.stale = false;
    const retry = Boolean(state.failures[laneOf(request)]);
    const local = laneOf(request) === 'control' && !retry && state.localRun < LOCAL_CALLS;
    if (laneOf(request) === 'control') state.localRun = local ? state.localRun + 1 : 0;
    return { type: 'call', call, local, retry };
  });
}

function timers(before: State, state: State, event: Event): Action[] {
  return (['control', 'work', 'post', 'wake'] as const)
    .filter(
      (timer) => state.timers[timer] !== before.timers[timer] && !(event.type === 'timer' && event.timer === timer),
    )
    .map((timer) => ({ type: 'timer', timer, in: state.timers[timer]?.in }));
}
