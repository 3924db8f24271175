import { beyond, type Spend } from '../../protocol/budget';
import { recordLookup } from '../ledger/lookup';
import { recordEffect, recordLateEffect } from '../ledger/record';
import { endAttempt, findAttempt, releaseTicket } from './attempts';
import { recordPlan } from './plan';
import type { Report, Ticket } from './tickets';
import { recordTool } from './tool';
import type { TaskTransaction } from './transaction';
import { endWaits } from './waits';

/** Records the report of a call that the task has stopped waiting for. Returns its cost, beyond what was `billed` before. */
export async function recordLate(
  tx: TaskTransaction,
  ticket: Ticket,
  report: Report,
  billed: Partial<Spend> = {},
): Promise<Partial<Spend>> {
  if (ticket.kind === 'effect') return recordLateEffect(tx, ticket, report, billed);
  return ticket.kind === 'lookup' ? {} : beyond(report.cost, billed, ticket.kind === 'tool' ? ticket.cost : {});
}

/**
 * Promise 2 (nothing lost): records how a ticket's call went, whatever holds have come since it was admitted.
 * If the attempt had been given up on, the report is late, and its cost is returned for the caller to charge.
 */
export async function record(tx: TaskTransaction, ticket: Ticket, report: Report): Promise<Partial<Spend>> {
  const attempt = findAttempt(tx, ticket.job);
  const step = attempt && tx.step(attempt.step);
  if (report.how === 'unstarted') {
    await releaseTicket(tx, ticket.job);
    // Counted, or a timeout shorter than the store's commit would go round for ever.
    if (step && report.expired)
      Object.assign(step, { attempts: step.attempts + 1, error: 'Its timeout passed before it could start.' });
    return recordLate(tx, ticket, report);
  }
  if (!attempt) return recordLate(tx, ticket, report);
  await endAttempt(tx, attempt, report.how === 'returned' || report.how === 'decided' ? report.said : undefined);
  // A sleep that ended first goes into the journal first, even if its timer has not been heard of.
  if (step) endWaits(tx, tx.now);
  if (ticket.kind === 'plan') await recordPlan(tx, ticket, report);
  else if (!step) return recordLate(tx, ticket, report);
  else if (ticket.kind === 'tool') recordTool(tx, step, ticket, report);
  else if (ticket.kind === 'effect') await recordEffect(tx, step, ticket, report);
  else await recordLookup(tx, step, ticket, report);
  return {};
}
