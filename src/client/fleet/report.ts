import type { AuditEntry } from '../../protocol/audit';
import { digest } from '../../protocol/digest';
import { hasEnded } from '../../protocol/status';
import { iso } from '../../protocol/time';
import { isDamage } from '../../store/encoding';
import type { EffectRecord, FleetRecord, MemberRecord, TaskRecord } from '../../store/records';
import { tasksActiveBetween } from '../../store/active-tasks';
import type { Db, Store } from '../../store/store';
import { damageTo, findTask, type DamagedTask } from '../../store/tasks';
import { covers } from '../../engine/gate/fleet-holds';
import type { Link } from '../link';
import { aboutFleet, FleetReader, type FleetHold, type FleetStatus } from './status';
import { findFleet } from './store';

const SLOWEST = 10;

export interface FleetCheck {
  ok: boolean;
  /** How many checkpoints, effects or steps were looked at. */
  checked: number;
  failures: { task: string; step?: string; problem: string }[];
}

export interface FleetReport extends FleetHold {
  state: FleetStatus['state'];
  /** The hold is over, every task answered, and every check passed. */
  ok: boolean;
  tasks: { held: number; resumed: number; refused: number; ended: number; waiting: number };
  /** Milliseconds. Until the gate closed; from then until the last seal; and until the last task went on. */
  times: { freeze: number; drain?: number; total?: number };
  /** Of the calls in flight when the gate closed. `drain` is how much of `took` came after it. */
  slowest: { task: string; step?: string; tool?: string; started: string; took: number; drain: number }[];
  checks: Record<
    'checkpointsValidated' | 'stepsAdmitted' | 'effectsRepeated' | 'stepsSkipped' | 'doubtsOpen',
    FleetCheck
  >;
  /** Tasks that could not be checked, since a record of theirs is damaged. Absent if there are none. */
  damaged?: DamagedTask[];
}

/** All that the store has on one task of the hold. */
interface Evidence {
  fleet: FleetRecord;
  member: MemberRecord;
  task: TaskRecord;
  trail: AuditEntry[];
  ledger: EffectRecord[];
}

type Passage = Pick<Evidence, 'fleet' | 'trail'> & { member: Pick<MemberRecord, 'drained' | 'liftedAt'> };

interface Findings {
  checked: number;
  failures: { step?: string; problem: string }[];
}

function checkpointsValidated({ member, task }: Evidence): Findings {
  const { refusal, sealedAt, liftedAt, validated } = member;
  if (refusal) return { checked: 1, failures: [{ problem: refusal.message }] };
  // A task that never sealed had no checkpoint to validate, and a cancel needs none.
  if (sealedAt === undefined || liftedAt === undefined || (!validated && task.ending === 'cancelled'))
    return { checked: 0, failures: [] };
  return { checked: 1, failures: validated ? [] : [{ problem: 'It went on without a validated checkpoint.' }] };
}

/** Between the gate's closing and its opening to the task, only what was already in flight may have left a trace. */
function stepsAdmitted({ fleet, member, trail }: Passage): Findings {
  const until = member.liftedAt ?? Infinity;
  const early = member.drained.filter(({ started }) => started <= fleet.closedAt);
  const late = new Set(member.drained.filter((call) => !early.includes(call)).map(({ step }) => step));
  for (const entry of trail) {
    const at = Date.parse(entry.at);
    if (at <= fleet.closedAt || at >= until) continue;
    const ran = entry.type === 'completed' && entry.outcome === 'done' && entry.cost !== undefined && !entry.source;
    const step = 'step' in entry ? entry.step : undefined;
    const landed =
      (ran || entry.type === 'planned' || entry.type === 'attempt') && early.every((call) => call.step !== step);
    if (entry.type === 'claimed' || landed) late.add(step);
  }
  const failures = [...late].map((step) => ({ step, problem: 'It was admitted after the gate closed.' }));
  return { checked: early.length + late.size, failures };
}

function effectsRepeated({ fleet, trail, ledger }: Evidence): Findings {
  const failures: Findings['failures'] = [];
  const done = new Set<string>();
  for (const entry of trail) {
    if (entry.type === 'completed' && entry.outcome === 'done' && entry.key) done.add(entry.key);
    if (entry.type === 'claimed' && done.has(entry.key) && Date.parse(entry.at) >= fleet.closedAt)
      failures.push({ step: entry.step, problem: 'Its key was claimed again after it was done.' });
  }
  for (const { step, applied, evidence } of ledger) {
    // A provider that deduplicates answers each attempt alike, and a person or a lookup may report the very same attempt.
    const second = evidence.some(({ at, claim, contradicts, result }) => {
      if (at < fleet.closedAt || !applied || claim === applied.claim) return false;
      return contradicts || (applied.source === 'call' && digest(result) !== digest(applied.result));
    });
    if (second) failures.push({ step, problem: 'The ledger has two attempts that both succeeded.' });
  }
  return { checked: ledger.length, failures };
}

function stepsSkipped({ member, task, trail }: Evidence): Findings {
  if (task.pruned !== undefined) return { checked: 0, failures: [] };
  const owed = new Set([...(member.pending ?? []), ...member.drained.flatMap(({ step }) => step ?? [])]);
  const checked = owed.size;
  for (const entry of trail) if (entry.type === 'completed') owed.delete(entry.step);
  for (const { name } of task.head.pending) owed.delete(name);
  const problem = 'It was pending at the pause, and is now neither pending nor completed.';
  return { checked, failures: [...owed].map((step) => ({ step, problem })) };
}

function doubtsOpen({ task, ledger }: Evidence): Findings {
  const doubts = task.head.pending.filter(({ doubt }) => doubt);
  const failures = doubts.map(({ name }) => ({ step: name, problem: 'An attempt has no known outcome.' }));
  return { checked: ledger.length, failures };
}

const CHECKS = { checkpointsValidated, stepsAdmitted, effectsRepeated, stepsSkipped, doubtsOpen };

function fateOf({ member, task }: Evidence): Exclude<keyof FleetReport['tasks'], 'held'> {
  if (member.liftedAt !== undefined) return 'resumed';
  if (hasEnded(task.head.status)) return 'ended';
  return member.refusal ? 'refused' : 'waiting';
}

type OnDamaged = (task: DamagedTask) => void;

/** Reads one task's records in one snapshot, since it may be running again. Damage to them leaves only that task out. */
function readAbout<T>(store: Store, task: string, onDamaged: OnDamaged, read: (db: Db) => Promise<T>) {
  return store.read(read).catch((error: unknown) => {
    if (!isDamage(error)) throw error;
    onDamaged(damageTo(task, 'history', error));
    return undefined;
  });
}

/** The gate itself writes the members, so a task that got past it would be none of them. */
async function* outsiders(
  store: Store,
  fleet: FleetRecord,
  onDamaged: OnDamaged,
): AsyncGenerator<Passage & { id: string }> {
  const openedAt = fleet.release?.at ?? Infinity;
  for await (const task of tasksActiveBetween(store, fleet.closedAt, openedAt)) {
    if (!covers(fleet.selector, task)) continue;
    const id = task.head.task;
    const trail = await readAbout(store, id, onDamaged, async (db) =>
      (await db.members.get(fleet.id, id)) ? undefined : db.audit.find({ task: id }),
    );
    if (trail) yield { id, fleet, trail, member: { drained: [], liftedAt: openedAt } };
  }
}

export async function reportOn(link: Link, name: string): Promise<FleetReport> {
  const { store, fleet } = await findFleet(link, name);
  const { state, stragglers, damaged = [] } = await new FleetReader(link, store, fleet.id).read();
  const onDamaged: OnDamaged = (found) => damaged.some(({ task }) => task === found.task) || damaged.push(found);
  const names = Object.keys(CHECKS) as (keyof typeof CHECKS)[];
  const passed = (): FleetCheck => ({ ok: true, checked: 0, failures: [] });
  const checks = Object.fromEntries(names.map((check) => [check, passed()])) as FleetReport['checks'];
  const tasks = { held: 0, resumed: 0, refused: 0, ended: 0, waiting: 0 };
  const calls: FleetReport['slowest'] = [];
  let [drainedAt, endedAt] = [fleet.closedAt, fleet.release?.at ?? 0];
  function add(check: FleetCheck, task: string, { checked, failures }: Findings): void {
    check.checked += checked;
    check.failures.push(...failures.map((failure) => ({ task, ...failure })));
    check.ok &&= failures.length === 0;
  }

  for (const { key } of await store.read((db) => db.members.scan({ fleet: fleet.id }))) {
    const id = String(key.task);
    const records = await readAbout(store, id, onDamaged, async (db) => ({
      task: await findTask(db, id),
      member: await db.members.get(fleet.id, id),
      trail: await db.audit.find({ task: id }),
      ledger: await db.effects.find({ task: id }),
    }));
    if (!records) {
      tasks.held++;
      continue;
    }
    const { member, task, trail, ledger } = records;
    if (!member || !task) continue;
    const evidence = { fleet, member, task, trail, ledger };
    tasks.held++;
    tasks[fateOf(evidence)]++;
    for (const check of names) add(checks[check], id, CHECKS[check](evidence));
    for (const { step, tool, started, ended } of member.drained) {
      if (ended !== undefined)
        calls.push({
          task: id,
          step,
          tool,
          started: iso(started),
          took: ended - started,
          drain: ended - fleet.closedAt,
        });
    }
    if (task.created <= fleet.closedAt) drainedAt = Math.max(drainedAt, member.sealedAt ?? Infinity);
    endedAt = Math.max(endedAt, member.liftedAt ?? 0);
  }
  for await (const outsider of outsiders(store, fleet, onDamaged))
    add(checks.stepsAdmitted, outsider.id, stepsAdmitted(outsider));

  const since = (time: number, known: boolean) => (known && time < Infinity ? time - fleet.closedAt : undefined);
  const over = state === 'released';
  return {
    ...aboutFleet(fleet),
    state,
    ok: over && stragglers.length + damaged.length === 0 && names.every((check) => checks[check].ok),
    tasks,
    times: {
      freeze: fleet.freeze,
      drain: since(drainedAt, state !== 'draining'),
      total: since(endedAt + Math.round(fleet.freeze), over),
    },
    slowest: calls.sort((a, b) => b.drain - a.drain).slice(0, SLOWEST),
    checks,
    ...(damaged.length > 0 && { damaged }),
  };
}
