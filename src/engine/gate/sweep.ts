import pLimit from 'p-limit';
import { shortId } from '../../protocol/digest';
import type { FleetSummary, Sweep, Swept, Tally } from '../../protocol/fleet';
import type { FleetEvent, Notice } from '../../protocol/notice';
import { iso } from '../../protocol/time';
import { changeFleet, requireFleet } from '../../store/fleets';
import type { FleetRecord, TaskRecord } from '../../store/records';
import { gates, placeOf } from './fleet-holds';
import { pageOfTasks } from '../../store/task-pages';
import { hasOlderWorker } from '../../store/workers';
import { sleep } from '../clock';
import { isWokenBySweep } from '../task/wakes';
import { ownerOf } from '../transaction';
import type { Runtime } from '../runtime';

// The workflow goes over the live tasks in passes. The first ones wake tasks, and the rest only count them for the UI.

/** How long one activity goes on. A worker that is shutting down waits for it, and each adds to the history. */
const SLICE = 2000;
const PAGE = 200;
const WAKES_AT_ONCE = 20;
/** What one slice hands out at most, in tasks and in the characters of their ids, which go into the history. */
const SHARED = { tasks: 1000, characters: 100_000, batch: 100, atOnce: 10 };
/** A gradual release lets a batch go this often. */
const TICK = 200;
const LISTED = 10;
/** Passes after a release, about three minutes of them, before the workflow leaves the unanswered to `fleet status`. */
const LAST_PASS = 12;

export interface Sweeper {
  runtime: Runtime;
  /** The id of the workflow that asks. */
  workflow: string;
  wake(task: string): Promise<void>;
  postNotice(taskQueue: string, notice: Notice): Promise<unknown>;
}

function startOf(round: number, pass = 0): Sweep {
  return { round, pass, from: 0, tally: { held: 0, sealed: 0, waiting: 0, refused: 0, stragglers: [], refusals: [] } };
}

function count(tally: Tally, fleet: FleetRecord, task: TaskRecord): void {
  const place = placeOf(fleet, task);
  if (!place) return;
  const { head, flights, refusal } = task;
  tally.held++;
  if (place === 'sealed' || place === 'unaware') tally.sealed++;
  else if (place === 'refused') {
    if (++tally.refused <= LISTED) tally.refusals.push({ task: head.task, code: refusal?.code ?? '' });
  } else if (++tally.waiting <= LISTED) {
    tally.stragglers.push({ task: head.task, steps: flights.slice(0, 3).map(({ step }) => step ?? 'planning') });
  }
}

/** Opens the gate to the next batch of a gradual release, and gives the part of the page that it is now open to. */
async function letGo({ store }: Runtime, fleet: FleetRecord, page: TaskRecord[], rate: number): Promise<TaskRecord[]> {
  const queued = page.filter((task) => gates(fleet, ownerOf(task)));
  const last = queued.slice(0, Math.ceil((rate * TICK) / 1000)).at(-1);
  if (!last) return page;
  const isDue = ({ created }: TaskRecord) => created <= last.created;
  await changeFleet(store, fleet.id, ({ round, release }, now) => {
    if (round !== fleet.round || !release?.pace) return;
    release.pace.upTo = Math.max(release.pace.upTo, last.created + 1);
    // Time that was lost is not made up for, which would be a burst.
    release.pace.nextAt = Math.max(release.pace.nextAt, now - TICK) + (1000 * queued.filter(isDue).length) / rate;
  });
  return page.filter(isDue);
}

/** One notice for the pause and one for the resume, in that order, however many tasks and rounds there are. */
async function announce(sweeper: Sweeper, fleet: FleetRecord, seen: number): Promise<void> {
  const { store, notifiers } = sweeper.runtime;
  const { id, name, release, told, workflow } = fleet;
  const due: FleetEvent['type'] = release ? 'fleet-resumed' : 'fleet-paused';
  if (notifiers.length === 0 || told === due) return;
  const tasks = Math.max(seen, release ? (await store.read((db) => db.members.scan({ fleet: id }))).length : 0);
  const subject = shortId('subject', store.namespace, id);
  const post = (type: FleetEvent['type'], at: number, { by, reason }: { by?: string; reason?: string }) => {
    const about = { id: shortId('notice', subject, type), subject, at: iso(at), namespace: store.namespace };
    return sweeper.postNotice(workflow.taskQueue, { ...about, type, name, by, reason, tasks });
  };
  if (!told) await post('fleet-paused', fleet.closedAt, fleet);
  if (release) await post('fleet-resumed', release.at, release);
  await changeFleet(store, id, (record) => (record.told = due));
}

async function endPass(sweeper: Sweeper, fleet: FleetRecord, { round, pass, tally }: Sweep): Promise<Swept> {
  await announce(sweeper, fleet, tally.held);
  if (fleet.state === 'releasing') {
    await changeFleet(sweeper.runtime.store, fleet.id, (record) => {
      if (record.round === round) record.state = 'released';
    });
  }
  const sweep = startOf(round, pass + 1);
  const later = Math.min(Math.round((fleet.release ? 500 : 1000) * 1.5 ** pass), 300_000);
  if (!fleet.release) {
    const drained = tally.waiting === 0;
    const summary = summaryOf(fleet, drained ? 'paused' : 'draining', tally);
    return { kind: 'swept', sweep, summary, next: drained ? 'signal' : later };
  }
  const over = tally.waiting === 0 || pass >= LAST_PASS;
  const summary = summaryOf(fleet, over ? 'released' : 'releasing', tally);
  return { kind: 'swept', sweep, summary, next: over ? 'end' : later };
}

function summaryOf(fleet: FleetRecord, state?: FleetSummary['state'], tally?: Tally): FleetSummary {
  const { name, selector, by, reason, release } = fleet;
  return { name, state: state ?? (release ? 'releasing' : 'draining'), ...selector, by, reason, ...tally };
}

export async function wakeAll(sweeper: Sweeper, tasks: string[], atOnce = SHARED.atOnce): Promise<void> {
  const limit = pLimit(atOnce);
  await Promise.all(tasks.map((task) => limit(() => sweeper.wake(task))));
}

const isFull = (tasks: string[]) => tasks.length >= SHARED.tasks || tasks.join('').length >= SHARED.characters;

/** Goes on with a pass for one slice of time. With `handOut`, it leaves the wakes of all pages but the last in that. */
async function slice(sweeper: Sweeper, id: string, given?: Sweep, handOut?: string[]): Promise<Swept> {
  const { runtime } = sweeper;
  const elapsed = runtime.clock.stopwatch();
  for (let sweep = given; ;) {
    const read = await runtime.store.read(async (db) => {
      const fleet = await requireFleet(db, id);
      const current = sweep?.round === fleet.round ? sweep : startOf(fleet.round);
      return { fleet, current, ...(await pageOfTasks(db, current.from, PAGE)), now: db.now };
    });
    const { fleet, current, tasks, damaged, next, now } = read;
    sweep = current;
    if (fleet.workflow.id !== sweeper.workflow)
      return { kind: 'swept', sweep, summary: { ...summaryOf(fleet), movedTo: fleet.workflow.id }, next: 'end' };

    const pace = fleet.release?.pace;
    const wait =
      pace && tasks.some((task) => gates(fleet, ownerOf(task))) ? Math.max(Math.ceil(pace.nextAt - now), 0) : 0;
    const shares = handOut && !pace && next !== undefined;
    // A pass ends only when all its tasks have been woken.
    const mustHandOut = handOut?.length && (!shares || isFull(handOut));
    if (mustHandOut || elapsed() + wait >= SLICE)
      return { kind: 'swept', sweep, summary: summaryOf(fleet), next: wait };
    if (wait > 0) await sleep(runtime.clock, wait);
    const page = pace ? await letGo(runtime, fleet, tasks, pace.rate) : tasks;

    const unreadable = damaged.map(({ task }) => task);
    const due = page.filter((task) => isWokenBySweep(fleet, task, current.pass)).map(({ head }) => head.task);
    // A damaged task that is woken shows its problem, and follows the hold by itself once its row is mended.
    const sleepers = [...due, ...(current.pass === 0 ? unreadable : [])];
    if (shares) handOut.push(...sleepers);
    else await wakeAll(sweeper, sleepers, WAKES_AT_ONCE);
    for (const task of page) count(sweep.tally, fleet, task);
    if (unreadable.length > 0)
      sweep.tally.damaged = [...new Set([...(sweep.tally.damaged ?? []), ...unreadable])].slice(0, LISTED);
    const from = tasks[page.length]?.created ?? next;
    if (from === undefined) return endPass(sweeper, fleet, sweep);
    sweep.from = from;
  }
}

/** One slice of a pass. Doing it twice wakes some tasks twice, which does no harm. */
export async function sweepFleet(sweeper: Sweeper, id: string, given?: Sweep, canShare = false): Promise<Swept> {
  // A worker of 0.1.0 could not replay a workflow that has shared a pass.
  if (!canShare || (await sweeper.runtime.store.read(hasOlderWorker))) return slice(sweeper, id, given);
  const tasks: string[] = [];
  const swept = await slice(sweeper, id, structuredClone(given), tasks);
  if (tasks.length === 0 || swept.next === 'end') return swept;
  const batches = Array.from({ length: Math.ceil(tasks.length / SHARED.batch) }, (_, n) =>
    tasks.slice(n * SHARED.batch, (n + 1) * SHARED.batch),
  );
  return { ...swept, sweep: given ?? startOf(swept.sweep.round), shared: { batches, then: swept.sweep } };
}
