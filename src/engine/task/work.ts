import { stepKey } from '../../agent/prepare';
import type { ActivityCall, Reply } from '../../protocol/calls';
import { isDamage, Unstorable } from '../../store/encoding';
import { admit, type Wanted } from '../gate/admit';
import type { Execution } from '../runtime';
import { isAwaited, releaseTicket } from './attempts';
import { isChained, mayShortcut, sequelOf } from './chain';
import { record } from './record';
import { runTicket } from './run-ticket';
import { accompany } from './running';
import { persist, saveLate, saveReport, type Activity } from './saving';
import { chargeDroppedPlan, SHORTCUT_JOBS, takeShortcut, type Admitted } from './shortcut';
import type { Report, Ticket } from './tickets';
import type { TaskTransaction } from './transaction';
import { wokenByWorker } from './wakes';

/** Issues ticket `job`, if anything is `wanted`. An earlier try may have issued any `from` on, in a commit whose answer was lost. */
async function issue(tx: TaskTransaction, job: number, wanted?: Wanted, from = job): Promise<Admitted | undefined> {
  for (let unused = from; unused <= job; unused++) await releaseTicket(tx, unused);
  const ticket = wanted && (await admit(tx, job, wanted));
  return ticket && { ticket };
}

/** The ledger entry that recording the report, and admitting what follows it, is likely to read. */
function likelyKey(ticket: Ticket, report: Report): string | undefined {
  const decided = report.how === 'decided' ? report.decided : undefined;
  const step = ticket.kind === 'plan' ? decided?.next === 'steps' && decided.steps[0] : ticket.step;
  return step && !step.businessKey ? step.key : undefined;
}

/** Records a call, and admits what comes next if that is quick. `age` is the activity's. */
async function goOn(activity: Activity, ticket: Ticket, report: Report, age: () => number, isLoop: boolean) {
  const { execution } = activity;
  const sequel = (last: Ticket) => (execution.stopping() ? undefined : sequelOf(execution, last, age()));
  const shortcut = isLoop ? await takeShortcut(activity, ticket, report, sequel) : { calledPlan: false };
  if ('reply' in shortcut) return shortcut;
  const next = ticket.job + 1;
  return saveReport(
    activity,
    report,
    (tx, report) => {
      if (shortcut.calledPlan) chargeDroppedPlan(tx, ticket);
      return record(tx, ticket, report);
    },
    (tx) => issue(tx, isLoop ? next + SHORTCUT_JOBS : next, sequel(ticket), next),
    isLoop,
  );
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

  const chained = latest.task.flights.find((attempt) => isChained(attempt) && attempt.step === step);
  if (step && chained) {
    await accompany(execution, step, chained.holder);
    return (await first()).reply;
  }

  while (latest.value) {
    const { ticket, running } = latest.value;
    const { report, late } = await (running ?? runTicket({ execution, call }, latest.task, ticket, latest.elapsed));
    const activity = { execution, call, key: likelyKey(ticket, report) };
    latest = await goOn(activity, ticket, report, age, mayShortcut(runtime, latest.task, ticket, report)).finally(
      () => void late?.then((ended) => saveLate(activity, ticket, ended, report.cost)),
    );

    const { task } = latest;
    // The workflow will not get this activity's reply, and what was recorded may lift a hold.
    if (task.run !== execution.run || !isAwaited(task, call.dispatch) || execution.abandon.aborted)
      for (const id of new Set([...wokenByWorker(task), ...(execution.unheard ? [execution.task] : [])]))
        await execution.wake(id);
  }
  return latest.reply;
}
