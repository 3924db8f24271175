import type { HoldOf } from '../../protocol/checkpoint';
import { Refusal } from '../../protocol/errors';
import type { FleetPause, FleetResume } from '../../protocol/fleet';
import { selects, termsOf, type Selector } from '../../protocol/selector';
import { changeFleet, IN_FORCE, latestFleet } from '../../store/fleets';
import type { FleetRecord, TaskRecord } from '../../store/records';
import type { Db, Store } from '../../store/store';
import { checkLegible } from '../../store/tasks';
import { refuseScopeBesideRelease } from '../../store/workers';
import { ownerOf, type Owner } from '../transaction';

// A fleet hold is one row that closes the gate to many tasks. These are the rules for closing and opening it.

/** A hold on a child's agent also stops the ancestor that is about to undo that child's effect. */
function holds(selector: Selector, { agents, undoesFor, tags, scope }: Owner): boolean {
  return selects(selector, { agents: [...agents, ...undoesFor], tags, scope });
}

export function covers(selector: Selector, task: TaskRecord): boolean {
  return holds(selector, ownerOf(task));
}

/** Whether the hold's gate is closed to this owner. A gradual release is paced here, so a task that is woken early still waits. */
export function gates({ state, selector, release }: FleetRecord, owner: Owner): boolean {
  const queued = release?.pace !== undefined && owner.created >= release.pace.upTo && owner.created < release.at;
  return (state === 'closed' || (state === 'releasing' && queued)) && holds(selector, owner);
}

export function holdOf({ id }: FleetRecord, { head }: TaskRecord): HoldOf<'fleet'> | undefined {
  return head.holds.find((hold): hold is HoldOf<'fleet'> => hold.kind === 'fleet' && hold.id === id && !hold.task);
}

/**
 * Where a live task stands with a hold, if that concerns it. Under a closed gate it is `draining`, `sealed`, or
 * `unaware`: sealed for another reason, and yet to take this hold. In a release it is `queued`, `free` or `refused`.
 */
export function placeOf(fleet: FleetRecord, task: TaskRecord) {
  const { release } = fleet;
  const { refusal, head, flights } = task;
  if (gates(fleet, ownerOf(task))) {
    if (release) return 'queued';
    if (head.status !== 'paused' || flights.length > 0) return 'draining';
    return (holdOf(fleet, task) ?? refusal) ? 'sealed' : 'unaware';
  }
  if (!release) return undefined;
  // A task whose checkpoint was damaged before the pause could not even take the hold.
  const damaged = refusal && Date.parse(refusal.at) <= release.at && covers(fleet.selector, task);
  if (!holdOf(fleet, task) && !damaged) return undefined;
  return refusal && task.updated >= release.askedAt ? 'refused' : 'free';
}

function selectorOf({ agent, tags = [], scope }: Selector): Selector {
  return {
    ...(agent === undefined ? {} : { agent }),
    ...(tags.length > 0 && { tags: [...new Set(tags)].sort() }),
    ...(scope && { scope }),
  };
}

export function describeSelector(selector: Selector): string {
  const parts = termsOf(selector);
  return parts.length > 0 ? `tasks with ${parts.join(' and ')}` : 'all tasks';
}

export function checkSameSelector({ name, state, selector }: FleetRecord, wanted: Selector): void {
  if (state !== 'closed' || JSON.stringify(selector) === JSON.stringify(selectorOf(wanted))) return;
  throw new Refusal(
    'fleet-conflict',
    `Fleet hold ${name} already holds ${describeSelector(selector)}. Nothing was changed. ` +
      `To hold ${describeSelector(wanted)} as well, choose another name.`,
  );
}

/** The id of a hold's workflow, unless a person started one for it. */
export function ownWorkflow({ id, name }: Pick<FleetRecord, 'id' | 'name'>): string {
  return `holdpoint-fleet/${name}/${id}`;
}

/** What a hold gets from its caller. `elapsed` gives the milliseconds since the command began. */
export interface NewHold {
  id: string;
  taskQueue: string;
  elapsed: () => number;
}

/** Closes the gate, in a time that does not depend on how many tasks there are. A repeat can only hasten the deadline. */
export function closeGate(store: Store, pause: FleetPause, { id, taskQueue, elapsed }: NewHold): Promise<FleetRecord> {
  const { name, by, reason, deadline } = pause;
  return store.write({ gate: 'exclusive' }, async (db) => {
    await refuseScopeBesideRelease(db, pause);
    const last = await latestFleet(db, name);
    if (last) checkSameSelector(last, pause);
    const fleet: FleetRecord =
      last?.state === 'closed'
        ? last
        : {
            id,
            name,
            n: (last?.n ?? 0) + 1,
            state: 'closed',
            selector: selectorOf(pause),
            by,
            reason,
            closedAt: db.now,
            freeze: Math.round(elapsed() * 10) / 10,
            round: 0,
            workflow: { id: ownWorkflow({ id, name }), taskQueue },
          };
    fleet.round++;
    if (deadline !== undefined) fleet.abortAt = Math.min(fleet.abortAt ?? Infinity, db.now + deadline);
    db.fleets.put(fleet);
    return fleet;
  });
}

/** Opens the gate, at once or at a pace. A repeat tries refused tasks again, and sets the pace anew. */
export function openGate(store: Store, id: string, { by, reason, rate, round }: FleetResume): Promise<FleetRecord> {
  return changeFleet(store, id, (fleet, now) => {
    if (round !== undefined && round !== fleet.round) return;
    const { release } = fleet;
    // A gate that has opened to a task never closes to it again.
    const upTo = release ? ((fleet.state === 'releasing' ? release.pace?.upTo : undefined) ?? release.at) : 0;
    const pace = rate === undefined ? undefined : { rate, upTo, nextAt: now };
    fleet.release = { ...(release ?? { at: now, by, reason }), askedAt: now, pace };
    fleet.state = 'releasing';
    fleet.round++;
  });
}

/** Puts a hold on all tasks in place of each unreadable one with this name, which stopped them all too. It can then be resumed. */
export async function replaceDamaged(store: Store, name: string, taskQueue: string): Promise<void> {
  const damagedRows = async (db: Db) => (await db.fleets.scan({ name, ...IN_FORCE })).filter(({ damage }) => damage);
  if ((await store.read(damagedRows)).length === 0) return;
  await store.write({ gate: 'exclusive' }, async (db) => {
    await checkLegible(db);
    const n = (await db.fleets.scan({ name })).length;
    for (const { key } of await damagedRows(db)) {
      const id = String(key.id);
      const workflow = { id: ownWorkflow({ id, name }), taskQueue };
      const reason = 'Its record could not be read, and was replaced.';
      // The time serves as a round that the hold's workflow cannot have seen.
      db.fleets.put({
        id,
        name,
        n,
        state: 'closed',
        selector: {},
        reason,
        closedAt: db.now,
        freeze: 0,
        round: db.now,
        workflow,
      });
    }
  });
}
