import type { Actor } from '../protocol/audit';
import { changeLimits, describeLimits } from '../protocol/budget';
import type { Command } from '../protocol/commands';
import { digest } from '../protocol/digest';
import { Refusal } from '../protocol/errors';
import { exact, type Json } from '../protocol/json';
import { hasEnded } from '../protocol/status';
import { iso } from '../protocol/time';
import { shellWord } from '../protocol/text';
import { shownHolds } from '../store/tasks';
import { adopt } from './adopt';
import { answer } from './answers';
import { end, resetTries } from './outcomes';
import { answerClosed, closeRequest, findRequest } from './requests';
import { isResting, reconcile } from './settle';
import type { Turn } from './turn';
import { accepted, duplicate, remedyFor, type Outcome } from './verdicts';
import { tryVerify, verify } from './verify';

function pause(turn: Turn, { by, reason, deadline }: Command<'pause'>, actor: Actor): Outcome {
  const abortAt = deadline === undefined ? undefined : iso(turn.now + deadline);
  const held = turn.holds('operator').find(({ from, restored }) => !from && !restored);
  const sooner = held && abortAt && turn.head.status !== 'paused' && !(held.abortAt && held.abortAt <= abortAt);
  if (held && !sooner) return duplicate(`The task was already paused${held.by ? ` by ${held.by}` : ''}.`);
  if (held) turn.lift(held, actor);
  turn.hold({ kind: 'operator', by, reason: reason ?? held?.reason, abortAt }, actor);
  return accepted(
    'The task is held. It starts nothing more, and seals a checkpoint when its running steps have ended.',
  );
}

/** Returns nothing while the task drains: the workflow asks again once it is sealed. */
async function resume(turn: Turn, { checkpoint }: Command<'resume'>, actor: Actor): Promise<Outcome | undefined> {
  const { task, head } = turn;
  const paused = head.status === 'paused';
  const pauses = turn.holds('operator').filter(({ from }) => !from);
  const failures = turn.holds('failure');
  const overrun = head.holds.find((hold) => hold.kind === 'budget' && (!hold.task || hold.name === head.task));
  if (overrun) throw new Refusal('over-budget', `${overrun.reason} To go on, ${remedyFor(overrun)}.`);

  if (pauses.length + failures.length === 0) {
    if (turn.entries.some(({ type }) => type === 'repaired')) return accepted('The stored checkpoint was repaired.');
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
  await adopt(turn);
  for (const hold of pauses) turn.lift(hold, actor);
  for (const hold of failures) {
    closeRequest(turn, hold, { withdrawn: 'the task was resumed' }, actor);
    const tries = hold.step === undefined ? head.planning : turn.step(hold.step);
    if (tries) resetTries(tries);
  }
  // A child that has ended is not run again, so its hold comes straight back.
  await reconcile(turn);
  const remaining = shownHolds(task).slice(0, 5).map(remedyFor);
  return accepted(
    `Checkpoint ${head.sequence} is valid, and the pause is lifted.${remaining.length > 0 ? ` Still to do: ${remaining.join('; ')}.` : ''}`,
  );
}

function setBudget(turn: Turn, { limits, reason }: Command<'budget'>, actor: Actor): Outcome {
  const { head, task } = turn;
  const [from, to] = [head.budget, changeLimits(head.budget, limits)];
  if (digest(from) === digest(to)) return duplicate('The task already has those limits.');
  head.budget = to;
  if (head.agent.version === 0) task.startBudget = { ...task.startBudget, ...limits };
  turn.audit({ type: 'budget', from, to, reason }, actor);
  return accepted(`The limits are now ${describeLimits(to)}.`);
}

function queueMessage(turn: Turn, { body, by }: Command<'message'>, actor: Actor): Outcome {
  const message = { body: exact(body, 'message'), by, at: iso(turn.now) };
  turn.change({ message });
  turn.audit({ type: 'message', fingerprint: digest(message.body) }, actor);
  if (turn.head.wait?.message) delete turn.head.wait;
  return accepted('The message is queued for the agent.');
}

/** Applies a command, or throws a refusal before it has changed anything. `payload` is the command as it was sent. */
export async function apply(turn: Turn, command: Command, actor: Actor, payload: Json): Promise<Outcome | undefined> {
  const { ending } = turn.task;
  if (command.name === 'cancel' && ending === 'cancelled') return duplicate('The task was already cancelled.');
  // Whoever answers a request too late is told who decided it.
  if (ending && 'request' in command && !findRequest(turn, command.request))
    return duplicate(await answerClosed(turn, command));
  // While a cancel drains, a pause can still hurry it with a deadline.
  if (ending && !(command.name === 'pause' && !hasEnded(turn.head.status))) {
    throw new Refusal('task-ended', `The task ${hasEnded(turn.head.status) ? 'has ended' : 'is ending'} as ${ending}.`);
  }
  if (command.name === 'pause' || command.name === 'cancel') await tryVerify(turn);
  else await verify(turn, command.name === 'resume' ? command.checkpoint : undefined);
  await reconcile(turn);

  switch (command.name) {
    case 'pause':
      return pause(turn, command, actor);
    case 'resume':
      return resume(turn, command, actor);
    case 'approve':
    case 'reject':
    case 'resolve':
      return answer(turn, command, actor, payload);
    case 'budget':
      return setBudget(turn, command, actor);
    case 'message':
      return queueMessage(turn, command, actor);
    case 'cancel':
      end(
        turn,
        'cancelled',
        `Cancelled${command.by ? ` by ${command.by}` : ''}${command.reason ? `: ${command.reason}` : '.'}`,
        actor,
      );
      return accepted('The task ends when its running steps have.');
  }
}
