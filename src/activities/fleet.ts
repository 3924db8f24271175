import { Context } from '@temporalio/activity';
import { newFleetId } from '../protocol/digest';
import { messageOf, Refusal } from '../protocol/errors';
import { fleetPauseSchema, fleetResumeSchema } from '../protocol/fleet';
import type { Blocked, FleetActivities, FleetRef, Refused } from '../protocol/fleet';
import { isObject } from '../protocol/json';
import { parse } from '../protocol/parse';
import { knownFleets, requireFleet } from '../store/fleets';
import { closeGate, openGate, ownWorkflow } from '../engine/gate/fleet-holds';
import { sweepFleet, wakeAll, type Sweeper } from '../engine/gate/sweep';
import { postNotice, wake } from './post';
import type { Runtime } from '../engine/runtime';

type Caller = Sweeper & { taskQueue: string };

/** Makes the calling workflow the one that looks after the hold, and has the one that did before end. */
async function takeCharge(caller: Caller, id: string): Promise<void> {
  const { runtime, workflow, taskQueue } = caller;
  const previous = await runtime.store.write({ gate: 'exclusive' }, async (db) => {
    // A person chose this workflow id, and may have used it before. Another hold's resume must not come here.
    for (const other of await knownFleets(db)) {
      if (other.id !== id && other.workflow.id === workflow)
        db.fleets.put({ ...other, workflow: { ...other.workflow, id: ownWorkflow(other) } });
    }
    const fleet = await requireFleet(db, id);
    db.fleets.put({ ...fleet, workflow: { id: workflow, taskQueue } });
    return fleet.workflow.id;
  });
  if (previous !== workflow) await caller.wake(previous);
}

const given = (text: string | undefined): unknown => JSON.parse(text ?? 'null') ?? {};

async function pause(caller: Caller, start: string | undefined): Promise<{ kind: 'closed'; hold: FleetRef }> {
  const { store, clock } = caller.runtime;
  const input = given(start);
  const pause = parse(
    fleetPauseSchema,
    isObject(input) ? { name: caller.workflow, ...input } : input,
    'input',
    (problem) => {
      const example =
        '{"name": "incident", "by": "you", "reason": "why"}, with "agent", "tags" or "deadline" if need be';
      return new Refusal('invalid-input', `${problem}. Nothing is held. Start it again with no input, or ${example}.`);
    },
  );
  const { id, name } = await closeGate(store, pause, {
    id: newFleetId(),
    taskQueue: caller.taskQueue,
    elapsed: clock.stopwatch(),
  });
  await takeCharge(caller, id);
  return { kind: 'closed', hold: { id, name, store: store.id } };
}

async function resume(caller: Caller, { id }: FleetRef, payload: string | undefined): Promise<{ kind: 'opened' }> {
  const resume = parse(fleetResumeSchema, given(payload), 'resume', (problem) => {
    const example = 'with no input, or as {"by": "you", "rate": 10}';
    return new Refusal('invalid-command', `${problem}. Nothing was changed. Send it again ${example}.`);
  });
  const { workflow } = await openGate(caller.runtime.store, id, resume);
  if (workflow.id !== caller.workflow) await takeCharge(caller, id);
  return { kind: 'opened' };
}

/** The activities of the `fleetHold` workflow. They return errors and never throw them, since a codec does not cover failures. */
export function fleetActivities(runtime: Runtime): FleetActivities {
  async function serve<T>(hold: FleetRef | undefined, action: (caller: Caller) => Promise<T>) {
    const context = Context.current();
    const { workflowExecution, taskQueue } = context.info;
    const { store } = runtime;
    const blocked = (problem: string): Blocked => ({
      kind: 'blocked',
      problem: `${problem}. The workflow keeps trying.`,
    });
    if (hold && hold.store !== store.id)
      return blocked(
        `A worker on task queue ${taskQueue} uses the store at ${store.location}, which is not this hold's`,
      );
    const beat = setInterval(() => context.heartbeat(), 1000);
    try {
      return await action({
        runtime,
        wake: (task) => wake(context.client, task),
        postNotice: (queue, notice) => postNotice(context.client, queue, notice),
        workflow: workflowExecution?.workflowId ?? '',
        taskQueue,
      });
    } catch (error) {
      if (!(error instanceof Refusal))
        return blocked(`The store at ${store.location}, or Temporal, could not be used: ${messageOf(error)}`);
      const { code, message } = error;
      const headline = runtime.private ? `Refused (${code}). See the details.` : message;
      return { kind: 'refused', code, message, headline } satisfies Refused;
    } finally {
      clearInterval(beat);
    }
  }

  return {
    holdpointFleetPause: ({ start }) => serve(undefined, (caller) => pause(caller, start)),
    holdpointFleetResume: ({ hold, payload }) => serve(hold, (caller) => resume(caller, hold, payload)),
    holdpointFleetSweep: ({ hold, sweep, canShare }) =>
      serve(hold, (caller) => sweepFleet(caller, hold.id, sweep, canShare)),
    holdpointFleetWake: ({ hold, tasks }) =>
      serve(hold, (caller) => wakeAll(caller, tasks).then(() => ({ kind: 'woken' as const }))),
  };
}
