import { shownInput } from '../agent/effective';
import { costOf } from '../present/call';
import type { Approval, Hold, PendingStep } from '../protocol/checkpoint';
import { isObject, sizeOf } from '../protocol/json';
import { stepOf } from '../protocol/status';
import type { TaskRecord, WaitingRecord } from '../store/records';
import type { Db, Store } from '../store/store';
import { liveTasks } from '../store/task-pages';
import { scanTasks } from '../store/tasks';
import { INDEXED, waitingIn } from '../store/waiting';
import { hasOlderWorker } from '../store/workers';
import type { Reach } from './reach';

export interface InboxItem {
  task: string;
  agent: string;
  tags: string[];
  scope?: string;
  hold: Hold;
  /** The step that it is about. It has no `input` if that is too large for a list. */
  call?: Partial<Pick<PendingStep, 'input' | 'effective' | 'summary'>> & { micros?: number; approval?: Approval };
  /** How many more tasks wait on the same budget. */
  others: number;
}

export interface Inbox {
  /** Of what fits the search. `all` leaves out pauses, which ask nothing of anyone. */
  counts: Partial<Record<Hold['kind'] | 'all', number>>;
  items: InboxItem[];
  /** Tasks whose records cannot be read. They may need a person too. */
  damaged: string[];
}

export interface InboxQuery {
  kind: string;
  search: string;
  limit: number;
}

/** In bytes. */
const LISTED_INPUT = 16 * 1024;
const BATCH = 200;
const ASKING: Hold['kind'][] = ['approval', 'in-doubt', 'failure'];

interface Found {
  item: InboxItem;
  row: WaitingRecord;
  step?: PendingStep;
}

function foundIn(record: TaskRecord): Found[] {
  const { task, agent, tags, scope, pending } = record.head;
  const steps = new Map(pending.map((step) => [step.name, step]));
  return waitingIn(record).map(({ hold, row }) => {
    const step = steps.get(stepOf(hold) ?? '');
    const whole = step &&
      sizeOf([step.input, step.effective]) <= LISTED_INPUT && { input: step.input, effective: step.effective };
    const call = step && { ...whole, summary: step.summary, micros: costOf(record, step), approval: step.approval };
    return { item: { task, agent: agent.name, tags, scope, hold, call, others: 0 }, row, step };
  });
}

const leavesOf = (value: unknown): unknown[] =>
  isObject(value) || Array.isArray(value) ? Object.values(value).flatMap(leavesOf) : [value];

function mentions({ item: { task, agent, tags, scope, hold }, step }: Found, words: string[]): boolean {
  const call = 'request' in hold ? [hold.request, hold.step, hold.tool] : [];
  const text = [task, agent, ...tags, scope, ...call, hold.reason, step?.summary, ...leavesOf(step && shownInput(step))]
    .join(' ')
    .toLowerCase();
  return words.every((word) => text.includes(word));
}

const byAge = ({ row: a }: Found, { row: b }: Found) =>
  a.since - b.since || (a.task < b.task ? -1 : a.task > b.task ? 1 : 0);

export async function isIndexed(db: Db): Promise<boolean> {
  return (await db.has('memos')) && (await db.memos.keys({ id: INDEXED })).length > 0 && !(await hasOlderWorker(db));
}

/** One reading of the inbox. */
class Reading {
  private readonly counts: Inbox['counts'] = {};
  private readonly damaged = new Set<string>();
  private readonly topics = new Map<string, Found>();
  private kept: Found[] = [];

  constructor(
    private readonly store: Store,
    private readonly reach: Reach,
    private readonly query: InboxQuery,
  ) {}

  async read(): Promise<Inbox> {
    const { store, reach, query } = this;
    const words = query.search.toLowerCase().split(/\s+/).filter(Boolean);
    const indexed = await store.read(isIndexed);
    if (indexed && words.length === 0) await store.read((db) => this.readPage(db));
    else {
      for await (const record of indexed ? this.indexedTasks() : liveTasks(store, ({ task }) => this.damaged.add(task)))
        for (const found of reach.has(record.head) ? foundIn(record) : [])
          if (mentions(found, words)) this.count(found);
    }
    for (const found of this.topics.values()) {
      if (!(await store.read((db) => reach.hasHold(db, found.item.hold)))) continue;
      this.add('budget', 1);
      this.keep(found);
    }
    const all = [...ASKING, 'budget' as const].reduce((sum, kind) => sum + (this.counts[kind] ?? 0), 0);
    // A damaged record's scope cannot be read, so only a reviewer who may see every scope is told of it.
    const damaged = reach.scopes ? [] : [...this.damaged];
    return { counts: { all, ...this.counts }, damaged, items: this.oldest().map(({ item }) => item) };
  }

  private add(kind: Hold['kind'], count: number): void {
    this.counts[kind] = (this.counts[kind] ?? 0) + count;
  }

  private isAskedFor(kind: Hold['kind']): boolean {
    return this.query.kind === 'all' ? kind !== 'operator' : this.query.kind === kind;
  }

  private oldest(): Found[] {
    return this.kept.sort(byAge).slice(0, this.query.limit);
  }

  private keep(found: Found): void {
    if (this.isAskedFor(found.row.kind) && this.kept.push(found) > 2 * this.query.limit) this.kept = this.oldest();
  }

  /** The tasks that wait on one budget need the same raise, so they make one item. */
  private count(found: Found): void {
    const { topic, kind } = found.row;
    const first = this.topics.get(topic);
    if (first) first.item.others++;
    else if (topic) this.topics.set(topic, found);
    else {
      this.add(kind, 1);
      this.keep(found);
    }
  }

  private async load(db: Db, keys: { task?: string }[]): Promise<TaskRecord[]> {
    const rows = await Promise.all([...new Set(keys.map(({ task }) => task))].map((id) => scanTasks(db, { id })));
    for (const { task } of rows.flatMap(({ damaged }) => damaged)) this.damaged.add(task);
    return rows.flatMap(({ tasks }) => tasks).filter(({ head }) => this.reach.has(head));
  }

  /** Reads the index's counts, and only the tasks that are shown. */
  private async readPage(db: Db): Promise<void> {
    const scope = this.reach.scopes;
    for (const { kind, topic, count } of await db.tally(scope)) {
      if (!topic) this.add(kind, count);
      const keys = topic ? await db.waiting.keys({ kind, topic, scope }, { by: 'since', limit: 1 }) : [];
      const found = (await this.load(db, keys)).flatMap(foundIn).find(({ row }) => row.topic === topic);
      if (found) this.topics.set(topic, { ...found, item: { ...found.item, others: count - 1 } });
    }
    const kind = [...ASKING, 'operator' as const].filter((one) => this.isAskedFor(one));
    const keys = await db.waiting.keys({ kind, scope }, { by: 'since', limit: this.query.limit });
    for (const found of (await this.load(db, keys)).flatMap(foundIn)) if (!found.row.topic) this.keep(found);
  }

  private async *indexedTasks(): AsyncGenerator<TaskRecord> {
    const keys = await this.store.read((db) => db.waiting.keys({ scope: this.reach.scopes }));
    const tasks = [...new Set(keys.map(({ task }) => task))].map((task) => ({ task }));
    while (tasks.length > 0) {
      const batch = tasks.splice(0, BATCH);
      yield* await this.store.read((db) => this.load(db, batch));
    }
  }
}

/** Each thing that waits on a person, once, oldest first. */
export const readInbox = (store: Store, reach: Reach, query: InboxQuery) => new Reading(store, reach, query).read();
