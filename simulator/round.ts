import { isDeepStrictEqual } from 'node:util';
import type { PayloadCodec } from '@temporalio/common';
import type { Agent } from '../src';
import type { AuditEntry } from '../src/protocol/audit';
import { noSpend } from '../src/protocol/budget';
import type { Reply } from '../src/protocol/calls';
import type { Checkpoint } from '../src/protocol/checkpoint';
import type { Swept } from '../src/protocol/fleet';
import { hasEnded } from '../src/protocol/status';
import { currentCheckpoint } from '../src/store/tasks';
import { overTheWire } from '../src/testing/memory/activity';
import { openDatabase, type Database } from '../src/testing/memory/runner';
import { checkpointOf } from '../src/workflows/queries';
import { createAgents, LAST_VERSION } from './agents';
import { Checkers } from './checkers';
import { Cluster } from './cluster';
import type { CodeCall, Commit, Execution, Mishap, Point } from './execution';
import { describeExecution, mishapAt } from './faults';
import { Intentions } from './intentions';
import { People } from './people';
import { Provider } from './provider';
import { Random } from './random';
import { CheckedWorkflow } from './scheduler-checks';
import { cornerOf, describeEntry } from './trail';
import { judge } from './verdict';
import type { Worker } from './worker';
import { createWorkload, type Workload } from './workload';
import { ENGINE, World, type Counts, type Violation } from './world';

const START = Date.UTC(2030, 0, 1);
/** How long tasks have to finish once the faults have stopped, on the virtual clock. */
const CALM = 6 * 3_600_000;

const passThrough: PayloadCodec = { encode: async (payloads) => payloads, decode: async (payloads) => payloads };

export interface RoundResult {
  faults: Counts;
  reached: Counts;
  tasks: number;
  charges: number;
  refunds: number;
  commits: number;
  violation?: Violation;
  transcript?: World['transcript'];
}

/** One small world: a few workers and tasks on a store of their own, a storm of faults, and then a calm. */
class Round extends Cluster {
  private readonly intentions = new Intentions();
  private readonly checkers: Checkers;
  private readonly provider: Provider;
  private readonly people: People;
  private readonly skewed = new Set<Worker>();
  private version = 1;
  private ended = 0;
  private agents: Agent[];

  constructor(
    database: Database,
    private readonly world: World,
    private readonly workload: Workload,
  ) {
    super(database, {
      codecs: workload.codec ? [passThrough] : undefined,
      notifiers: workload.notices ? [() => undefined] : [],
    });
    this.checkers = new Checkers(world, workload, this.intentions, START);
    this.provider = new Provider(world, this.checkers);
    this.people = new People(world, workload, this, this.provider, this.intentions);
    this.agents = createAgents(this.version, world, workload, this.provider);
  }

  async play(): Promise<RoundResult> {
    const { world } = this;
    // One of the engine's own assertions has failed, or the simulator has.
    await this.stormAndCalm().catch((error: Error) => {
      world.fail(ENGINE, /in task (\S+):/.exec(error.message)?.[1] ?? '*', error.stack ?? error.message);
    });
    const { faults, reached, complaint, transcript, records } = world;
    // A transaction that throws every time leaves its task stuck, and it is the throw that needs mending.
    const violation =
      world.violation?.of === 'promise 6' ? (complaint ?? world.violation) : (world.violation ?? complaint);
    const { charges, refunds } = this.provider;
    const counts = { tasks: records.size, charges: charges.length, refunds: refunds.length, commits: this.commits };
    return { faults, reached, violation, transcript, ...counts };
  }

  override createWorkflow(id: string, start: unknown): CheckedWorkflow {
    return new CheckedWorkflow(this, id, start, this.world);
  }

  /** Temporal's clock is not the store's, so a workflow's timer may seem early or late. */
  override after(millis: number, callback: () => void): () => void {
    const { world } = this;
    if (!world.threatens('skewed timer')) return super.after(millis, callback);
    const skew = world.random.spread(10, 20_000) * (millis > 1 ? world.random.pick([-1, 1]) : 1);
    return super.after(Math.max(millis + skew, 1), () => world.hit('skewed timer', '*') && callback());
  }

  protected override choose(workers: Worker[]): Worker | undefined {
    return this.world.random.pick(workers);
  }

  protected override meet(point: Point): Mishap {
    return mishapAt(point, this.world, this, () => this.inBackground(() => this.startWorker()));
  }

  protected override onCommit(execution: Execution, commit: Commit): void {
    const { world, people } = this;
    for (const entry of commit.entries) this.onEntry(execution, entry);
    this.checkers.onCommit(execution, commit);
    for (const record of commit.tasks) world.records.set(record.head.task, record);
    for (const entry of commit.entries)
      for (const checks of [this.checkers.order, this.checkers.undo]) checks.onEntry(entry);
    for (const { head } of commit.tasks) people.notice(head.task);
  }

  protected override onCode(execution: Execution, code: CodeCall): void {
    const { worker } = execution;
    this.world.note(code.task, () => `${describeExecution(execution)} calls the ${code.kind}`);
    if (this.skewed.delete(worker)) this.world.hit('skewed worker clock', code.task, worker.name);
    this.provider.caller = worker;
    this.checkers.onCode(execution, code);
  }

  protected override onReply({ activity, interrupt }: Execution, reply: Reply | Swept): void {
    const { workflow: task, call } = activity;
    if (interrupt.signal.aborted && !this.intentions.hurried)
      this.world.fail('promise 2', task, 'A step was interrupted, though no pause had a deadline.');
    if (reply.kind !== 'done' || call.kind !== 'command') return;
    if (reply.verdict?.outcome === 'forwarded') this.world.reach('forwarded');
    if (call.signal.name === 'pause' && reply.verdict?.outcome !== 'refused')
      this.checkers.onPaused(task, call.signal.payload);
  }

  protected override onWarning({ activity }: Execution, message: string): void {
    if (message.includes('ruled out')) this.world.complain(activity.workflow, message);
  }

  protected override onError({ activity }: Execution, error: unknown): void {
    this.world.complain(activity.workflow, `It threw, with no fault to cause it: ${(error as Error).stack}`);
  }

  private onEntry(execution: Execution, entry: AuditEntry): void {
    this.world.note(entry.task, () => `${describeExecution(execution)} commits: ${describeEntry(entry)}`);
    const corner = cornerOf(entry);
    if (corner) this.world.reach(corner);
    const { call, awaited } = execution.activity;
    if (entry.type === 'claimed' && !('step' in call && call.step === entry.step)) this.world.reach('effect chained');
    if (entry.type === 'completed' && call.kind === 'step' && !awaited) this.world.reach('recorded though timed out');
    if (entry.type === 'sealed' && hasEnded(entry.status)) this.ended++;
    if (entry.type === 'repaired') this.people.repaired(entry.task);
    if (entry.type === 'sealed' && this.world.random.chance(0.1))
      this.clock.after(1000, () => this.inBackground(() => this.compareQuery(entry.task)));
  }

  private async stormAndCalm(): Promise<void> {
    const { world, workload, clock, people } = this;
    const { random } = world;
    for (const { id, style, script } of workload.jobs) world.note(id, () => `is a ${style}: ${JSON.stringify(script)}`);
    await this.setUp();
    const every = (least: number, most: number, action: () => Promise<unknown>) =>
      clock.after(random.spread(least, most), () => {
        if (!world.stormy) return;
        this.inBackground(action);
        every(least, most, action);
      });
    const meddling = random.pick([2000, 10_000, 30_000, 100_000]);
    every(meddling / 2, meddling * 4, () => people.meddle());
    every(20_000, 1_200_000, () => this.deploy());

    await this.runUntil(
      START + workload.storm,
      () => this.ended >= workload.jobs.length && this.unfinished().length === 0,
    );
    world.stormy = false;
    world.note('*', () => 'the faults stop');
    await people.releaseFleets();
    await this.runUntil(clock.now() + CALM, () => false);
    await this.judge();
  }

  private async setUp(): Promise<void> {
    const { workload, clock, people } = this;
    for (let n = 0; n < workload.workers; n++) await this.startWorker();
    for (const job of workload.jobs) clock.after(job.startsAfter, () => people.start(job));
    if (!workload.sharedBudget) return;
    const { cents, period } = workload.sharedBudget;
    const terms = { name: 'shared', selector: { tags: ['capped'] }, limits: { micros: cents * 10_000 }, period };
    const fresh = { start: START, since: START, window: 0, spent: noSpend(), changed: { at: START } };
    await this.store.write({ gate: 'exclusive' }, (db) => db.budgets.put({ ...terms, ...fresh }));
  }

  private async startWorker(): Promise<void> {
    const { world } = this;
    const worker = await this.addWorker(this.agents);
    if (this.workload.hasty) worker.runtime.paces.get = () => 0;
    // It counts as a fault once the worker has timed something with it.
    if (!world.threatens('skewed worker clock')) return;
    worker.rate = world.random.pick([0.98, 1.02, 1.3]);
    this.skewed.add(worker);
  }

  /** A rolling deploy, in which the old code serves beside the new for a while. */
  private async deploy(): Promise<void> {
    const { world } = this;
    if (this.version === LAST_VERSION) return;
    this.agents = createAgents(++this.version, world, this.workload, this.provider);
    world.note('*', () => `version ${this.version} is deployed`);
    for (const worker of this.workers) {
      this.clock.after(world.random.spread(100, 60_000), () => {
        if (worker.state === 'dead' || worker.draining) return;
        this.retire(worker);
        this.inBackground(() => this.startWorker());
      });
    }
    await this.startWorker();
  }

  private async runUntil(end: number, isOver: () => boolean): Promise<void> {
    const { clock, world } = this;
    for (await this.idle(); !world.violation && clock.next <= end && !isOver(); await this.idle()) clock.tick();
  }

  private unfinished(): string[] {
    const { records } = this.world;
    const ids = new Set([...this.workload.jobs.map(({ id }) => id), ...records.keys()]);
    return [...ids].filter(
      (id) => !hasEnded(records.get(id)?.head.status ?? 'running') || !this.tasks.get(id)?.closure,
    );
  }

  /** What the `checkpoint` query gives for a task at rest is what the store has. */
  private async compareQuery(id: string): Promise<void> {
    await this.store.read(async (db) => {
      const [task, record] = [this.tasks.get(id), this.world.records.get(id)];
      if (!task?.isParked || task.state.known?.revision !== record?.revision || !record) return;
      const { verdicts: _, problem: __, ...queried } = checkpointOf(task.state, id, task.agent);
      if (this.people.hasDamaged(id) || queried.omitted) return;
      this.world.reach('query compared with the store');
      if (!isDeepStrictEqual(overTheWire(queried), overTheWire(await currentCheckpoint(db, record))))
        this.world.fail('promise 2', id, 'The query and the store give different checkpoints.');
    });
  }

  private async judge(): Promise<void> {
    const { world, workload, intentions } = this;
    // The deepest, since a parent only waits for its child.
    const [stuck] = this.unfinished().sort((a, b) => b.length - a.length);
    if (stuck) {
      const { status, holds = [], pending = [] } = world.records.get(stuck)?.head ?? {};
      const state = JSON.stringify({ status, holds, pending: pending.map(({ input: _, key: __, ...step }) => step) });
      world.fail('promise 6', stuck, `It has not finished, hours after the last fault: ${state}`);
    }
    if (this.clock.next < Infinity) world.fail('promise 6', '*', 'Every task has ended, and something still runs.');
    if (world.violation) return;
    const checkpoints = new Map<string, Checkpoint>();
    await this.store.read(async (db) => {
      for (const record of await db.tasks.find())
        checkpoints.set(record.head.task, await currentCheckpoint(db, record));
    });
    judge({
      world,
      workload,
      intentions,
      checkpoints,
      ledger: await this.store.read((db) => db.effects.find()),
      charges: this.provider.charges,
      checkers: this.checkers,
    });
  }
}

/** Plays one round. The seed and the round's number fix all that happens in it. */
export async function playRound(seed: number, n: number, transcribe = false): Promise<RoundResult> {
  const random = new Random(seed, n);
  const database = await openDatabase(START);
  const round = new Round(
    database,
    new World(random, database.clock, transcribe ? [] : undefined),
    createWorkload(random),
  );
  try {
    return await round.play();
  } finally {
    await round.close();
  }
}
