import type { Actor } from '../protocol/audit';
import { digest } from '../protocol/digest';
import { Refusal } from '../protocol/errors';
import type { Json } from '../protocol/json';
import { stepOf } from '../protocol/status';
import { adopt } from './adopt';
import { approve, checkEdit, reject, requireAuthentication } from './approvals';
import { resolve } from './doubts';
import { complete, end } from './outcomes';
import { answerClosed, closeRequest, findRequest, type Answer } from './requests';
import type { Turn } from './turn';
import { accepted, duplicate, remedyFor, type Outcome } from './verdicts';

/** Applies an approve, a reject or a resolve to the request that it names. */
export async function answer(turn: Turn, command: Answer, actor: Actor, payload: Json): Promise<Outcome> {
  const found = findRequest(turn, command.request);
  const asked = found?.kind === 'approval' && !found.task && turn.step(found.step);
  const edited =
    asked && command.name === 'approve' && command.input !== undefined && digest(command.input) !== digest(asked.input);
  // An edit is checked by the code that will run it, and adopting that code may withdraw the request.
  const agent = edited && (await adoptAtRest(turn));
  const hold = findRequest(turn, command.request);
  if (!hold) return duplicate(await answerClosed(turn, command));
  if (hold.task) {
    turn.send({ kind: 'command', task: hold.task, name: command.name, payload });
    return {
      outcome: 'forwarded',
      to: hold.task,
      message: `The request is child task ${hold.task}'s, which gives the verdict.`,
    };
  }
  const step = turn.step(stepOf(hold));
  if (hold.kind === 'approval' && step && command.name === 'approve') {
    const said = approve(
      turn,
      { hold, step },
      command,
      actor,
      agent ? () => checkEdit(turn, agent, step, command.input) : undefined,
    );
    return said ? accepted(said) : duplicate(`${command.by} has already approved, and someone else must too.`);
  }
  if (hold.kind === 'approval' && step && command.name === 'reject')
    return accepted(reject(turn, { hold, step }, command, actor));
  if (hold.kind === 'in-doubt' && step && command.name === 'resolve') {
    requireAuthentication(step, actor);
    return accepted(await resolve(turn, { hold, step }, command, actor));
  }
  if (hold.kind === 'failure' && command.name === 'reject' && !step?.doubt) {
    const error = `${hold.reason}${command.reason ? ` (${command.by}: ${command.reason})` : ''}`;
    const message = `${step ? `Step ${step.name}` : 'The task'} was given up as failed by ${command.by}.`;
    closeRequest(turn, hold, { command, message }, actor);
    if (step) complete(turn, step, { outcome: 'failed', error }, {}, actor);
    else end(turn, 'failed', error, actor);
    return accepted(message);
  }
  if (step?.doubt && hold.kind === 'failure') {
    throw new Refusal(
      'still-held',
      `Step ${step.name} may have been applied, so it cannot be given up. Mend the cause and resume the task.`,
    );
  }
  throw new Refusal(
    'invalid-command',
    `Request ${command.request} is of kind ${hold.kind}. To answer it, ${remedyFor(hold)}.`,
  );
}

/** A task is migrated only when nothing of the old code is running. */
async function adoptAtRest(turn: Turn) {
  if (turn.task.flights.length > 0 && turn.agent && turn.agent.version > turn.head.agent.version) {
    throw new Refusal(
      'agent-incompatible',
      'Steps of the older agent version are still running. Send the edit when they have ended.',
    );
  }
  return adopt(turn);
}
