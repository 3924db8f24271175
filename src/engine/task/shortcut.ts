import { AsyncLocalStorage } from 'node:async_hooks';
import { aMoment } from '../../agent/function/turns';
import { Streamer } from '../events/streamer';
import { admit } from '../gate/admit';
import { charge } from '../gate/budgets';
import { Rollback } from '../runtime';
import { findAttempt } from './attempts';
import { noteHesitation, type Sequel } from './chain';
import { record } from './record';
import type { Run } from './run-code';
import { runTicket } from './run-ticket';
import { persist, saveLate, type Activity } from './saving';
import type { Report, Ticket } from './tickets';
import type { TaskTransaction } from './transaction';

// In a loop of quick steps, one commit has a step's result, the plan's next decision and the next claim.
// The plan is admitted as ever, and begins while the transaction still holds the gate, so no hold can come between.

/** A ticket, with its run if that has begun. */
export interface Admitted {
  ticket: Ticket;
  running?: Promise<Run>;
}

/** How many job numbers a shortcut may use: the plan's, and the next step's. */
export const SHORTCUT_JOBS = 2;

/** If the commit failed, or may have, it says only whether the plan was called. The caller then saves the report alone. */
export async function takeShortcut(
  activity: Activity,
  ticket: Ticket,
  report: Report,
  sequelOf: (ticket: Ticket) => Sequel | undefined,
) {
  const { execution } = activity;
  // A store may run the transaction in another activity's async context.
  const asThisActivity = AsyncLocalStorage.snapshot();
  const streamer = new Streamer(execution, ticket.job + 1);
  let planning: Required<Admitted> | undefined;
  let isRecorded = false as boolean;

  async function next(tx: TaskTransaction, last: Ticket): Promise<Admitted | undefined> {
    const sequel = sequelOf(last);
    const ticket = sequel && (await admit(tx, last.job + 1, sequel));
    return ticket && { ticket };
  }

  async function change(tx: TaskTransaction): Promise<Admitted | undefined> {
    // The store is trying the transaction again, and the plan has been called already.
    if (planning) throw new Rollback({ kind: 'declined' });
    const lateCost = await record(tx, ticket, report);
    if (Object.keys(lateCost).length > 0) charge(tx, lateCost);
    const admitted = await next(tx, ticket);
    if (admitted?.ticket.kind !== 'plan') return admitted;
    const plan = admitted.ticket;
    planning = { ticket: plan, running: asThisActivity(() => runTicket(activity, tx.task, plan, () => 0, streamer)) };
    const ran = await aMoment(planning.running);
    if (!ran) noteHesitation(execution.runtime, tx.task);
    // Any other decision may lead to a seal or an undo, which should find the ledger as it is committed.
    if (ran?.report.how !== 'decided' || ran.report.decided.next !== 'steps') return planning;
    await record(tx, plan, ran.report);
    isRecorded = true;
    return next(tx, plan);
  }

  return persist(activity, () => false, change).catch(() => {
    streamer.unwanted.abort();
    streamer.close();
    const dropped = isRecorded ? undefined : planning;
    void dropped?.running.then(({ report }) => saveLate(activity, dropped.ticket, report, {}));
    return { calledPlan: planning !== undefined };
  });
}

/** Counts the planning call of a shortcut that failed, unless its commit went through with the decision. Call it before `record`. */
export function chargeDroppedPlan(tx: TaskTransaction, ticket: Ticket): void {
  const isUnsaved = ticket.kind !== 'plan' && !tx.log.steps.has(ticket.step.name);
  if (isUnsaved || findAttempt(tx, ticket.job + 1)) charge(tx, { steps: 1 });
}
