import { isDeepStrictEqual } from 'node:util';
import type { AuditEntry } from '../src/protocol/audit';
import type { ActivityCall, Fence, Signal } from '../src/protocol/calls';
import type { Checkpoint, Hold } from '../src/protocol/checkpoint';
import { digest } from '../src/protocol/digest';
import type { TaskRecord } from '../src/store/records';
import type { CodeCall, Commit, Execution } from './execution';
import type { Intentions } from './intentions';
import { OrderChecks } from './order-checks';
import type { Charge, Request } from './provider';
import { isPurchase, scripted, undoneBy, type Order } from './script';
import { UndoChecks } from './undo-checks';
import { GATED_ABOVE, type Workload } from './workload';
import { rootOf, type World } from './world';

// These judge a round as it goes. They call none of the engine's rules: they compare what the provider is asked to do,
// and what code is let run, with what people asked for and with what the store held at the time.

const stopsTask = (hold: Hold) => !hold.task && hold.kind !== 'approval' && hold.kind !== 'in-doubt';
const isOwn = (hold: Hold) => hold.kind !== 'fleet' && !(hold.kind === 'operator' && hold.from);

/** The fields of all the commands that people send. */
type Payload = Partial<
  Record<'reason' | 'request' | 'by' | 'body', string> & { input: Order; checkpoint: Checkpoint; undo: unknown }
>;

export class Checkers {
  /** The messages that each task has accepted, in order. */
  readonly messages = new Map<string, string[]>();
  readonly order: OrderChecks;
  readonly undo: UndoChecks;
  private readonly charges: Charge[] = [];
  private readonly keys = new Map<string, string>();
  /** Why each execution's latest admission should not have happened, if it should not. */
  private readonly barred = new WeakMap<Execution, [of: string, why: string] | undefined>();
  /** For each task: the run that opened it last, and the latest of that run's calls to reach the store. */
  private readonly owners = new Map<string, Fence & { run: string }>();
  private readonly lastPause = new Map<string, number>();
  private readonly approvals = new Map<string, { by: string; request: string; input?: Order }[]>();
  private readonly ended = new Map<string, string>();
  private readonly calls = new Map<string, number>();
  /** The periods of the shared budget in which each step has claimed its key. */
  private readonly periods = new Map<string, Set<number>>();

  constructor(
    private readonly world: World,
    private readonly workload: Workload,
    private readonly intentions: Intentions,
    private readonly started: number,
  ) {
    this.order = new OrderChecks(world, workload);
    this.undo = new UndoChecks(world, workload, intentions, this.charges);
  }

  /** Called before `world.records` has the commit. */
  onCommit(execution: Execution, { entries, tasks }: Commit): void {
    const { workflow: task, run, call } = execution.activity;
    const after = [...tasks].find(({ head }) => head.task === task);
    if (!after || call.kind === 'sweep') return;
    const before = this.world.records.get(task);
    const own = (record?: TaskRecord) => record?.flights.find(({ holder }) => holder === execution.id);
    if (own(after) && !isDeepStrictEqual(own(after), own(before)))
      this.barred.set(execution, before && this.whyBarred(before, run, call));

    const owner = this.owners.get(task);
    if (owner?.run === run ? call.dispatch >= owner.dispatch : call.kind === 'open')
      this.owners.set(task, { run, dispatch: call.dispatch, flying: call.flying });
    if (after.head.seal && after.flights.length > 0)
      this.world.fail('promise 2', task, 'It sealed a checkpoint while a step was running.');
    const payload = call.kind === 'command' ? (JSON.parse(call.signal.payload ?? '{}') as Payload) : {};
    // A crowded inbox hands over several messages at once.
    const signals = call.kind === 'command' ? [call.signal, ...(call.more ?? [])] : [];
    for (const entry of entries) {
      if (entry.type === 'message') this.onMessage(entry, signals);
      else this.onEntry(entry, payload);
    }
    if (entries.some((entry) => entry.type === 'planned' && entry.next === 'fail')) this.intentions.ending.add(task);
    if (call.kind === 'command' && entries.some(({ type }) => type === 'cancelled')) {
      const { ending, kept, forsaken } = this.intentions;
      if (call.signal.name === 'cancel' || call.signal.name === 'reject') ending.add(task);
      if (payload.undo === false) kept.add(task);
      if (call.signal.name === 'reject' && before?.unwinding) forsaken.add(task);
    }
    if (call.kind === 'command' && call.signal.name === 'resume' && !after.ending)
      this.onResume(task, entries, payload);
  }

  onPaused(task: string, payload = '{}'): void {
    const { reason = '' } = JSON.parse(payload) as Payload;
    const arrived = this.intentions.arrivals.get(reason)?.first ?? 0;
    this.lastPause.set(task, Math.max(this.lastPause.get(task) ?? 0, arrived));
  }

  onCode(execution: Execution, { kind, task, step }: CodeCall): void {
    const { world } = this;
    const what = step ? `The ${kind} of ${step}` : 'The plan';
    if (!this.barred.has(execution)) return world.fail('promise 5', task, `${what} began with no admission.`);
    const { run, call } = execution.activity;
    const stored = world.records.get(task);
    // A plan may begin inside the transaction that records a step and admits it, when nothing else can have committed.
    const isInside = kind === 'plan' && stored?.flights.some(({ holder, step }) => holder === execution.id && step);
    if (isInside) world.reach('planned inside a transaction');
    const barred =
      isInside && stored && call.kind !== 'sweep' ? this.whyBarred(stored, run, call) : this.barred.get(execution);
    const [of, why] = barred ?? [];
    if (of) world.fail(of, task, `${what} was admitted although ${why}.`);
    // No budget stops an undo, or the settling of a doubt before one.
    if (kind === 'lookup' || undoneBy(step ?? '') || (kind === 'effect' && world.records.get(task)?.unwinding)) return;
    const root = rootOf(task);
    const [calls, limit = Infinity] = [(this.calls.get(root) ?? 0) + 1, this.intentions.limits.get(root)?.steps];
    this.calls.set(root, calls);
    if (calls > limit) world.fail('budgets', task, `${what} is call ${calls}, and the limit is ${limit}.`);
  }

  onRequest({ task, step, key, input }: Request): void {
    const { world, workload } = this;
    const asked = workload.steps.get(scripted(step));
    if (!asked || !isPurchase(asked)) return world.fail('promise 2', task, `No script has a purchase ${step}.`);
    const keyed = asked.tool === 'shared' ? input.order : step;
    if ((this.keys.get(keyed) ?? key) !== key) world.fail('promise 1', task, `The key of ${step} changed.`);
    this.keys.set(keyed, key);
    if (input.cents > asked.input.cents) world.fail('promise 4', task, `${step} ran with an edit that is not allowed.`);
    if (asked.input.cents <= GATED_ABOVE) return;
    const given = this.approvals.get(step)?.filter((approval) => isDeepStrictEqual(approval.input, input));
    const people = new Set(
      given?.map(({ by }) => by).filter((by) => (workload.policy.approvers as string[]).includes(by)),
    );
    if (people.size < workload.policy.count)
      world.fail('promise 4', task, `${step} ran as ${JSON.stringify(input)}, which ${people.size} people approved.`);
  }

  onCharge(charge: Charge): void {
    const { world, workload } = this;
    const { task, step, input } = charge;
    if (this.charges.some((other) => other.input.order === input.order))
      world.fail('promise 1', task, `Order ${input.order} was charged twice.`);
    this.charges.push(charge);

    // Which task pays for an order with a business key is not known yet, so those are judged at the end.
    const total = (counts: (charge: Charge) => boolean) =>
      this.charges.reduce(
        (sum, one) => sum + (one.input.order === scripted(one.step) && counts(one) ? one.input.cents : 0),
        0,
      );
    const root = rootOf(task);
    const [spent, limit = Infinity] = [
      total((one) => rootOf(one.task) === root),
      this.intentions.limits.get(root)?.cents,
    ];
    if (spent > limit) world.fail('budgets', task, `${spent} cents were charged, and the limit is ${limit}.`);

    // A purchase that was tried in two periods may count in either.
    const periodOf = (name: string) => [...(this.periods.get(name) ?? [])].join();
    const shared = total((one) => this.hasTag(one.task, 'capped') && periodOf(one.step) === periodOf(step));
    if (this.periods.get(step)?.size === 1 && shared > (workload.sharedBudget?.cents ?? Infinity))
      world.fail('budgets', task, `${shared} cents were charged in one period of the shared budget.`);
  }

  private hasTag(task: string, tag: string): boolean {
    return this.workload.jobs.some(({ id, tags }) => id === rootOf(task) && tags.includes(tag));
  }

  private whyBarred(
    { head, ancestors, ending, unwinding }: TaskRecord,
    run: string,
    call: ActivityCall,
  ): [string, string] | undefined {
    const { task } = head;
    if (this.intentions.damaged.has(task)) return ['promise 3', 'its checkpoint was damaged'];
    const hold = head.holds.find(stopsTask);
    if (hold ?? ending ?? head.status === 'paused')
      return ['promise 5', `it was stopped (${hold?.kind ?? head.status})`];
    for (const [name, tag] of this.intentions.fleets)
      if (!tag || this.hasTag(task, tag)) return ['promise 5', `${name} was closed`];
    for (const { task: id } of ancestors) {
      const ancestor = this.world.records.get(id);
      const stops = (hold: Hold) => stopsTask(hold) && isOwn(hold) && !(unwinding && hold.kind === 'budget');
      if (ancestor?.ending ?? ancestor?.head.holds.some(stops)) return ['promise 5', `${id} was stopped`];
    }
    const owner = this.owners.get(task);
    if (owner && (owner.run !== run || (call.dispatch < owner.dispatch && !owner.flying.includes(call.dispatch))))
      return ['rule 10', `the store had heard that dispatch ${call.dispatch} was given up`];
    if (call.kind === 'step' && this.ended.has(call.step) && head.pending.some(({ name }) => name === call.step))
      return ['promise 2', 'the step had already ended'];
    return undefined;
  }

  private onResume(task: string, entries: AuditEntry[], { reason = '', checkpoint }: Payload): void {
    const { badResumes, arrivals, damaged } = this.intentions;
    if (!badResumes.has(reason) && checkpoint?.seal?.digest === damaged.get(task)) damaged.delete(task);
    const lifted = entries.flatMap((entry) => (entry.type === 'lifted' ? entry.hold : []));
    if (badResumes.has(reason) && lifted.some((hold) => hold.kind === 'operator' && !hold.from))
      this.world.fail('promise 3', task, `Resume ${reason} was taken with a checkpoint that is not the task's.`);
    const overtaken = (arrivals.get(reason)?.last ?? 0) < (this.lastPause.get(task) ?? 0);
    if (overtaken && lifted.some((hold) => hold.kind === 'operator' && !hold.from && !hold.restored))
      this.world.fail('promise 5', task, `Resume ${reason} lifted a pause that came after it.`);
  }

  private onMessage({ task, fingerprint }: Extract<AuditEntry, { type: 'message' }>, signals: Signal[]): void {
    const bodies = signals.map(({ payload = '{}' }) => String((JSON.parse(payload) as Payload).body));
    const body = bodies.find((body) => digest(body) === fingerprint) ?? 'a message that nobody sent';
    this.messages.set(task, [...(this.messages.get(task) ?? []), body]);
  }

  private onEntry(entry: AuditEntry, { request = '', by = '', input }: Payload): void {
    const { world, workload } = this;
    const { task } = entry;
    if (entry.type === 'claimed') {
      const period = Math.floor((world.clock.now() - this.started) / (workload.sharedBudget?.period ?? Infinity));
      this.periods.set(entry.step, (this.periods.get(entry.step) ?? new Set<number>()).add(period));
    }
    if (entry.type === 'completed') {
      if (this.ended.has(entry.step)) world.fail('promise 2', task, `${entry.step} ended twice.`);
      this.ended.set(entry.step, entry.outcome);
    }
    if (entry.type !== 'approved' && entry.type !== 'rejected') return;
    const given = this.approvals.get(entry.step) ?? [];
    const people = new Set(given.filter((one) => one.request === entry.request).map((one) => one.by));
    // With `staleAfter`, an approval may have lapsed, and the request then needs one more.
    if (this.ended.has(entry.step) || (people.size >= workload.policy.count && !workload.policy.staleAfter))
      world.fail('promise 4', task, `A second verdict on ${entry.step} won.`);
    const shown = this.intentions.shown.get(request);
    if (entry.type === 'approved' && shown?.step === entry.step)
      this.approvals.set(entry.step, [...given, { by, request: entry.request, input: input ?? shown.input }]);
  }
}
