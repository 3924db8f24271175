import type { Tool } from '../../agent/tool';
import type { PendingStep } from '../../protocol/checkpoint';
import { affords, charge, drawDown, refund, reserve } from '../gate/budgets';
import { complete, giveUp, holdFailure, noteFailure } from './outcomes';
import { scheduleRetry } from './retries';
import { runCode, toolContext, type Run, type RunContext } from './run-code';
import { failureOf, type PreparedStep, type Report, type Ticket, type Work } from './tickets';
import type { TaskTransaction } from './transaction';
import { JOURNAL } from '../../agent/function/journal';
import { journalFor } from './journal';
import { addNews } from './readiness';

// A step whose tool is safe to run again.

export function admitTool(tx: TaskTransaction, prepared: PreparedStep<Tool>): Work | undefined {
  const { step, code, cost } = prepared;
  if (step.attempts >= code.retry.attempts) return void giveUp(tx, step, step.error ?? 'It is out of attempts.');
  if (!affords(tx, cost, step)) return undefined;
  reserve(tx, step, cost);
  return { kind: 'tool', ...prepared, journal: journalFor(tx, prepared) };
}

export function runTool({ step, code, input, journal }: Ticket<'tool'>, context: RunContext): Promise<Run> {
  const { execution } = context;
  return runCode(execution, { step: step.name, timeout: code.timeout, signal: execution.abandon }, (hooks) =>
    code.run(input, { ...toolContext(step, context, hooks), ...(journal && { [JOURNAL]: journal }) }),
  );
}

export function recordTool(
  tx: TaskTransaction,
  step: PendingStep,
  { code, cost }: Ticket<'tool'>,
  report: Report,
): void {
  // A call that is still running may yet spend all that it declared.
  if (report.stillRunning) drawDown(tx, step, report.cost);
  refund(tx, step, report.stillRunning ? {} : report.cost);
  charge(tx, report.cost);
  if (report.how === 'returned')
    return complete(tx, step, { outcome: 'done', result: report.result }, { cost: { ...cost, ...report.cost } });
  const failure = failureOf(report);
  noteFailure(tx, step, report, failure, 'failed');
  if (failure.diverged) {
    // The step is not at fault. The next planning call withdraws it, or says how the function differs.
    addNews(tx.task, 'urgent');
    if (++step.attempts >= Math.max(code.retry.attempts, 2)) holdFailure(tx, step, failure.error);
    return;
  }
  const again = report.how === 'threw' && (report.interrupted || scheduleRetry(tx, step, code, failure));
  if (!again) giveUp(tx, step, failure.error);
}
