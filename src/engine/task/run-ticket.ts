import { tenantOf } from '../../protocol/tenant';
import type { TaskRecord } from '../../store/records';
import { Streamer } from '../events/streamer';
import { runEffect } from '../ledger/claim';
import { runLookup } from '../ledger/lookup';
import { notePace, OVERDUE } from './chain';
import { runPlan } from './plan';
import type { Run, RunContext } from './run-code';
import { saveProgress, type Activity } from './saving';
import type { Ticket } from './tickets';
import { runTool } from './tool';

function run(ticket: Ticket, context: RunContext): Promise<Run> {
  switch (ticket.kind) {
    case 'plan':
      return runPlan(ticket, context);
    case 'tool':
      return runTool(ticket, context);
    case 'effect':
      return runEffect(ticket, context);
    case 'lookup':
      return runLookup(ticket, context);
  }
}

/** Runs a ticket. If it was chained and turns out slow, the workflow is told, which would otherwise hear nothing until it ended. */
export async function runTicket(
  activity: Activity,
  task: TaskRecord,
  ticket: Ticket,
  elapsed: () => number,
  streamer = new Streamer(activity.execution, ticket.job),
): Promise<Run> {
  const { execution } = activity;
  const { clock, tracing } = execution.runtime;
  const begin = () =>
    run(ticket, {
      execution,
      elapsed,
      tenant: tenantOf(task.head),
      stream: streamer.stream,
      unwanted: streamer.unwanted.signal,
      saveProgress: (progress) => saveProgress(activity, ticket, progress),
    });
  const cancel = ticket.job > 0 ? clock.after(OVERDUE, () => void execution.wake()) : undefined;
  const { report, late } = await (tracing?.call(task, ticket, begin) ?? begin()).finally(cancel);
  notePace(execution.runtime, task, ticket, report);
  return { report: { ...report, said: streamer.close() }, late };
}
