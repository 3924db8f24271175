import type { Agent } from '../../agent/agent';
import type { PendingStep } from '../../protocol/checkpoint';
import { DAMAGED_LOG } from '../../store/log';
import { agentFor } from '../checkpoint/migrate';
import { admitEffect } from '../ledger/claim';
import { Rollback } from '../runtime';
import { isCurrent, startAttempt } from '../task/attempts';
import { isNextQuick, type Sequel } from '../task/chain';
import { startChild } from '../task/children';
import { prepareOrHold } from '../task/prepare';
import { admitPlan } from '../task/plan';
import { reconcile } from '../task/settle';
import type { Ticket, Work } from '../task/tickets';
import { admitTool } from '../task/tool';
import type { TaskTransaction } from '../task/transaction';
import { isPlanDue, isStopped, mayWork, readySteps } from '../task/readiness';
import { validateForUndo } from '../undo/unwind';
import { affords, charge } from './budgets';
import { asCalled } from '../guard/caller';

/** A step by name; with no name the plan; or whichever comes next, provided that it is quick. */
export type Wanted = { step?: string } | Sequel;

/** Promise 5 (a hold is a gate). Users' code runs only with a ticket, and this is the only place that issues one. */
export async function admit(tx: TaskTransaction, job: number, wanted: Wanted): Promise<Ticket | undefined> {
  const { task, execution } = tx;
  if (!isCurrent(tx) || !mayWork(task)) return undefined;
  if (execution.caller) delete task.caller?.invited;
  // This gives the task the holds that its fleets and its parents call for, as the store has them now.
  await reconcile(tx);
  const isChained = typeof wanted === 'string';
  if (isStopped(task) || (isChained && !isNextQuick(tx, wanted))) return undefined;

  const name = !isChained ? wanted.step : isPlanDue(task, tx.now) ? undefined : tx.head.pending[0]?.name;
  const step = readySteps(task, tx.now).find((ready) => ready.name === name);
  if (name === undefined ? !isPlanDue(task, tx.now) : !step) return undefined;
  const problem =
    tx.surroundings.damaged[0]?.problem ??
    (tx.log.damaged && (!step || task.news) && `${DAMAGED_LOG} The task keeps trying.`);
  // A quick call shares its transaction with the record of the last one, which must not be rolled back.
  if (problem && isChained) return undefined;
  if (problem) throw new Rollback({ kind: 'blocked', problem });
  if (step?.undoes && !(await validateForUndo(tx))) return undefined;
  const agent = await agentFor(tx);
  // After a migration, a function is replayed first.
  if (step && task.news && !readySteps(task, tx.now).includes(step)) return undefined;
  const work = agent && (step ? await admitStep(tx, agent, step) : admitPlan(tx, agent));
  const ticket = work && { ...work, job };
  if (ticket) startAttempt(tx, ticket);
  return ticket;
}

async function admitStep(tx: TaskTransaction, agent: Agent, step: PendingStep): Promise<Work | undefined> {
  const prepared = prepareOrHold(tx, agent, step);
  if (!prepared) return undefined;
  const { code } = prepared;
  switch (code.kind) {
    case 'tool':
      return admitTool(tx, { ...prepared, code });
    case 'effect':
      return admitEffect(tx, { ...prepared, code: asCalled(tx, step, code) });
    case 'agent':
      if (!affords(tx, {}, step)) return undefined;
      charge(tx, { steps: 1 });
      return void startChild(tx, step, code);
  }
}
