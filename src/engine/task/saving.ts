import type { Spend } from '../../protocol/budget';
import type { ActivityCall } from '../../protocol/calls';
import type { Json } from '../../protocol/json';
import { keptForm } from '../../protocol/json-form';
import { isDamage, Unstorable } from '../../store/encoding';
import { sleep } from '../clock';
import { charge } from '../gate/budgets';
import { noteTrouble, Rollback, storeProblem, type Execution } from '../runtime';
import { findAttempt } from './attempts';
import { recordLate } from './record';
import { withoutData, type Report, type Ticket } from './tickets';
import { transact } from './transact';
import type { TaskTransaction } from './transaction';
import { wokenByWorker } from './wakes';

// The writes of an activity that runs users' code. They wait out an outage, since what they carry cannot be had again.

/** How often a result that the codec refuses is offered again, over about seven seconds, in case only part of the codec is down. */
const CODEC_RETRIES = 8;

export interface Activity {
  execution: Execution;
  call: ActivityCall<'step' | 'plan'>;
  /** The ledger entry that its transactions are likely to read. */
  key?: string;
}

/** Runs a transaction, waiting out a store outage. */
export async function persist<T>(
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
      // A command would have failed too, and may be tried again later than this is.
      execution.isWary = true;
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
export function saveReport<T>(
  activity: Activity,
  report: Report,
  write: (tx: TaskTransaction, report: Report) => Promise<Partial<Spend>>,
  then?: (tx: TaskTransaction) => Promise<T>,
  wasTried = false,
) {
  function save(report: Report, codecRetries = 0) {
    // A result is worth waiting out any outage for. Damage may last, so it does not keep a worker from stopping.
    const keepTrying = (error: unknown, failures: number) =>
      error instanceof Unstorable ? failures < codecRetries : !(isDamage(error) && activity.execution.stopping());
    let tries = wasTried ? 1 : 0;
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

export async function saveProgress(activity: Activity, { job }: Ticket, progress: Json): Promise<void> {
  const keepTrying = (error: unknown) => !activity.execution.abandon.aborted && !(error instanceof Unstorable);
  await persist(activity, keepTrying, (tx) => {
    const attempt = findAttempt(tx, job);
    const step = attempt && tx.step(attempt.step);
    if (step) step.progress = progress;
  });
}

/** Records how a call ended that was still running when it was given up on. The activity has replied by then. */
export async function saveLate(
  activity: Activity,
  ticket: Ticket,
  late: Report,
  billed: Partial<Spend>,
): Promise<void> {
  const { execution } = activity;
  if (ticket.kind !== 'effect' && Object.keys(late.cost).length === 0) return;
  try {
    const { task } = await saveReport(activity, late, (tx, report) => recordLate(tx, ticket, report, billed));
    await Promise.all(wokenByWorker(task).map((id) => execution.wake(id)));
  } catch {
    execution.warn('A late outcome could not be recorded.');
  }
}
