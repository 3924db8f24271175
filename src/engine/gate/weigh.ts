import type { Agent } from '../../agent/agent';
import type { PendingStep } from '../../protocol/checkpoint';
import { barrierOf, notesOf } from '../../protocol/notes';
import { roundingIn } from '../../protocol/numbers';
import { isCleared } from '../ledger/twins';
import { prepareOrHold } from '../task/prepare';
import type { TaskTransaction } from '../task/transaction';

/** With the barrier, the approval rules of effects that are asked for together are all weighed before any is admitted. */
export async function weigh(tx: TaskTransaction, agent: Agent, steps: PendingStep[]): Promise<void> {
  const { head, task } = tx;
  if (agent.barrier) head.engine = { ...head.engine, barrier: 'own' };
  if (!barrierOf(head) || task.ending) return;
  for (const step of steps.filter((step) => step.key && !notesOf(step).unwanted)) {
    const prepared = prepareOrHold(tx, agent, step);
    // Nobody is asked about a call that has been made. This takes no lock, and the admit looks again.
    const made = step.businessKey && (await tx.db.effects.scan({ key: step.key })).some(({ doc }) => doc?.applied);
    if (prepared?.code.kind === 'effect' && !made && !roundingIn([step.input, prepared.input]))
      await isCleared(tx, { ...prepared, code: prepared.code });
  }
}
