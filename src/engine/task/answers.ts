import type { Agent } from '../../agent/agent';
import { changedPaths, shownInput } from '../../agent/effective';
import { prepare } from '../../agent/prepare';
import type { Actor } from '../../protocol/audit';
import type { HoldOf, PendingStep } from '../../protocol/checkpoint';
import type { Answer, Command } from '../../protocol/commands';
import { digest } from '../../protocol/digest';
import { Refusal } from '../../protocol/errors';
import type { Json } from '../../protocol/json';
import { stepOf } from '../../protocol/status';
import { adopt } from '../checkpoint/migrate';
import { approve, reject, type ApprovalRequest } from '../approvals/approvals';
import { askerOf } from './children';
import { checkEdit } from '../approvals/edits';
import { complete, end } from './outcomes';
import { answerClosed, closeRequest, findRequest } from './requests';
import { awaitsPlan } from './readiness';
import { resolve, supplyResult } from '../ledger/resolve';
import { checkReviewer } from '../approvals/reviewers';
import { failTask } from '../undo/unwind';
import type { TaskTransaction } from './transaction';
import { accepted, duplicate, refused, remedyFor, type Outcome } from './verdicts';

/** A task is migrated only when nothing of the old code is running. */
async function adoptAtRest(tx: TaskTransaction): Promise<Agent> {
  if (tx.task.flights.length > 0 && tx.agent && tx.agent.version > tx.head.agent.version) {
    const problem = 'Steps of the older agent version are still running';
    throw new Refusal('agent-incompatible', `${problem}. Send the edit when they have ended.`);
  }
  return adopt(tx);
}

/** An approval of what was shown is taken, but its giver must know if the code that is deployed would run something else. */
function warnOfChange({ agent, id }: TaskTransaction, step: PendingStep): string {
  try {
    const changed = agent && changedPaths(step, prepare(agent, id, step).input);
    return changed
      ? ` It will not run yet: the deployed schema changes ${changed}, so it will be asked for again.`
      : '';
  } catch {
    // It needs a migration first, which asks again if it changes the call.
    return '';
  }
}

function warnOfNews({ task, surroundings, head }: TaskTransaction, step: PendingStep): string {
  const isIt = (other: PendingStep) =>
    other === step || (other.child !== undefined && head.task.startsWith(other.child));
  return [task, ...surroundings.ancestors].some((member) => awaitsPlan(member, isIt))
    ? ' The agent has news to hear first, and may withdraw the call. If it does, a notice says so.'
    : '';
}

async function review(
  tx: TaskTransaction,
  request: ApprovalRequest,
  command: Command<'approve' | 'reject'>,
  actor: Actor,
): Promise<Outcome> {
  const { step, approval } = request;
  checkReviewer(tx, step, approval, command, actor);
  if (command.name === 'reject') return reject(tx, request, command, actor);
  const same = [step.input, shownInput(step)].map(digest).includes(digest(command.input));
  if (command.input === undefined || same) {
    const outcome = approve(tx, request, command, actor);
    return { ...outcome, message: outcome.message + warnOfChange(tx, step) + warnOfNews(tx, step) };
  }

  // An edit is checked by the code that will run it, and adopting that code may withdraw the request.
  const agent = await adoptAtRest(tx);
  if (!findRequest(tx, command.request)) {
    // Returned and not thrown, since the migration must commit for the new call to be asked about.
    const problem = `Request ${command.request} is no longer open: a migration changed the call. Look at the task again.`;
    return refused(tx, command.name, new Refusal('request-changed', problem), actor);
  }
  const outcome = approve(tx, request, command, actor, await checkEdit(tx, agent, step, command.input));
  return { ...outcome, message: outcome.message + warnOfNews(tx, step) };
}

/** Hands a failed step to the plan, or if it is the plan that failed, ends the task. */
function acceptFailure(
  tx: TaskTransaction,
  hold: HoldOf<'failure'>,
  command: Command<'reject'>,
  actor: Actor,
): Outcome {
  const step = tx.step(hold.step);
  if (step?.doubt) {
    const problem = `Step ${step.name} may have been applied, so it cannot be given up`;
    throw new Refusal('still-held', `${problem}. Mend the cause and resume the task, or resolve this request.`);
  }
  const error = `${hold.reason}${command.reason ? ` (${command.by}: ${command.reason})` : ''}`;
  const message = `${step ? `Step ${step.name}` : 'The task'} was given up as failed by ${command.by}.`;
  closeRequest(tx, hold, { command, message }, actor);
  if (step) complete(tx, step, { outcome: 'failed', error }, {}, actor);
  // A task that cannot check what it would undo is given up as it stands.
  else if (tx.task.unwinding)
    end(tx, tx.task.unwinding.to, `${tx.task.unwinding.reason} Its undo was given up: ${error}`, actor);
  else {
    failTask(tx, error);
    tx.audit({ type: 'cancelled', reason: error }, actor);
  }
  return accepted(message);
}

/** Applies an approve, a reject or a resolve to the request that it names. `payload` is the command as it was sent. */
export async function answer(tx: TaskTransaction, command: Answer, actor: Actor, payload: Json): Promise<Outcome> {
  const hold = findRequest(tx, command.request);
  // A parent stops showing a child's request once the child runs again, but a late answer is still the child's to judge.
  const child = hold ? hold.task : await askerOf(tx, command.request);
  if (child) {
    tx.send({ kind: 'command', task: child, name: command.name, payload });
    const message = `The request is child task ${child}'s, which gives the verdict.`;
    return { outcome: 'forwarded', to: child, message };
  }
  if (!hold) {
    const supplied = command.name === 'resolve' && (await supplyResult(tx, command, actor));
    return supplied ? accepted(supplied) : duplicate(await answerClosed(tx, command));
  }
  const step = tx.step(stepOf(hold));
  if (hold.kind === 'approval' && step?.approval && command.name !== 'resolve') {
    return review(tx, { hold, step, approval: step.approval }, command, actor);
  }
  if (step && (hold.kind === 'in-doubt' || (hold.kind === 'failure' && step.doubt)) && command.name === 'resolve')
    return accepted(await resolve(tx, { hold, step }, command, actor));
  if (hold.kind === 'failure' && command.name === 'reject') return acceptFailure(tx, hold, command, actor);
  const problem = `Request ${command.request} is of kind ${hold.kind}`;
  throw new Refusal('invalid-command', `${problem}. To answer it, ${remedyFor(hold)}.`);
}
