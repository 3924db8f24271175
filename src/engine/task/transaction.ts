import type { Agent } from '../../agent/agent';
import type { TaskId } from '../../agent/prepare';
import { nextEntry, type Actor, type AuditEntry, type AuditEvent } from '../../protocol/audit';
import type { ActivityCall } from '../../protocol/calls';
import type { Head, Hold, PendingStep } from '../../protocol/checkpoint';
import { shortId } from '../../protocol/digest';
import { needsFormat2 } from '../../protocol/format';
import type { EventBody } from '../../protocol/events';
import type { Change } from '../../protocol/inventory';
import type { TaskEvent } from '../../protocol/notice';
import { holdId, isRequest } from '../../protocol/status';
import { hasTenant, tenantOf } from '../../protocol/tenant';
import { iso } from '../../protocol/time';
import { Log } from '../../store/log';
import type { OutboxMessage, StoredEvent, TaskRecord } from '../../store/records';
import type { Db } from '../../store/store';
import type { Execution } from '../runtime';
import type { Gate } from '../gate/load';
import { ownerOf, type Event, type Owner, type Transaction } from '../transaction';
import type { Journal } from '../../agent/function/journal';

/** What bears on a task from outside it. */
export interface Surroundings extends Gate {
  ancestors: TaskRecord[];
}

type Undated<H> = H extends Hold ? Omit<H, 'since'> : never;

/** One transaction on one task, which is locked while it lasts. All that it does commits together, or not at all. */
export class TaskTransaction implements Transaction {
  /** What it has added to the audit trail. */
  readonly entries: AuditEntry[] = [];
  readonly events: Event[] = [];
  /** What readers of the task's events will be told. */
  readonly published: StoredEvent[] = [];
  readonly owner: Owner;

  constructor(
    readonly execution: Execution,
    readonly call: ActivityCall,
    readonly db: Db,
    readonly task: TaskRecord,
    public log: Log,
    readonly surroundings: Surroundings,
    /** False when an earlier try could not write a checkpoint. The task then stays `draining`. */
    readonly maySeal = true,
  ) {
    this.owner = ownerOf(task);
  }

  get worker(): string {
    return this.execution.runtime.id;
  }

  /** What the stored checkpoint holds, if it has been validated in this transaction. */
  get validated(): string | undefined {
    return this.events.findLast((event) => event.type === 'validated')?.state;
  }

  get head(): Head {
    return this.task.head;
  }

  get now(): number {
    return this.db.now;
  }

  get id(): { namespace: string; task: string } {
    return { namespace: this.execution.runtime.store.namespace, task: this.execution.task };
  }

  /** What keys are made of. */
  get keying(): TaskId {
    return { ...this.id, scope: this.head.scope };
  }

  /** This worker's code for the task's agent, of whatever version. */
  get agent(): Agent | undefined {
    return this.execution.runtime.agents.get(this.head.agent.name);
  }

  step(name: string | undefined): PendingStep | undefined {
    return this.head.pending.find((step) => step.name === name);
  }

  /** What a function is replayed against, as of now. */
  journal(): Journal {
    const { task, pending, sequence: seals } = this.head;
    const { input, completed, artifacts, conversation } = this.log.inventory;
    const memory = { owner: this.log, seals };
    return {
      task,
      ...tenantOf(this.head),
      input,
      artifacts,
      conversation,
      completed,
      length: completed.length,
      pending,
      memory,
    };
  }

  audit(event: AuditEvent, actor: Actor = {}): void {
    const entry = nextEntry(this.task.audit, this.execution.task, iso(this.now), event, actor);
    this.task.audit = { entries: entry.n, hash: entry.hash };
    this.entries.push(entry);
    this.db.audit.put(entry);
  }

  change(change: Change): void {
    const n = this.task.changes++;
    if (change.replace) {
      this.task.base = n;
      this.log = new Log(n);
    }
    this.log.add(change);
    if ((change.replace?.completed ?? [change.completed]).some((step) => step && needsFormat2(step)))
      this.head.format = 2;
    this.db.changes.put({ task: this.execution.task, n, change });
  }

  /** Raises the task's format if it has come to need that. It never goes back. */
  raiseFormat(): void {
    const { head } = this;
    if (head.format === 1 && [head, ...head.holds, ...head.pending].some(needsFormat2)) head.format = 2;
  }

  /** Whether a worker that knows only format 1 is running one of the task's calls. */
  get runsOnOlderWorker(): boolean {
    return this.task.flights.some(({ format }) => format === undefined);
  }

  /** The entries of the task's trail up to this transaction. Those that cannot be read are absent. */
  async trail(): Promise<AuditEntry[]> {
    return (await this.db.audit.scan({ task: this.execution.task })).flatMap(({ doc }) => doc ?? []);
  }

  send(message: OutboxMessage): void {
    const { outbox, revision } = this.task;
    outbox.push({ ...message, n: `${revision}.${outbox.length}` });
  }

  emit(event: Event): void {
    this.events.push(event);
  }

  publish(event: EventBody): void {
    this.published.push({ task: this.execution.task, ...structuredClone(event) });
  }

  happened(...types: Event['type'][]): boolean {
    return this.events.some(({ type }) => types.includes(type));
  }

  notify(about: string, event: TaskEvent): void {
    if (this.execution.runtime.notifiers.length === 0) return;
    const subject = shortId('subject', this.id, about);
    const id = shortId('notice', subject, event.type, this.task.revision);
    const notice = {
      id,
      subject,
      at: iso(this.now),
      ...this.id,
      agent: this.head.agent.name,
      tenant: hasTenant(this.head) ? tenantOf(this.head) : undefined,
      currency: this.execution.runtime.currency,
      ...structuredClone(event),
    };
    // Notices go round the codec, so they carry no part of a result.
    if ('hold' in notice && notice.hold.kind === 'in-doubt') delete notice.hold.kept;
    this.send({ kind: 'notice', notice });
  }

  hold(undated: Undated<Hold>, actor?: Actor, thrown?: string): void {
    const hold = { ...undated, since: iso(this.now) };
    this.head.holds.push(hold);
    this.emit({ type: 'held', hold });
    // A request is published when it is shown, since it cannot be answered before.
    if (!isRequest(hold)) this.publish({ type: 'held', hold });
    this.audit({ type: 'held', hold, thrown }, actor);
  }

  lift(hold: Hold, actor?: Actor): void {
    this.head.holds = this.head.holds.filter((other) => other !== hold);
    this.emit({ type: 'lifted', hold });
    if (!hold.task && (!isRequest(hold) || Object.hasOwn(this.task.shown, holdId(hold))))
      this.publish({ type: 'lifted', hold });
    this.audit({ type: 'lifted', hold }, actor);
  }

  /** The task's own holds of one kind, not those that it shows for its children. */
  holds<Kind extends Hold['kind']>(kind: Kind): Extract<Hold, { kind: Kind }>[] {
    return this.head.holds.filter((hold): hold is Extract<Hold, { kind: Kind }> => hold.kind === kind && !hold.task);
  }
}
