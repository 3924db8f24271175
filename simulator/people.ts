import type { Checkpoint, Hold, HoldOf, Seal } from '../src/protocol/checkpoint';
import { BUILT_IN, FLEET_WORKFLOW, TASK_WORKFLOW } from '../src/protocol/names';
import { hasEnded } from '../src/protocol/status';
import { iso } from '../src/protocol/time';
import type { FleetRecord, TaskRecord } from '../src/store/records';
import { closeGate, openGate } from '../src/engine/gate/fleet-holds';
import { assemble, shownHolds } from '../src/store/tasks';
import type { Cluster } from './cluster';
import type { Intentions } from './intentions';
import type { Provider, Receipt } from './provider';
import { isChild, scripted, undoneBy, type Order } from './script';
import { APPROVERS, type Job, type Workload } from './workload';
import { rootOf, type World } from './world';

interface Command {
  name: string;
  payload: Record<string, unknown>;
}

/**
 * Reviewers and operators. They read the store, as the review page does, and send plain signals. They are slow, repeat
 * themselves and answer too early, but they never say what is untrue.
 */
export class People {
  private readonly sent = new Map<string, Command[]>();
  private readonly visiting = new Set<string>();
  /** The good copies of the checkpoints that were damaged. */
  private readonly copies = new Map<string, Checkpoint>();
  private readonly seals: Seal[] = [];
  private readonly fleets = new Map<string, FleetRecord>();
  private count = 0;

  constructor(
    private readonly world: World,
    private readonly workload: Workload,
    private readonly cluster: Cluster,
    private readonly provider: Provider,
    private readonly intentions: Intentions,
  ) {}

  start({ id, style, script, tags, budget }: Job): void {
    this.intentions.limits.set(id, this.intentions.limits.get(id) ?? { ...budget });
    this.launch(id, { agent: style, input: { script }, tags, budget });
  }

  /** Somebody comes by soon if the task needs anything, and goes on coming for as long as it does. */
  notice(task: string): void {
    const { world } = this;
    const record = world.records.get(task);
    if (!record || this.visiting.has(task) || !this.needsSomeone(record)) return;
    this.visiting.add(task);
    world.clock.after(world.random.spread(2000, world.stormy ? 90_000 : 20_000), () => {
      this.visiting.delete(task);
      this.visit(task);
      this.notice(task);
    });
  }

  hasDamaged(task: string): boolean {
    return this.copies.has(task);
  }

  repaired(task: string): void {
    this.copies.delete(task);
  }

  /** Does something that nobody asked for. */
  async meddle(): Promise<void> {
    const { world, cluster } = this;
    const { random } = world;
    const task = random.pick([...cluster.tasks.values()].filter(({ closure }) => !closure));
    if (!task) return;
    const { id } = task;
    const record = world.records.get(id);

    const busy = Boolean(record?.flights.length);
    if (random.chance(busy ? 0.4 : 0.06)) this.send(id, 'pause', { deadline: this.deadline() });
    if (random.chance(0.15)) this.send(id, 'resume', {});
    if (random.chance(busy ? 0.2 : 0.01)) for (const name of ['pause', 'resume', 'pause']) this.send(id, name, {});
    if (random.chance(0.04)) this.message(id);
    if (random.chance(0.02)) this.send(id, random.pick(['approve', 'budget', 'hello']), { request: 'req-0' });
    if (random.chance(record?.undoable ? 0.06 : 0.01)) this.cancel(id);
    if (random.chance(0.08)) task.historyIsLong = true;
    if (random.chance(0.04)) await this.toggleFleet(random.pick(['', 'red', 'blue']));

    this.repeat(id);
    if (record?.head.seal && world.threatens('wrong checkpoint')) await this.resumeWrongly(record.head.seal);
    if (record?.head.status === 'paused' && world.threatens('damaged checkpoint')) await this.damage(id);
    if (task.closure) return;
    if (world.strikes('reset', id)) {
      task.reset(random.between(0, task.history.length - 1));
      // As docs/reference/operating.md advises: a run that was reset to a quiet point has no reason to ask the store.
      world.clock.after(random.spread(10, 30_000), () => this.deliver(id, 'wake'));
    } else if (world.strikes('restore', id)) {
      task.close({ type: 'terminate' });
      world.clock.after(random.spread(10, 60_000), () => this.restore(id));
    }
  }

  async releaseFleets(): Promise<void> {
    for (const tag of [...this.fleets.keys()]) await this.toggleFleet(tag);
  }

  private needsSomeone(record: TaskRecord): boolean {
    const { status, wait, task, pending } = record.head;
    if (hasEnded(status)) return false;
    if (status === 'paused') return this.copies.has(task) || shownHolds(record).some(isAnswerable);
    return !record.unwinding && (!!wait?.message || pending.some(({ tool }) => tool === BUILT_IN.message));
  }

  private visit(task: string): void {
    const { world, intentions } = this;
    const record = world.records.get(task);
    if (!record || !this.needsSomeone(record)) return;
    const copy = this.copies.get(task);
    if (record.head.status !== 'paused') return this.message(task);
    if (copy && world.random.chance(0.5)) return this.send(task, 'resume', { checkpoint: copy });
    // A cancel is likeliest when a task with something to undo is held.
    if (record.undoable && world.stormy && world.random.chance(0.08)) return this.cancel(task);
    this.repeat(task);
    // One resume lifts every pause and every failure.
    let resumed = false;
    for (const hold of shownHolds(record).filter(isAnswerable)) {
      if (hold.kind === 'approval') this.review(task, hold);
      else if (hold.kind === 'in-doubt') this.resolve(task, hold);
      else if (hold.kind === 'budget') this.raise(hold);
      else if (hold.kind === 'failure' && this.givesUp(hold)) {
        intentions.stopped.add(hold.step ?? task);
        this.send(task, 'reject', { request: hold.request, by: 'ana' });
      } else if (!resumed) {
        resumed = true;
        this.send(task, 'resume', world.random.chance(0.7) ? { checkpoint: record.head.seal } : {});
      }
    }
  }

  private givesUp({ step, reason }: HoldOf<'failure'>): boolean {
    const { random, stormy } = this.world;
    // A child that has ended is not run again, so a resume would only bring its hold back.
    const asked = this.workload.steps.get(step ?? '');
    if (asked && isChild(asked)) return true;
    // Nor is a key that has been undone ever free again.
    if (reason?.includes('give this call a new key')) return true;
    return stormy && random.chance(step && !undoneBy(step) ? 0.2 : 0.5);
  }

  private review(via: string, { request, step, task = via }: HoldOf<'approval'>): void {
    const { random, stormy, records } = this.world;
    const pending = records.get(task)?.head.pending.find(({ name }) => name === step);
    if (pending?.approval?.request !== request) return;
    const input = (pending.effective ?? pending.input) as unknown as Order;
    this.intentions.shown.set(request, { step, input });
    // An undo with no policy asks only because its result was reused.
    const isOpenToAll = undoneBy(step) && !this.workload.gatedUndo;
    // Two people may answer at once, and disagree.
    for (let answers = stormy ? random.between(1, 2) : this.workload.policy.count; answers > 0; answers--) {
      const by = stormy ? random.pick([...APPROVERS, 'ana', 'stranger']) : APPROVERS[answers];
      if (stormy && random.chance(undoneBy(step) ? 0.3 : 0.12)) {
        if (by !== 'stranger' || isOpenToAll) this.intentions.stopped.add(step);
        this.send(via, 'reject', { request, by });
      } else {
        const edit = stormy &&
          !undoneBy(step) &&
          random.chance(0.3) && { input: { ...input, cents: Math.max(input.cents + random.between(-60, 20), 1) } };
        this.send(via, 'approve', { request, by, ...edit });
      }
    }
  }

  private resolve(via: string, { request, step, settlesAt }: HoldOf<'in-doubt'>): void {
    const { world } = this;
    const { random, clock } = world;
    const { order } = this.workload.steps.get(undoneBy(step) ?? scripted(step))?.input as Order;
    const charge = this.provider.find(undoneBy(step) ? 'refunds' : 'charges', order);
    if (charge) {
      const result: Receipt = { id: charge.id, via: 'person' };
      return this.send(via, 'resolve', { request, by: 'ana', applied: true, result });
    }
    // A "no" that does not say when it was sought counts from when it is read, so it is given only once that is safe.
    const undated = clock.now() >= Date.parse(settlesAt) && random.chance(0.5);
    const behind = !undated && world.strikes('skewed client clock', via) ? random.spread(100, 60_000) : 0;
    const retry = world.stormy && random.chance(undoneBy(step) ? 0.3 : 0.1) ? false : undefined;
    if (retry === false) this.intentions.stopped.add(step);
    const at = undated ? undefined : iso(clock.now() - behind);
    this.send(via, 'resolve', { request, by: 'ana', applied: false, at, retry });
  }

  private raise({ name, limit, used, need }: HoldOf<'budget'>): void {
    const limits = this.intentions.limits.get(name) ?? {};
    const [unit, size] = limit === 'steps' ? (['steps', 1] as const) : (['cents', 10_000] as const);
    const room = this.world.random.between(0, unit === 'steps' ? 10 : 200);
    limits[unit] = Math.max(limits[unit] ?? 0, Math.ceil((used + need) / size) + room);
    this.send(name, 'budget', { [unit]: limits[unit] });
  }

  private cancel(task: string): void {
    const { random } = this.world;
    this.intentions.stopped.add(task);
    if (random.chance(0.6)) this.send(task, 'cancel', { undo: random.pick([undefined, true, false, 'unreadable']) });
    else if (this.isListening(task)) this.cluster.tasks.get(task)?.cancel();
  }

  private message(task: string): void {
    this.send(task, 'message', { body: `message ${++this.count}` });
  }

  private deadline(): number | undefined {
    if (this.world.random.chance(0.5)) return undefined;
    this.intentions.hurried = true;
    return this.world.random.spread(1, 10_000);
  }

  private async toggleFleet(tag: string): Promise<void> {
    const { cluster, intentions, world } = this;
    const name = `fleet-${tag || 'all'}`;
    let fleet = this.fleets.get(tag);
    world.note('*', () => `${name} is ${fleet ? 'resumed' : 'paused'}`);
    if (fleet) {
      this.fleets.delete(tag);
      intentions.fleets.delete(name);
      await openGate(cluster.store, fleet.id, { rate: world.random.pick([undefined, 0.1, 2]) });
    } else {
      const hold = { id: cluster.newId('fleet'), taskQueue: 'holdpoint', elapsed: () => 0 };
      fleet = await closeGate(cluster.store, { name, tags: tag ? [tag] : [], deadline: this.deadline() }, hold);
      this.fleets.set(tag, fleet);
      intentions.fleets.set(name, tag);
    }
    const start = { workflowId: fleet.workflow.id, taskQueue: '', args: [{ existing: { id: fleet.id } }] };
    await cluster.temporal.workflow.start(FLEET_WORKFLOW, start);
  }

  private async resumeWrongly(seal: Seal): Promise<void> {
    const { world, cluster } = this;
    const { task } = seal;
    const other = world.random.pick(this.seals.filter((old) => old.task !== task || old.sequence < seal.sequence));
    const edited = () =>
      cluster.store.read(async (db) => {
        const row = await db.checkpoints.get(task, seal.sequence);
        return row && { ...(await assemble(db, row.head, row)), state: 'edited' };
      });
    const checkpoint = (world.random.chance(0.5) ? other : await edited()) ?? { ...seal, digest: 'wrong' };
    this.seals.push(seal);
    if (cluster.tasks.get(task)?.closure) return;
    world.hit('wrong checkpoint', task);
    const reason = `#${++this.count}`;
    this.intentions.badResumes.add(reason);
    this.deliver(task, 'resume', { checkpoint, reason });
  }

  private damage(task: string): Promise<void> {
    const { world, cluster } = this;
    const how = world.random.pick(['deleted', 'edited', 'edited in its log']);
    return cluster.store.write({ gate: 'shared' }, async (db) => {
      const head = world.records.get(task)?.head;
      const row =
        head?.status === 'paused' && !this.copies.has(task) && (await db.checkpoints.get(task, head.sequence));
      if (!row) return;
      this.copies.set(task, await assemble(db, structuredClone(row.head), row));
      this.intentions.damaged.set(task, row.head.seal?.digest);
      world.hit('damaged checkpoint', task, how);
      if (how === 'deleted') db.checkpoints.delete({ task });
      else if (how === 'edited') db.checkpoints.put({ ...row, head: { ...row.head, tags: ['edited'] } });
      else {
        const first = await db.changes.get(task, row.base);
        Object.assign(first?.change.replace?.input ?? {}, { edited: true });
        db.changes.delete({ task, n: row.base });
        if (first) db.changes.put(first);
      }
      this.notice(task);
    });
  }

  private restore(task: string): void {
    const record = this.world.records.get(task);
    const job = this.workload.jobs.find(({ id }) => id === task);
    this.world.note(task, () => 'is restored');
    if (!record && job) this.start(job);
    else if (record && (!hasEnded(record.head.status) || record.outbox.length > 0))
      this.launch(task, { agent: record.head.agent.name, existing: {} });
  }

  private launch(workflowId: string, argument: object): void {
    if (this.cluster.tasks.has(workflowId) && !this.cluster.tasks.get(workflowId)?.closure) return;
    void this.cluster.temporal.workflow.start(TASK_WORKFLOW, { workflowId, taskQueue: '', args: [argument] });
  }

  private send(task: string, name: string, fields: Command['payload']): void {
    const { world } = this;
    // A message with no id that is sent twice is two messages.
    const id = name === 'message' || world.random.chance(0.7) ? `command-${++this.count}` : undefined;
    const reason = name === 'pause' || name === 'resume' ? `#${++this.count}` : undefined;
    const payload = { ...fields, id, reason };
    this.sent.set(task, [...(this.sent.get(task) ?? []).slice(-5), { name, payload }]);
    if (!world.threatens('late command')) return this.deliver(task, name, payload);
    world.clock.after(world.random.spread(1000, 200_000), () => {
      if (this.isListening(task)) world.hit('late command', task, name);
      this.deliver(task, name, payload);
    });
  }

  /** A client tries again, or somebody submits a page that has been open for a while. */
  private repeat(task: string): void {
    const { world } = this;
    const command = world.random.pick(this.sent.get(task) ?? []);
    if (!command || !this.isListening(task) || !world.strikes('repeated command', task, command.name)) return;
    const afresh = command.name !== 'message' && world.random.chance(0.5);
    this.deliver(task, command.name, afresh ? { ...command.payload, id: `command-${++this.count}` } : command.payload);
  }

  private isListening(task: string): boolean {
    return this.cluster.tasks.has(task) && !this.cluster.tasks.get(task)?.closure;
  }

  private deliver(task: string, name: string, payload?: Command['payload']): void {
    if (!this.isListening(task)) return;
    const { arrivals } = this.intentions;
    const { reason, checkpoint } = payload ?? {};
    const last = ++this.count;
    if (typeof reason === 'string') arrivals.set(reason, { first: arrivals.get(reason)?.first ?? last, last });
    this.world.note(task, () => `gets ${name} ${JSON.stringify({ ...payload, checkpoint: checkpoint && '…' })}`);
    this.cluster.tasks.get(task)?.signal(name, payload);
  }
}

/** A shared budget is left to its next period, and a child's pause or failure to whoever looks at the child. */
function isAnswerable(hold: Hold): boolean {
  if (hold.kind === 'budget') return hold.scope === 'task' && hold.name === rootOf(hold.name);
  if (hold.kind === 'operator') return !hold.from && !hold.task;
  return hold.kind === 'failure' ? !hold.task : hold.kind !== 'fleet';
}
