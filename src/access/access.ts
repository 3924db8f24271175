import {
  HoldpointError,
  Refusal,
  type AuditEntry,
  type HoldpointClient,
  type SharedBudgetOptions,
  type TaskHandle,
} from '../client';
import { diagnose } from '../client/diagnosis';
import { linkOf } from '../client/link';
import { queuedCommands } from '../client/queued';
import type { Verdict } from '../protocol/checkpoint';
import type { Db } from '../store/store';
import { requireTask, scanTasks, unknownTask } from '../store/tasks';
import { inboxChange, taskChange } from './changes';
import { readInbox, type InboxQuery } from './inbox';
import { Reach } from './reach';

export type Access = ReturnType<typeof accessFor>;

/** The codes whose words are about one task, and say nothing of the store or of other tasks. */
const PLAIN = ['unknown-task', 'no-worker', 'timeout', 'task-closed', 'task-busy'];

/**
 * All that the review page and Slack can do, for one person. Their routes are given this and never the client, so no
 * route can forget a scope. What is out of reach gets the very answer that it would if it did not exist.
 */
export function accessFor(client: HoldpointClient, scopes?: string[]) {
  const link = linkOf(client);
  const reach = new Reach(scopes);
  const read = async <T>(work: (db: Db) => Promise<T>) => (await link.store()).read(work);

  function veilError(error: unknown): never {
    if (!scopes || !(error instanceof HoldpointError) || PLAIN.includes(error.code)) throw error;
    if (error instanceof Refusal && !/store/.test(error.code))
      throw new Refusal(error.code, reach.veilWords(error.message, error.code));
    const veiled = new HoldpointError(
      'store-unavailable',
      `This cannot be done just now (${error.code}). Try again, or tell an operator.`,
    );
    throw Object.assign(veiled, { tookEffect: error.tookEffect });
  }

  /** Every method is made by this or by `onTask`. */
  const open =
    <Args extends unknown[], T>(work: (...args: Args) => Promise<T>) =>
    (...args: Args) =>
      work(...args).catch(veilError);

  const onTask = <Args extends unknown[], T>(work: (id: string, ...args: Args) => Promise<T>) =>
    open(async (id: string, ...args: Args) => {
      const isWithin = !scopes || (await read((db) => scanTasks(db, { id }))).tasks.some(({ head }) => reach.has(head));
      if (!isWithin) throw unknownTask(id);
      return work(id, ...args);
    });

  const veilEntry = async (db: Db, entry: AuditEntry): Promise<AuditEntry> => {
    if (entry.type === 'refused') return { ...entry, message: reach.veilWords(entry.message, entry.code) };
    if (!('hold' in entry) || (await reach.hasHold(db, entry.hold))) return entry;
    return { ...entry, hold: await reach.veil(db, entry.hold), by: undefined, authenticated: undefined };
  };
  const budgets = async () =>
    (await client.budgets.list())
      .filter(({ selector }) => reach.has(selector))
      .map((budget) => (scopes ? { ...budget, damaged: undefined } : budget));
  const withinOnly = <Report extends object>(report: Report): Report =>
    scopes && 'damaged' in report ? { ...report, damaged: [] } : report;

  return {
    currency: link.currency,
    health: open(() => client.health()),
    inbox: open(async (query: InboxQuery) => readInbox(await link.store(), reach, query)),
    inboxChange: open((mark: string, signal: AbortSignal) => inboxChange(link, reach, mark, signal)),
    taskChange: onTask((id, mark: string, signal: AbortSignal) => taskChange(link, id, mark, signal)),
    queued: onTask((id) => queuedCommands(link, id)),
    limits: onTask(async (id) => (await read((db) => requireTask(db, id))).head.budget),

    /** The task as it stands, with the last entries of its trail. */
    task: onTask(async (id, last: number) => {
      // In this order, so that the trail can explain every hold that the checkpoint no longer has.
      const stored = await client.records.checkpoint(id);
      const entries = await client.records.trail(id, { last });
      const { checkpoint, ...rest } = await read(async (db) => ({
        checkpoint: { ...stored, holds: await Promise.all(stored.holds.map((hold) => reach.veil(db, hold))) },
        trail: await Promise.all(entries.map((entry) => veilEntry(db, entry))),
        asked: (await requireTask(db, id)).asked,
      }));
      return { checkpoint, ...rest, diagnosis: await diagnose(link, checkpoint) };
    }),

    command: onTask(
      async (
        id,
        send: (
          task: Pick<TaskHandle, 'approve' | 'reject' | 'resolve' | 'pause' | 'resume' | 'budget'>,
        ) => Promise<Verdict>,
      ) => {
        const verdict = await send(client.task(id));
        return { outcome: verdict.outcome, message: reach.veilWords(verdict.message) };
      },
    ),

    fleets: open(async (released: number) =>
      (await client.fleet.list({ released })).filter(({ selector }) => reach.has(selector)).map(withinOnly),
    ),
    report: open(async (name: string) => {
      const unknown = new Refusal('unknown-fleet', `There is no fleet hold named ${name}.`);
      const report = await client.fleet
        .report(name)
        .catch((error: unknown) => Promise.reject(scopes ? unknown : error));
      if (!reach.has(report.selector)) throw unknown;
      return withinOnly(report);
    }),
    budgets: open(budgets),
    setBudget: open(async (name: string, options: Pick<SharedBudgetOptions, 'limits' | 'by' | 'reason'>) => {
      if (!(await budgets()).some((budget) => budget.name === name))
        throw new Refusal('request-changed', `There is no shared budget ${name}. Nothing was changed.`);
      const { unwoken } = await client.budgets.set(name, options);
      return unwoken && (scopes ? '' : unwoken.problem);
    }),
  };
}
