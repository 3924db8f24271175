import type { FleetSummary } from '../../protocol/fleet';
import type { Selector } from '../../protocol/selector';
import { iso } from '../../protocol/time';
import { fleetsInForce, knownFleets, requireFleet } from '../../store/fleets';
import type { FleetRecord, TaskRecord } from '../../store/records';
import { placeOf } from '../../engine/gate/fleet-holds';
import { liveTasks } from '../../store/task-pages';
import type { Store } from '../../store/store';
import { damageTo, scanTasks, type DamagedTask } from '../../store/tasks';
import type { Link } from '../link';
import { isOpen, TaskWorkflow } from '../workflow';
import { findFleet, fleetStore, servedQueues } from './store';

/** How long a task may be silent before Temporal is asked about its workflow, and how many are asked about at a time. */
const INQUIRY = { after: 2000, most: 25 };

/** A task that a pause or a resume is waiting for. */
export interface Straggler {
  task: string;
  agent: string;
  taskQueue: string;
  /**
   * Its `steps` to end; its `turn` on a worker; a `worker`, since its task queue has none;
   * or a `restore`, since its workflow was closed from outside.
   */
  needs: 'steps' | 'turn' | 'worker' | 'restore';
  /** What is in flight. A planning call has no `step`. */
  running: { step?: string; tool?: string; since: string }[];
}

export interface FleetHold {
  name: string;
  /** Tells this hold from earlier ones with its name. */
  id: string;
  selector: Selector;
  by?: string;
  reason?: string;
  closedAt: string;
  abortAt?: string;
  /** The id of the `fleetHold` workflow that looks after it. */
  workflow: string;
  release?: { at: string; by?: string; reason?: string; rate?: number };
}

export interface FleetStatus extends FleetHold {
  /** `paused` means that every matching task is sealed and nothing is in flight. */
  state: FleetSummary['state'];
  /** The tasks that it holds or has let go. */
  tasks: number;
  /** Of those, how many are still held and sealed, and how many were let go. */
  sealed: number;
  resumed: number;
  inFlight: number;
  stragglers: Straggler[];
  /** Tasks whose checkpoints did not pass. They are still paused. */
  refused: { task: string; code: string; message: string }[];
  /** Held tasks with an effect of unknown outcome, whose request may yet land. */
  inDoubt: string[];
  /** Live tasks that it may cover, and that a damaged record stops. They are not waited for. Absent if there are none. */
  damaged?: DamagedTask[];
}

export function aboutFleet(fleet: FleetRecord): FleetHold {
  const { name, id, selector, by, reason, closedAt, abortAt, workflow, release } = fleet;
  return {
    name,
    id,
    selector,
    by,
    reason,
    closedAt: iso(closedAt),
    abortAt: abortAt === undefined ? undefined : iso(abortAt),
    workflow: workflow.id,
    release: release && { at: iso(release.at), by: release.by, reason: release.reason, rate: release.pace?.rate },
  };
}

function stragglerOf({ head, taskQueue, flights }: TaskRecord, needs: Straggler['needs']): Straggler {
  const running = flights.map(({ step, at }) => {
    return { step, tool: head.pending.find(({ name }) => name === step)?.tool, since: iso(at) };
  });
  return { task: head.task, agent: head.agent.name, taskQueue, needs, running };
}

/** A whole fleet's records are kept while it is surveyed, and inputs are most of their size. */
function withoutInputs(task: TaskRecord): TaskRecord {
  const pending = task.head.pending.map((step) => ({ ...step, input: null, effective: undefined }));
  return { ...task, head: { ...task.head, pending } };
}

/** A transaction reads the task's ancestors and children too, so damage to one of those stops it. */
function damagedRelative({ head, ancestors }: TaskRecord, damaged: DamagedTask[]): DamagedTask | undefined {
  const relatives = [...ancestors.map(({ task }) => task), ...head.pending.map(({ child }) => child)];
  const cause = damaged.find(({ task }) => relatives.includes(task));
  return cause && { task: head.task, problem: `Task ${head.task} waits for task ${cause.task}, which is damaged.` };
}

/** Reads a hold's status from the store, again and again if need be. */
export class FleetReader {
  /** What Temporal last said of each silent task's workflow. */
  private readonly asked = new Map<string, { at: number; revision: number; closed: boolean }>();

  constructor(
    private readonly link: Link,
    private readonly store: Store,
    private readonly id: string,
  ) {}

  async read(): Promise<FleetStatus> {
    for (;;) {
      const fleet = await this.store.read((db) => requireFleet(db, this.id));
      const status = await this.survey(fleet);
      // The tasks are read in several transactions, which add up only if the gate stood still meanwhile.
      if ((await this.store.read((db) => requireFleet(db, this.id))).state === fleet.state) return status;
    }
  }

  private async survey(fleet: FleetRecord): Promise<FleetStatus> {
    const counts = { tasks: 0, sealed: 0, resumed: 0, inFlight: 0 };
    const [refused, inDoubt]: [FleetStatus['refused'], string[]] = [[], []];
    let awaited: TaskRecord[] = [];
    const damaged: DamagedTask[] = [];
    const held = new Set<string>();
    for await (const task of liveTasks(this.store, (task) => damaged.push(task))) {
      const place = placeOf(fleet, task);
      if (!place) continue;
      const { head, flights, refusal } = task;
      held.add(head.task);
      counts.inFlight += flights.length;
      if (head.status === 'paused') counts.sealed++;
      if (head.pending.some(({ doubt }) => doubt)) inDoubt.push(head.task);
      if (place === 'refused' && refusal)
        refused.push({ task: head.task, code: refusal.code ?? '', message: refusal.message });
      if (place === 'draining' || place === 'unaware' || place === 'free') awaited.push(withoutInputs(task));
    }
    const { served, now, members } = await this.store.read(async (db) => ({
      served: await servedQueues(db),
      now: db.now,
      members: fleet.release ? await db.members.scan({ fleet: fleet.id }) : [],
    }));
    counts.resumed = members.filter(({ doc }) => doc?.liftedAt !== undefined && !held.has(doc.task)).length;
    for (const { key, damage } of members)
      if (damage && held.has(String(key.task))) damaged.push(damageTo(String(key.task), 'fleet record', damage));
    // Oldest last, so that a child is named before the parent that waits for it.
    for (const task of damaged.length > 0 ? awaited.toReversed() : []) {
      const stopped = task.flights.length === 0 && damagedRelative(task, damaged);
      if (stopped) damaged.push(stopped);
    }
    awaited = awaited.filter(({ head }) => !damaged.some(({ task }) => task === head.task));
    counts.tasks = held.size + counts.resumed;

    await this.inquire(awaited, now);
    const stragglers = awaited.flatMap((task) => {
      const answer = this.asked.get(task.head.task);
      const closed = answer?.closed && answer.revision === task.revision;
      const stuck = closed ? 'restore' : served.includes(task.taskQueue) ? undefined : 'worker';
      // It is sealed, and will meet the gate before it does anything else.
      if (stuck && placeOf(fleet, task) === 'unaware') return [];
      return stragglerOf(task, stuck ?? (task.flights.length > 0 ? 'steps' : 'turn'));
    });
    const unanswered = fleet.state === 'releasing' || stragglers.some(({ needs }) => needs !== 'restore');
    const drained = stragglers.length === 0;
    const state = fleet.release ? (unanswered ? 'releasing' : 'released') : drained ? 'paused' : 'draining';
    return {
      ...aboutFleet(fleet),
      state,
      ...counts,
      stragglers,
      refused,
      inDoubt,
      ...(damaged.length > 0 && { damaged }),
    };
  }

  /** The store cannot know that a workflow was terminated. */
  private async inquire(tasks: TaskRecord[], now: number): Promise<void> {
    const heard = ({ head, updated }: TaskRecord) => Math.max(updated, this.asked.get(head.task)?.at ?? 0);
    const silent = tasks
      // A child that no run owns yet is about to be started by its parent.
      .filter((task) => task.run !== undefined && now - heard(task) >= INQUIRY.after)
      .sort((a, b) => heard(a) - heard(b))
      .slice(0, INQUIRY.most);
    await Promise.allSettled(
      silent.map(async ({ head, revision }) => {
        const run = await new TaskWorkflow(this.link, head.task).find();
        // A task that has just ended closed its own workflow, and wrote to the store before it did.
        const closed =
          !isOpen(run) &&
          (await this.store.read((db) => scanTasks(db, { id: head.task }))).tasks[0]?.revision === revision;
        this.asked.set(head.task, { at: now, revision, closed });
      }),
    );
  }
}

export async function fleetStatus(link: Link, name: string): Promise<FleetStatus> {
  const { store, fleet } = await findFleet(link, name);
  return new FleetReader(link, store, fleet.id).read();
}

export async function listFleets(link: Link, released: number): Promise<FleetStatus[]> {
  const store = await fleetStore(link);
  const wanted = new Set((await store.read(fleetsInForce)).map(({ id }) => id));
  for await (const { head } of liveTasks(store))
    for (const hold of head.holds) if (hold.kind === 'fleet') wanted.add(hold.id);
  const all = (await store.read(knownFleets)).sort((a, b) => b.closedAt - a.closedAt);
  for (const { id } of all.filter(({ id }) => !wanted.has(id)).slice(0, released)) wanted.add(id);
  const statuses = [];
  for (const { id } of all) if (wanted.has(id)) statuses.push(await new FleetReader(link, store, id).read());
  return statuses;
}
