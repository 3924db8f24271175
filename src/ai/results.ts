import type { ModelMessage, ToolCallPart, ToolResultPart } from 'ai';
import type { PlanContext } from '../agent/plan';
import type { CompletedStep } from '../protocol/checkpoint';
import { notesOf } from '../protocol/notes';
import { callsIn, errorOutput, outputOf, resultPart, stepName } from './calls';
import type { Output } from './offers';
import type { Position } from './position';
import { callDigest } from './triage';
import { lateOutcome, namedIn, waitingOutput, WITHDRAW } from './waiting';

const REMEMBERED_REJECTIONS = 100;

/** The messages that tell the model what has come of its calls: those of its `last` reply, in order, and earlier ones that had to wait. */
export async function resultsFor(
  last: ModelMessage | undefined,
  position: Position,
  context: PlanContext,
): Promise<ModelMessage[]> {
  const { completed, pending, tools } = context;
  const owed = new Set(position.owed);

  function tell(step: CompletedStep, toolCallId: string): Promise<Output> {
    owed.delete(step.name);
    if (step.outcome === 'rejected')
      position.rejections = [...(position.rejections ?? []), callDigest(step.tool, step.input)].slice(
        -REMEMBERED_REJECTIONS,
      );
    return outputOf(step, toolCallId, Object.hasOwn(tools, step.tool) ? tools[step.tool] : undefined);
  }

  function withdrawal(name = ''): Output {
    const step = completed[name];
    if (!step || !notesOf(step).withdrawn)
      return errorOutput('It may be too late to withdraw it. You will be told how it ends.');
    owed.delete(name);
    return { type: 'text', value: 'It is withdrawn, and did not run.' };
  }

  function answer(call: ToolCallPart, index: number): Output | Promise<Output> {
    const name = stepName(position.calls, index, call.toolName);
    const [step, waiting] = [completed[name], pending?.find((one) => one.name === name)];
    const refused = position.refused?.[index];
    if (step) return tell(step, call.toolCallId);
    if (waiting) return (owed.add(name), waitingOutput(waiting));
    if (call.toolName === WITHDRAW && refused === undefined) return withdrawal(namedIn(call.input));
    return errorOutput(refused ?? 'The call did not run.');
  }

  const content: ToolResultPart[] = [];
  for (const [index, call] of callsIn(last).entries()) content.push(resultPart(call, await answer(call, index)));
  const messages: ModelMessage[] = content.length > 0 ? [{ role: 'tool', content }] : [];
  for (const step of [...owed].flatMap((name) => completed[name] ?? [])) {
    messages.push({ role: 'user', content: lateOutcome(step.name, await tell(step, step.name)) });
    delete position.phase;
  }
  position.owed = owed.size > 0 ? [...owed] : undefined;
  delete position.refused;
  return messages;
}
