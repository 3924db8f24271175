import type { CompletedStep, Inventory } from '../protocol/checkpoint';
import { applyChange, newInventory, type Change } from '../protocol/inventory';
import { sizeOf } from '../protocol/json';
import { freeze } from './freeze';
import type { Span } from './records';
import type { Db } from './store';

export const DAMAGED_LOG = "Part of the task's log is missing from the store, or cannot be read.";

/** A task's log of changes, and the inventory that they add up to. Its values are frozen, since plans share them. */
export class Log {
  readonly inventory: Inventory = newInventory();
  readonly steps = new Map<string, CompletedStep>();
  bytes = 1;
  /** An entry is missing or unreadable, so the inventory is not to be trusted. */
  damaged = false;
  private readonly entries: Change[] = [];

  constructor(readonly base: number) {}

  static async read(db: Db, task: string, { base, changes }: Span): Promise<Log> {
    const log = new Log(base);
    await log.catchUp(db, task, changes);
    return log;
  }

  get end(): number {
    return this.base + this.entries.length;
  }

  async catchUp(db: Db, task: string, end: number): Promise<void> {
    if (this.end >= end) return;
    const rows = await db.changes.scan({ task, n: { from: this.end, to: end } });
    const byNumber = new Map(rows.map((row) => [row.key.n, row]));
    while (this.end < end) {
      const row = byNumber.get(this.end);
      try {
        if (!row?.doc?.change) throw new Error('missing');
        this.add(row.doc.change, row.bytes);
      } catch {
        this.damaged = true;
        this.add({});
      }
    }
  }

  add(change: Change, bytes = sizeOf(change)): void {
    freeze(change);
    applyChange(this.inventory, change);
    for (const step of change.replace?.completed ?? []) this.steps.set(step.name, step);
    if (change.completed) this.steps.set(change.completed.name, change.completed);
    this.entries.push(change);
    this.bytes += bytes;
  }

  since(n: number): Change[] {
    return this.entries.slice(Math.max(n - this.base, 0));
  }
}
