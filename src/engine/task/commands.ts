import type { Actor } from '../../protocol/audit';
import { changeLimits, describeLimits } from '../../protocol/budget';
import type { Command } from '../../protocol/commands';
import { digest } from '../../protocol/digest';
import { Refusal } from '../../protocol/errors';
import type { Json } from '../../protocol/json';
import { hasEnded } from '../../protocol/status';
import { iso } from '../../protocol/time';
import { shellWord } from '../../present/text';
import { shownHolds } from '../../store/tasks';
import { adopt } from '../checkpoint/migrate';
import { answer } from './answers';
import { resetTries } from './retries';
import { answerClosed, closeRequest, findRequest } from './requests';
import { cancel } from './cancel';
import { interrupt, queueMessage } from './listening';
import { isResting } from './readiness';
import { reconcile } from './settle';
import type { TaskTransaction } from './transaction';
import { accepted, duplicate, remedyFor, type Outcome } from './verdicts';
import { tryValidate, validate } from '../checkpoint/validate';

function pause(tx: TaskTransaction, { by, reason, deadline }: Command<'pause'>, actor: Actor): Outcome {
  const abortAt = deadline === undefined ? undefined : iso(tx.now + deadline);
  const held = tx.holds('operator').find(({ from, restored }) => !from && !restored);
  const sooner = held && abortAt && tx.head.status !== 'paused' && !(held.abortAt && held.abortAt <= abortAt);
  if (held && !sooner) return duplicate(`The task was already paused${held.by ? ` by ${held.by}` : ''}.`);
  if (held) tx.lift(held, actor);
  tx.hold({ kind: 'operator', by, reason: reason ?? held?.reason, abortAt }, actor);
  return accepted(
    'The task is held. It starts nothing more, and seals a checkpoint when its running steps have ended.',
  );
}

/** Returns nothing while the task drains: the workflow asks again once it is sealed. */
async function resume(
  tx: TaskTransaction,
  { checkpoint }: Command<'resume'>,
  actor: Actor,
): Promise<Outcome | undefined> {
  const { task, head } = tx;
  const paused = head.status === 'paused';
  const pauses = tx.holds('operator').filter(({ from }) => !from);
  const failures = tx.holds('failure');
  const overrun = head.holds.find((hold) => hold.kind === 'budget' && (!hold.task || hold.name === head.task));
  // A refusal would roll the repair back.
  if (tx.happened('repaired') && (overrun ?? pauses.length + failures.length === 0))
    return accepted('The stored checkpoint was repaired.');
  if (overrun) throw new Refusal('over-budget', `${overrun.reason} To go on, ${remedyFor(overrun)}.`);

  if (pauses.length + failures.length === 0) {
    if (paused && !isResting(task)) return accepted('The checkpoint is valid, and the task goes on.');
    const remedies = shownHolds(task).slice(0, 5).map(remedyFor);
    if (remedies.length > 0)
      throw new Refusal('still-held', `A resume lifts none of the task's holds. To go on, ${remedies.join('; ')}.`);
    throw new Refusal('nothing-to-lift', 'The task is not paused, and a resume is not kept for later.');
  }
  if (!paused) return undefined;
  if (checkpoint === undefined && pauses.some(({ restored }) => restored)) {
    const problem = 'The task was reset or restored, and this resume could be an old one delivered again';
    throw new Refusal(
      'seal-required',
      `${problem}. Send {"checkpoint": ${JSON.stringify(head.seal)}}, or run \`holdpoint resume ${shellWord(head.task)}\`.`,
    );
  }
  await adopt(tx);
  for (const hold of pauses) tx.lift(hold, actor);
  for (const hold of failures) {
    closeRequest(tx, hold, { withdrawn: 'the task was resumed' }, actor);
    const tries = hold.step === undefined ? head.planning : tx.step(hold.step);
    if (tries) resetTries(tries);
  }
  // A child that has ended is not run again, so its hold comes straight back.
  await reconcile(tx);
  const remaining = shownHolds(task).slice(0, 5).map(remedyFor);
  return accepted(
    `Checkpoint ${head.sequence} is valid, and the pause is lifted.${remaining.length > 0 ? ` Still to do: ${remaining.join('; ')}.` : ''}`,
  );
}

function setBudget(tx: TaskTransaction, { limits, reason }: Command<'budget'>, actor: Actor): Outcome {
  const { head, task } = tx;
  const [from, to] = [head.budget, changeLimits(head.budget, limits)];
  if (digest(from) === digest(to)) return duplicate('The task already has those limits.');
  head.budget = to;
  if (head.agent.version === 0) task.startBudget = { ...task.startBudget, ...limits };
  tx.emit({ type: 'limits-changed' });
  tx.audit({ type: 'budget', from, to, reason }, actor);
  return accepted(`The limits are now ${describeLimits(to)}.`);
}

/** Applies a command, or throws a refusal. `payload` is the command as it was sent. */
export async function apply(
  tx: TaskTransaction,
  command: Command,
  actor: Actor,
  payload: Json,
): Promise<Outcome | undefined> {
  const { ending, unwinding } = tx.task;
  if (command.name === 'cancel' && ending === 'cancelled') return duplicate('The task was already cancelled.');
  // Whoever answers a request too late is told who decided it.
  if (ending && 'request' in command && !findRequest(tx, command.request))
    return duplicate(await answerClosed(tx, command));
  // While a cancel drains, a pause can still hurry it with a deadline.
  if (ending && !(command.name === 'pause' && !hasEnded(tx.head.status))) {
    throw new Refusal('task-ended', `The task ${hasEnded(tx.head.status) ? 'has ended' : 'is ending'} as ${ending}.`);
  }
  if (unwinding && ['message', 'interrupt', 'budget'].includes(command.name))
    throw new Refusal('task-ended', `The task is undoing its effects, and then ends as ${unwinding.to}.`);
  if (command.name === 'pause' || command.name === 'cancel') await tryValidate(tx);
  // Of several messages in one transaction, only the first finds the checkpoint as it was sealed.
  else if (command.name !== 'message' || !tx.validated)
    await validate(tx, command.name === 'resume' ? command.checkpoint : undefined);
  await reconcile(tx);

  switch (command.name) {
    case 'pause':
      return pause(tx, command, actor);
    case 'resume':
      return resume(tx, command, actor);
    case 'approve':
    case 'reject':
    case 'resolve':
      return answer(tx, command, actor, payload);
    case 'budget':
      return setBudget(tx, command, actor);
    case 'message':
      return queueMessage(tx, command, actor);
    case 'interrupt':
      return interrupt(tx, actor);
    case 'cancel':
      return cancel(tx, command, actor);
  }
}
