import type { Agent } from '../../agent/agent';
import type { Decided } from '../../agent/decision';
import type { Actor } from '../../protocol/audit';
import type { PendingStep } from '../../protocol/checkpoint';
import type { Command } from '../../protocol/commands';
import { digest } from '../../protocol/digest';
import { Refusal } from '../../protocol/errors';
import { exact } from '../../protocol/json';
import { BUILT_IN } from '../../protocol/names';
import { note } from '../../protocol/notes';
import { iso } from '../../protocol/time';
import { recorderOf } from '../../agent/function/program';
import { brief } from '../events/publish';
import { endAttempt } from './attempts';
import type { Ticket } from './tickets';
import type { TaskTransaction } from './transaction';
import { accepted, duplicate, type Outcome } from './verdicts';

// What a person can say to an agent in the middle of its work.

export function queueMessage(tx: TaskTransaction, { id, body, by }: Command<'message'>, actor: Actor): Outcome {
  const message = { body: exact(body, 'message'), by, at: iso(tx.now) };
  tx.change({ message });
  tx.audit({ type: 'message', fingerprint: digest(message.body) }, actor);
  tx.publish({ type: 'message', id, body: brief(message.body, 'message'), by });
  if (tx.head.wait?.message) delete tx.head.wait;
  // The task may have been waiting since before the agent was given `listen`.
  if (tx.agent?.listen && !tx.runsOnOlderWorker) followListen(tx, tx.agent);
  if (tx.task.listening) {
    tx.task.listening.latest++;
    // A person who asks the same thing again is no runaway loop.
    tx.task.repeats = {};
  }
  return accepted('The message is queued for the agent.');
}

/** Follows the agent's `listen`. The note raises the task's format, since an older worker would run steps past a message. */
export function followListen(tx: TaskTransaction, { listen }: Agent): void {
  const { task, head } = tx;
  if (listen) {
    task.listening ??= { latest: 0, heard: 0 };
    head.engine = { ...head.engine, listens: true };
  } else if (task.listening) {
    delete task.listening;
    tx.emit({ type: 'heard' });
  }
}

const giveUpOn = (step: PendingStep) =>
  (step.undoes ?? step.tool === BUILT_IN.undo) ? undefined : note(step, { unwanted: true });

/** Applies what a listening plan has decided about the steps that were pending. */
export function hear(tx: TaskTransaction, { facts, news }: Ticket<'plan'>, decided: Decided): void {
  const { listening } = tx.task;
  const { pending } = tx.head;
  if (!listening) return;
  for (const step of pending) {
    note(step, { earlier: true });
    if (decided.withdraw?.includes(step.name)) giveUpOn(step);
  }
  const { read = 0 } = decided.change;
  const hasSteps = pending.length > 0 || decided.next === 'steps';
  const wantsMore =
    (read > 0 && read < facts.inventory.messages.length) || (decided.next === 'wait' && decided.wait.for === 0);
  listening.heard = hasSteps && wantsMore ? news - 1 : news;
  // It may be looking something up in order to decide on the earlier steps.
  listening.undecided = (pending.length > 0 && decided.next === 'steps') || undefined;
  tx.emit({ type: 'heard' });
}

/** Ends the agent's turn: its planning call is dropped, steps that have not begun are withdrawn, and it waits for a message. */
export async function interrupt(tx: TaskTransaction, actor: Actor): Promise<Outcome> {
  const { task, head, agent } = tx;
  if (task.news ?? task.caller ?? (agent && recorderOf(agent))) {
    const problem = 'Only an agent with a plan can be interrupted, since a function would go on where it was';
    throw new Refusal('invalid-command', `${problem}. Send it a message, or cancel it.`);
  }
  if (head.wait?.message && head.pending.length === 0) return duplicate('The agent was already waiting for a message.');
  for (const attempt of task.flights.filter(({ step }) => step === undefined)) await endAttempt(tx, attempt);
  for (const step of head.pending) giveUpOn(step);
  task.listening &&= { latest: 0, heard: 0 };
  tx.emit({ type: 'heard' });
  delete head.planning;
  head.wait = { message: true };
  tx.audit({ type: 'interrupted' }, actor);
  return accepted('The turn is over. Running steps finish, and the agent then waits for a message.');
}
