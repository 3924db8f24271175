import type { Agent } from '../../agent/agent';
import { prepare } from '../../agent/prepare';
import type { PendingStep } from '../../protocol/checkpoint';
import { HoldpointError, messageOf } from '../../protocol/errors';
import { legibleForm } from '../../protocol/json-form';
import { detail } from '../../protocol/thrown';
import { summaryOf } from '../approvals/rules';
import { parseCost } from '../call';
import { holdFailure } from './outcomes';
import type { TaskTransaction } from './transaction';

function prepareStep({ keying, head }: TaskTransaction, agent: Agent, step: PendingStep) {
  const { tool: code, input, keys, twin } = prepare(agent, keying, step);
  const cost = code.kind !== 'agent' && code.cost ? parseCost(code.cost(input)) : {};
  // This throws for an input that could not be shown to a reviewer.
  if (code.kind === 'effect' && (code.approval ?? step.approval)) legibleForm(input, 'input');
  if (keys.key !== step.key && (step.claimed ?? step.doubt))
    throw new HoldpointError('invalid-decision', 'Its key has changed since it was claimed.');
  if (code.kind === 'effect' && !step.claimed) Object.assign(step, summaryOf(code, input, head));
  return { step: Object.assign(step, keys), code, input, cost, twin };
}

/** The step with its code, parsed input and cost. If it does not fit the code, the task holds. */
export function prepareOrHold(tx: TaskTransaction, agent: Agent, step: PendingStep) {
  try {
    return prepareStep(tx, agent, step);
  } catch (error) {
    // The code is at fault and not the step, so the plan is not told.
    return void holdFailure(tx, step, messageOf(error), detail(error instanceof HoldpointError ? error.cause : error));
  }
}
