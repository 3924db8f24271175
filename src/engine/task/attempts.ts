import { FORMAT } from '../../protocol/checkpoint';
import type { Attempt, TaskRecord } from '../../store/records';
import { knownWorkers } from '../../store/workers';
import { endReply } from '../events/replies';
import { charge, refund } from '../gate/budgets';
import { followFleets, noteAttemptEnded } from '../gate/fleets';
import { readEntry, saveEntry } from '../ledger/entries';
import { loseClaim } from '../ledger/lost';
import { release } from '../ledger/rules';
import type { Said, Ticket } from './tickets';
import type { TaskTransaction } from './transaction';

// The task's list of calls that were admitted and have not been recorded. The store names it `flights`.

/** Stands for the dispatch number of a team's own activity, which the task's workflow knows nothing of. */
export const CALLER_DISPATCH = -2;
/** How long past its timeout such an activity has to report. */
const CALLER_GRACE = 2000;

/** Rule 10: a dispatch that the workflow has given up on may start nothing, however late it arrives. */
export function isAwaited({ fence }: TaskRecord, dispatch: number): boolean {
  return dispatch >= fence.dispatch || fence.flying.includes(dispatch);
}

/** Whether the transaction may start work and settle the task. If not, it only leaves evidence. */
export function isCurrent({ task, execution, call }: TaskTransaction): boolean {
  return execution.caller !== undefined || (task.run === execution.run && isAwaited(task, call.dispatch));
}

export function startAttempt(tx: TaskTransaction, ticket: Ticket): void {
  const { kind, job } = ticket;
  const { caller } = tx.execution;
  if (kind === 'tool' || kind === 'effect') {
    delete ticket.step.retryAt;
    delete ticket.step.interrupted;
    tx.emit({ type: 'admitted', input: ticket.input });
    tx.publish({ type: 'step-started', step: ticket.step.name, tool: ticket.step.tool });
  }
  tx.task.flights.push({
    dispatch: tx.call.dispatch,
    holder: tx.execution.id,
    job,
    format: FORMAT,
    at: tx.now,
    ...(kind !== 'plan' && { step: ticket.step.name }),
    ...(kind === 'effect' && { claim: ticket.entry.claims, recovers: ticket.code.recover !== undefined }),
    ...(kind === 'lookup' && { lookup: true }),
    ...(caller &&
      kind !== 'plan' && {
        caller: { of: caller.of, n: caller.n, until: tx.now + ticket.code.timeout + CALLER_GRACE },
      }),
  });
}

/** The attempt for this execution's ticket `job`, unless it has been recorded or given up on. */
export function findAttempt({ task, execution }: TaskTransaction, job: number): Attempt | undefined {
  return task.flights.find((attempt) => attempt.holder === execution.id && attempt.job === job);
}

/** What the attempt streamed is withdrawn, unless it is given as `said`. */
export async function endAttempt(tx: TaskTransaction, attempt: Attempt, said?: Said): Promise<void> {
  // First, so that a fleet's report counts this attempt in the drain.
  if (tx.surroundings.fleets.length > 0) await followFleets(tx);
  tx.task.flights = tx.task.flights.filter((other) => other !== attempt);
  endReply(tx, attempt, said);
  await noteAttemptEnded(tx, attempt);
}

/** Undoes the admit of a ticket that this execution knows it never ran: it came too late, or the commit's answer was lost. */
export async function releaseTicket(tx: TaskTransaction, job: number): Promise<void> {
  const attempt = findAttempt(tx, job);
  if (!attempt) return;
  await endAttempt(tx, attempt);
  if (!attempt.lookup) charge(tx, { steps: -1 }, attempt.at);
  const step = tx.step(attempt.step);
  const entry = step && attempt.claim !== undefined && (await readEntry(tx, step));
  if (entry && attempt.claim !== undefined) {
    release(entry, attempt.claim);
    saveEntry(tx, entry);
  }
  if (step && !step.doubt) refund(tx, step);
}

/** Temporal also times out an activity whose heartbeats it was too busy to take, so each worker has its say. */
async function hearWorkers({ db, task, execution, now }: TaskTransaction): Promise<void> {
  const unawaited = task.flights.filter(({ caller, dispatch }) => !caller && !isAwaited(task, dispatch));
  const workers = unawaited.length > 0 ? await knownWorkers(db) : [];
  for (const attempt of unawaited) {
    const word = workers.find(({ running }) => running?.holders.includes(attempt.holder))?.running?.until ?? 0;
    attempt.vouched = attempt.holder === execution.id ? Math.max(word, now + 1) : word;
  }
}

/**
 * Each call says which dispatches the workflow still waits for. Any other attempt was lost with its worker, unless that
 * worker vouches for it. After a reset, none is waited for.
 */
export async function giveUpLostAttempts(tx: TaskTransaction, isReset = false): Promise<void> {
  const { task, call } = tx;
  if (call.dispatch >= task.fence.dispatch) task.fence = { dispatch: call.dispatch, flying: call.flying };
  await hearWorkers(tx);
  const isLost = ({ caller, dispatch, vouched = 0 }: Attempt) =>
    caller ? caller.until <= tx.now : !isAwaited(task, dispatch) && (isReset || vouched <= tx.now);
  for (const attempt of task.flights.filter(isLost)) {
    await endAttempt(tx, attempt);
    const step = tx.step(attempt.step);
    // Counted, or a lookup that brings its worker down would go on to bring down every other.
    if (step && attempt.lookup) step.failedLookups = (step.failedLookups ?? 0) + 1;
    const tries = attempt.step === undefined ? (tx.head.planning ??= { attempts: 0 }) : step;
    if (!tries || attempt.lookup) continue;
    tries.attempts++;
    // After a chained step, the plan may have been called in a commit that never went through.
    if (step && attempt.job > 0) charge(tx, { steps: 1 });
    tries.error = 'The attempt never reported back: its worker stopped, or the workflow was reset.';
    tx.audit({ type: 'attempt', step: attempt.step, outcome: 'lost', error: tries.error, cost: {} });
    if (step && attempt.claim !== undefined) await loseClaim(tx, step, attempt.claim, attempt.recovers);
    // A lost tool may have spent what it declared, so that is not given back.
    else delete step?.reserved;
  }
}
