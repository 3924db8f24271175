import {
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  defineQuery,
  defineSignal,
  makeContinueAsNewFunc,
  patched,
  setDefaultSignalHandler,
  setHandler,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import type { Standing } from '../protocol/calls';
import type { Checkpoint } from '../protocol/checkpoint';
import { isObject, type Json } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { CHECKPOINT_QUERY, COMMANDS, VERDICT_QUERY, WAKE_SIGNAL } from '../protocol/names';
import { unpack } from './bursts';
import { schedule } from './calls';
import { CHECKPOINT_DESCRIPTION, SIGNAL_DESCRIPTIONS, VERDICT_DESCRIPTION, WAKE_DESCRIPTION } from './descriptions';
import { display } from './display';
import { historyIsLong, notingLength } from './history-length';
import {
  advance,
  carryOf,
  initial,
  needsShortcuts,
  type Action,
  type Carry,
  type Happening,
  type State,
  type Timer,
} from './machine';
import { asText } from './payloads';
import { checkpointOf, standingOf } from './queries';

/** The workflow sandbox provides it. */
declare const AsyncLocalStorage: typeof import('node:async_hooks').AsyncLocalStorage;

/** Temporal wraps what an activity failed with. */
function causeOf(error: unknown): string | undefined {
  return error instanceof Error ? (causeOf(error.cause) ?? error.message.slice(0, 300)) : undefined;
}

function outcomeOf({ snapshot, settings }: State, cancelRequested: boolean): Json {
  const { status = 'failed', error = '' } = snapshot?.head ?? {};
  if (status === 'completed') return snapshot?.excerpt.result ?? null;
  const message = settings?.private ? `The task ended as ${status}. See the details.` : error;
  if (status === 'cancelled' && cancelRequested) throw new CancelledFailure(message, [error]);
  throw ApplicationFailure.nonRetryable(message, `task-${status}`, error);
}

/** One task. This shell only wires the machine to Temporal. `carry` is how one run hands over to the next. */
export async function agentTask(start: unknown, carry?: unknown): Promise<Json> {
  const { workflowId, firstExecutionRunId, continuedFromExecutionRunId } = workflowInfo();
  const { payload = 'null', unreadable } = asText(start);
  if (unreadable)
    throw ApplicationFailure.nonRetryable(`${unreadable}.`, 'invalid-input', `${unreadable}. No task was created.`);
  const agent = isObject(start) && typeof start.agent === 'string' ? start.agent : '';

  let state = initial(payload, continuedFromExecutionRunId ? (carry as Carry | undefined) : undefined);
  let last: Action | undefined;
  let cancelRequested = false;
  // Interceptors carry a trace, or a tenant, in async context. Without this, a signal's would pass to every later call.
  const asStarted = AsyncLocalStorage.snapshot();
  const scopes = new Map<number | Timer, CancellationScope>();

  // Each call and timer has a scope with no parent, so that cancelling the workflow drains it and aborts nothing.
  function begin<T>(key: number | Timer, action: () => Promise<T>): Promise<T> {
    const scope = new CancellationScope({ cancellable: true, parent: new CancellationScope({ cancellable: false }) });
    scopes.set(key, scope);
    return scope.run(action).finally(() => scopes.get(key) === scope && scopes.delete(key));
  }

  function perform(action: Action): void {
    if (action.type === 'call') {
      const { dispatch } = action.call;
      void begin(dispatch, () => notingLength(schedule(action, state.settings)))
        .catch((error: unknown) => causeOf(error))
        .then((outcome) =>
          happen({
            type: 'reply',
            dispatch,
            ...(typeof outcome === 'string' ? { cause: outcome } : { reply: outcome }),
          }),
        );
    } else if (action.type === 'abort') {
      scopes.get(action.dispatch)?.cancel();
    } else if (action.type === 'timer') {
      const { timer, in: delay } = action;
      const set = state.timers[timer];
      scopes.get(timer)?.cancel();
      if (delay === undefined) return;
      begin(timer, () => sleep(Math.max(delay, 1))).then(
        () => state.timers[timer] === set && happen({ type: 'timer', timer }),
        () => undefined,
      );
    } else {
      last = action;
    }
  }

  function happen(happening: Happening): void {
    const before = state;
    const [after, actions] = advance(before, {
      ...happening,
      now: Date.now(),
      historyIsLong: historyIsLong(),
      shortcuts: needsShortcuts(before) && patched('crowded-inbox'),
    });
    state = after;
    display(before, after);
    asStarted(() => actions.forEach(perform));
  }

  function receive(signalName: string, input?: unknown): void {
    const name = COMMANDS.find((command) => command === signalName);
    if (signalName === WAKE_SIGNAL) return happen({ type: 'wake' });
    if (!name || (name === 'interrupt' && !patched('interrupt')))
      return happen({ type: 'unknown-signal', name: signalName.slice(0, 50) });
    // A reset delivers signals again in the same order, so they get the same ids and the store knows them for repeats.
    const numbered = {
      id: `${firstExecutionRunId}:${state.signals}`,
      epoch: (state.snapshot?.head ?? state.head)?.epoch ?? 1,
    };
    const own = isObject(input) && typeof input.id === 'string' && input.id.length <= LIMITS.name && { id: input.id };
    happen({ type: 'signal', signal: { ...(own || numbered), name, ...asText(input) } });
  }

  // First, since only a default handler gets early signals in the order in which they came.
  setDefaultSignalHandler((name, ...args) => unpack(name, args).forEach((signal) => receive(...signal)));
  for (const name of COMMANDS) {
    setHandler(defineSignal<[unknown?]>(name), (input) => receive(name, input), {
      description: SIGNAL_DESCRIPTIONS[name],
    });
  }
  setHandler(defineSignal(WAKE_SIGNAL), () => receive(WAKE_SIGNAL), { description: WAKE_DESCRIPTION });
  setHandler(defineQuery<Checkpoint>(CHECKPOINT_QUERY), () => checkpointOf(state, workflowId, agent), {
    description: CHECKPOINT_DESCRIPTION,
  });
  setHandler(defineQuery<Standing, [unknown?]>(VERDICT_QUERY), (id) => standingOf(state, id), {
    description: VERDICT_DESCRIPTION,
  });
  CancellationScope.current().cancelRequested.catch(() => {
    cancelRequested = true;
    happen({ type: 'signal', signal: { id: `${firstExecutionRunId}:cancel`, name: 'cancel' } });
  });
  happen({ type: 'start' });

  await CancellationScope.nonCancellable(() => condition(() => last !== undefined));
  if (last?.type === 'refuse') throw ApplicationFailure.nonRetryable(last.headline, last.code, last.message);
  if (last?.type === 'end') return outcomeOf(state, cancelRequested);
  const { memo, runId } = workflowInfo();
  // The store has the task by now, so a large input need not travel on.
  return makeContinueAsNewFunc<typeof agentTask>({ memo })(
    state.known ? { agent, existing: {} } : start,
    carryOf(state, runId),
  );
}
