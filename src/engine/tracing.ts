import type { AuditEntry } from '../protocol/audit';
import type { Inventory } from '../protocol/checkpoint';
import type { TaskRecord } from '../store/records';
import type { Report, Ticket } from './task/tickets';

export interface Traced {
  entries: AuditEntry[];
  inventory: Inventory;
  now: number;
}

/** Watches a task's transactions and calls. It changes nothing but the task's `trace`. */
export interface Tracing {
  /** Called as a transaction begins, with the saved span of what started the task. What it returns is called after the commit. */
  transaction(task: TaskRecord, starter: unknown): ((committed: Traced) => void) | undefined;
  /** Must call `run` at once, since a claim is running out. */
  call<Run extends { report: Report }>(task: TaskRecord, ticket: Ticket, run: () => Promise<Run>): Promise<Run>;
}
