import type { ToolCallPart } from 'ai';
import type { WaitingStep } from '../agent/plan';
import type { Callable } from '../agent/tool';
import { digest } from '../protocol/digest';
import { LIMITS } from '../protocol/limits';
import { numberProblem } from '../wrap/reading';
import { inputProblem, invalidArguments } from '../wrap/schemas';
import { ANSWER, type Answer } from './answer';
import type { Reply } from './model';
import { offerOf } from './offers';
import { triageWithdrawal, twinOf, WITHDRAW } from './waiting';

/** How often the same call is put to a reviewer. Twice, since the first rejection may mean only "not yet". */
const REJECTIONS = 2;

export type Triaged =
  { tool: string; input: unknown } | { answer: unknown } | { withdraw: string } | { refused: string };

export interface Setting {
  tools: ReadonlyMap<string, Callable & { kind: string }>;
  answer?: Answer;
  rejections: readonly string[];
  /** Set if the agent listens. */
  pending?: readonly WaitingStep[];
}

export const callDigest = (tool: string, input: unknown) => digest([tool, input]).slice(-16);

async function triageAnswer({ input }: ToolCallPart, answer: Answer, alone: boolean): Promise<Triaged> {
  const rounded = numberProblem('tool', input);
  if (rounded) return { refused: rounded };
  return answer.read(structuredClone(answer.unwrap(input) ?? null)).then(
    (read) =>
      alone ? { answer: read ?? null } : { refused: `Call ${ANSWER} alone, once you have seen the other results.` },
    (error: unknown) => ({ refused: invalidArguments(error) }),
  );
}

async function triageCall(
  { toolName, input: written }: ToolCallPart,
  text: string | undefined,
  setting: Setting,
): Promise<Triaged> {
  const tool = setting.tools.get(toolName);
  if (!tool) return { refused: `There is no tool ${toolName}.` };
  const input = (await offerOf(tool)).unwrap(written) ?? null;
  const problem = numberProblem(tool.kind, input, text) || inputProblem(toolName, tool.input, input);
  if (problem) return { refused: problem };
  const twin = twinOf(toolName, input, setting.pending ?? []);
  if (twin) return { refused: `This same call is already waiting, named ${twin.name}, so it was not made again.` };
  const call = callDigest(toolName, input);
  if (setting.rejections.filter((rejected) => rejected === call).length >= REJECTIONS)
    return { refused: 'This same call has been rejected twice, and will not be put to a reviewer again.' };
  return { tool: toolName, input };
}

/** Sorts a reply's calls into those to run, and those that the model is told about without anything running. */
export function triage(calls: ToolCallPart[], { unreadable, misread }: Reply, setting: Setting): Promise<Triaged[]> {
  const { answer, pending } = setting;
  return Promise.all(
    calls.map(async (call, index) => {
      if (index >= LIMITS.batch) return { refused: `Only ${LIMITS.batch} calls run at a time. Make this one again.` };
      const problem = unreadable[index];
      if (problem) return { refused: problem };
      if (pending && call.toolName === WITHDRAW) return triageWithdrawal(call.input, pending);
      if (answer && call.toolName === ANSWER && pending?.length)
        return { refused: `Call ${ANSWER} once your waiting calls have ended, or withdraw them first.` };
      if (answer && call.toolName === ANSWER) return triageAnswer(call, answer, calls.length === 1);
      return triageCall(call, misread?.[index] ?? undefined, setting);
    }),
  );
}
