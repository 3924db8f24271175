import {
  ApplicationFailure,
  condition,
  defineQuery,
  defineSignal,
  makeContinueAsNewFunc,
  patched,
  proxyActivities,
  setCurrentDetails,
  setDefaultSignalHandler,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { Blocked, FleetActivities, FleetRef, FleetSummary, Sweep, Swept } from '../protocol/fleet';
import { isObject } from '../protocol/json';
import { WAKE_SIGNAL } from '../protocol/names';
import { fleetDetails } from './fleet-details';
import { historyIsLong, notingLength } from './history-length';
import { asText } from './payloads';

const activities = proxyActivities<FleetActivities>({
  startToCloseTimeout: '5m',
  heartbeatTimeout: '10s',
  retry: { maximumInterval: '10s' },
});

/** A resume is a few short fields, and what is queued must fit in the next run's argument. */
const ROOM = { characters: 10_000, resumes: 20 };

/** What one run hands to the next. The hold itself is in the store, so a run that has none of this loses only time. */
interface Carry {
  resumes: { payload?: string }[];
  sweep?: Sweep;
  summary?: FleetSummary;
  /** Why the last signal was refused. */
  refusal?: string;
}

function existingIn(start: unknown): FleetRef | undefined {
  const { id, name, store } = isObject(start) && isObject(start.existing) ? start.existing : {};
  return typeof id === 'string' && typeof name === 'string' && typeof store === 'string'
    ? { id, name, store }
    : undefined;
}

/**
 * Looks after one fleet hold: wakes its tasks at the pause, and carries out the release.
 * Started with a selector, as from the Temporal UI, it first closes the gate.
 */
export async function fleetHold(start?: unknown, carry?: unknown): Promise<FleetSummary> {
  const state = (workflowInfo().continuedFromExecutionRunId ? (carry as Carry | undefined) : undefined) ?? {
    resumes: [],
  };
  let hold = existingIn(start);
  let signalled = false;
  let hasShared = false;
  let trouble: { problem: string; failures: number } | undefined;
  const show = () => setCurrentDetails(fleetDetails(state.summary, [trouble?.problem, state.refusal]));

  function receive(name: string, input?: unknown): void {
    signalled = true;
    if (name === WAKE_SIGNAL) return;
    const { payload, unreadable } = asText(input);
    if (name !== 'resume') state.refusal = `There is no signal ${name.slice(0, 50)}. Send resume.`;
    else if (unreadable || (payload ?? '').length > ROOM.characters)
      state.refusal = `Resume refused (invalid-command): ${unreadable ?? 'Its input is too long'}. Nothing was changed.`;
    else state.resumes = [...state.resumes, { payload }].slice(-ROOM.resumes);
    show();
  }
  // First, since only a default handler gets early signals in the order in which they came.
  setDefaultSignalHandler(receive);
  setHandler(defineSignal<[unknown?]>('resume'), (input) => receive('resume', input), {
    description:
      'Validate each checkpoint and let the tasks go on. No input, or {"by": "you", "rate": 10} for 10 a second',
  });
  setHandler(defineSignal(WAKE_SIGNAL), () => receive(WAKE_SIGNAL), {
    description: 'Count the tasks again. Harmless.',
  });
  setHandler(defineQuery('status'), () => ({ ...state.summary, problem: trouble?.problem, refusal: state.refusal }), {
    description: 'How the drain or the release stood when the tasks were last counted.',
  });

  function backOff({ problem }: Blocked): number {
    trouble = { problem, failures: (trouble?.failures ?? 0) + 1 };
    return Math.min(100 * 2 ** trouble.failures, 10_000);
  }

  /** Has the batches woken side by side, by whichever workers take them. If one fails, the slice is done again. */
  async function share(hold: FleetRef, { batches, then }: NonNullable<Swept['shared']>): Promise<number> {
    hasShared = true;
    const replies = await Promise.all(batches.map((tasks) => activities.holdpointFleetWake({ hold, tasks })));
    const failed = replies.find((reply) => reply.kind !== 'woken');
    if (failed)
      return backOff({ kind: 'blocked', problem: failed.kind === 'blocked' ? failed.problem : failed.message });
    trouble = undefined;
    state.sweep = then;
    return 0;
  }

  /** Makes the next call, and says when another is due. */
  async function proceed(): Promise<number | 'signal' | 'end'> {
    const [resume] = state.resumes;
    const { payload, unreadable } = hold ? {} : asText(start);
    if (unreadable) throw ApplicationFailure.nonRetryable(`${unreadable}. Nothing is held.`, 'invalid-input');
    const reply = await (!hold
      ? activities.holdpointFleetPause({ start: payload })
      : resume
        ? activities.holdpointFleetResume({ hold, ...resume })
        : activities.holdpointFleetSweep({ hold, sweep: state.sweep, canShare: true }));
    if (reply.kind === 'blocked') return backOff(reply);
    const isShared = reply.kind === 'swept' && reply.shared;
    if (!isShared) trouble = undefined;
    if (reply.kind === 'swept') {
      // A count that is under way says less than the last whole one.
      if (reply.summary.held !== undefined || reply.sweep.pass === 0 || reply.next === 'end')
        state.summary = reply.summary;
      state.sweep = reply.sweep;
      return hold && reply.shared && patched('shared-sweep') ? share(hold, reply.shared) : reply.next;
    }
    if (reply.kind === 'refused' && !(hold && resume))
      throw ApplicationFailure.nonRetryable(reply.headline, reply.code, reply.message);
    if (reply.kind === 'closed') {
      hold = reply.hold;
    } else {
      state.resumes = state.resumes.filter((queued) => queued !== resume);
      state.refusal = reply.kind === 'refused' ? `Resume refused (${reply.code}): ${reply.message}` : undefined;
    }
    return 0;
  }

  const continueAsNew = () =>
    makeContinueAsNewFunc<typeof fleetHold>({ memo: workflowInfo().memo })(hold ? { existing: hold } : start, state);

  show();
  for (;;) {
    signalled = false;
    const next = await notingLength(proceed());
    show();
    if (next === 'end' && !signalled && state.summary) return state.summary;
    // A hold can last for days, and a rollback to 0.1.0 meanwhile must find a history that it can replay.
    if (hasShared && !trouble && next !== 0) return continueAsNew();
    if (next === 'signal') await condition(() => signalled);
    else if (next !== 'end' && next > 0) await condition(() => signalled, next);
    if (historyIsLong()) return continueAsNew();
  }
}
