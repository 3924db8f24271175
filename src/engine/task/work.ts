import { stepKey } from '../../agent/prepare';
import type { Spend } from '../../protocol/budget';
import type { ActivityCall, Reply } from '../../protocol/calls';
import type { Json } from '../../protocol/json';
import { keptForm } from '../../protocol/json-form';
import { tenantOf } from '../../protocol/tenant';
import { isDamage, Unstorable } from '../../store/encoding';
import type { TaskRecord } from '../../store/records';
import { sleep } from '../clock';
import { Streamer } from '../events/streamer';
import { admit, type Wanted } from '../gate/admit';
import { charge } from '../gate/budgets';
import { runEffect } from '../ledger/claim';
import { runLookup } from '../ledger/lookup';
import { noteTrouble, Rollback, storeProblem, type Execution } from '../runtime';
import { findAttempt, isAwaited, releaseTicket } from './attempts';
import { notePace, OVERDUE, sequelOf } from './chain';
import { runPlan } from './plan';
import { record, recordLate } from './record';
import type { Run, RunContext } from './run-code';
import { accompany } from './running';
import { withoutData, type Report, type Ticket } from './tickets';
import { runTool } from './tool';
import { transact } from './transact';
import type { TaskTransaction } from './transaction';
import { wokenByWorker } from './wakes';

/** How often a result that the codec refuses is offered again, over about seven seconds, in case only part of the codec is down. */
const CODEC_RETRIES = 8;

interface Activity {
  execution: Execution;
  call: ActivityCall<'step' | 'plan'>;
  /** The ledger entry that its transactions are likely to read. */
  key?: string;
}

/** Runs a transaction, waiting out a store outage. */
async function persist<T>(
  { execution, call, key }: Activity,
  keepTrying: (error: unknown, failures: number) => boolean,
  change: (tx: TaskTransaction) => T | Promise<T>,
) {
  const { runtime } = execution;
  for (let failures = 0; ; failures++) {
    // Started before the transaction, so that it can only overstate the age of a claim.
    const elapsed = runtime.clock.stopwatch();
    try {
      const committed = await transact(execution, call, change, { anyRun: true, key });
      if (failures > 0) noteTrouble(execution, call);
      return { ...committed, elapsed };
    } catch (error) {
      if (error instanceof Rollback || runtime.closed || !keepTrying(error, failures)) throw error;
      noteTrouble(execution, call, storeProblem(execution, error));
      if (failures === 0) {
        execution.warn('The store did not take a write. Trying again until it does.');
        // The workflow then meets the outage too, and shows it.
        void execution.wake();
      }
      await sleep(runtime.clock, Math.min(50 * 2 ** failures, 2000));
    }
  }
}

/** Commits a report with `write`, and whatever follows it with `then`. If the codec refuses its data, the rest is committed. */
function saveReport<T>(
  activity: Activity,
  report: Report,
  write: (tx: TaskTransaction, report: Report) => Promise<Partial<Spend>>,
  then?: (tx: TaskTransaction) => Promise<T>,
) {
  function save(report: Report, codecRetries = 0) {
    // A result is worth waiting out any outage for. Damage may last, so it does not keep a worker from stopping.
    const keepTrying = (error: unknown, failures: number) =>
      error instanceof Unstorable ? failures < codecRetries : !(isDamage(error) && activity.execution.stopping());
    let tries = 0;
    return persist(activity, keepTrying, async (tx) => {
      const isFirst = tries++ === 0;
      const lateCost = await write(tx, report);
      // A second try cannot tell a late report from one that its first try committed, and must not charge twice.
      if (isFirst && Object.keys(lateCost).length > 0) charge(tx, lateCost);
      return then?.(tx);
    });
  }
  const saveLess = (keep: boolean) => (error: unknown) => {
    if (!(error instanceof Unstorable)) throw error;
    return save(
      withoutData(report, error.message, keep && report.how === 'returned' ? keptForm(report.result) : undefined),
    );
  };
  return save(report, CODEC_RETRIES).catch(saveLess(true)).catch(saveLess(false));
}

async function saveProgress(activity: Activity, { job }: Ticket, progress: Json): Promise<void> {
  const keepTrying = (error: unknown) => !activity.execution.abandon.aborted && !(error instanceof Unstorable);
  await persist(activity, keepTrying, (tx) => {
    const attempt = findAttempt(tx, job);
    const step = attempt && tx.step(attempt.step);
    if (step) step.progress = progress;
  });
}

/** Records how a call ended that was still running when it was given up on. The activity has replied by then. */
async function saveLate(activity: Activity, ticket: Ticket, late: Report, billed: Partial<Spend>): Promise<void> {
  const { execution } = activity;
  if (ticket.kind !== 'effect' && Object.keys(late.cost).length === 0) return;
  try {
    const { task } = await saveReport(activity, late, (tx, report) => recordLate(tx, ticket, report, billed));
    await Promise.all(wokenByWorker(task).map((id) => execution.wake(id)));
  } catch {
    execution.warn('A late outcome could not be recorded.');
  }
}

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

/** Issues ticket `job`, if anything is `wanted`. An earlier try may have issued it in a commit whose answer was lost. */
async function issue(tx: TaskTransaction, job: number, wanted: Wanted | undefined): Promise<Ticket | undefined> {
  await releaseTicket(tx, job);
  return wanted && admit(tx, job, wanted);
}

/** The ledger entry that recording the report, and admitting what follows it, is likely to read. */
function likelyKey(ticket: Ticket, report: Report): string | undefined {
  const decided = report.how === 'decided' ? report.decided : undefined;
  const step = ticket.kind === 'plan' ? decided?.next === 'steps' && decided.steps[0] : ticket.step;
  return step && !step.businessKey ? step.key : undefined;
}

/** Runs a ticket. If it was chained and turns out slow, the workflow is told, which would otherwise hear nothing until it ended. */
async function runTicket(activity: Activity, task: TaskRecord, ticket: Ticket, elapsed: () => number): Promise<Run> {
  const { execution } = activity;
  const { clock, tracing } = execution.runtime;
  const streamer = new Streamer(execution, ticket.job);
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

/** Admits, runs and records one step or planning call. The transaction that records it also admits what comes next, if that is quick. */
export async function work(execution: Execution, call: ActivityCall<'step' | 'plan'>): Promise<Reply> {
  const { runtime } = execution;
  const age = runtime.clock.stopwatch();
  const step = call.kind === 'step' ? call.step : undefined;
  const key = step && stepKey({ namespace: runtime.store.namespace, task: execution.task }, step);
  const keepTrying = (error: unknown) => !execution.stopping() && !isDamage(error) && !(error instanceof Unstorable);
  const first = (wanted?: Wanted) => persist({ execution, call, key }, keepTrying, (tx) => issue(tx, 0, wanted));
  let latest = await first({ step });

  const chained = latest.task.flights.find((attempt) => attempt.job > 0 && attempt.step === step && !attempt.vouched);
  if (step && chained) {
    await accompany(execution, step, chained.holder);
    return (await first()).reply;
  }

  while (latest.value) {
    const { value: ticket, elapsed } = latest;
    const { report, late } = await runTicket({ execution, call }, latest.task, ticket, elapsed);
    const activity = { execution, call, key: likelyKey(ticket, report) };
    latest = await saveReport(
      activity,
      report,
      (tx, report) => record(tx, ticket, report),
      (tx) => issue(tx, ticket.job + 1, execution.stopping() ? undefined : sequelOf(runtime, ticket, age())),
    ).finally(() => void late?.then((ended) => saveLate(activity, ticket, ended, report.cost)));

    const { task } = latest;
    // The workflow will not get this activity's reply, and what was recorded may lift a hold.
    if (task.run !== execution.run || !isAwaited(task, call.dispatch) || execution.abandon.aborted)
      for (const id of new Set([...wokenByWorker(task), ...(execution.unheard ? [execution.task] : [])]))
        await execution.wake(id);
  }
  return latest.reply;
}
