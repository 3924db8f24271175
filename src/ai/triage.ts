import type { ToolCallPart } from 'ai';
import type { Callable } from '../agent/tool';
import { digest } from '../protocol/digest';
import { messageOf } from '../protocol/errors';
import { LIMITS } from '../protocol/limits';
import { parse } from '../protocol/parse';
import { offerOf } from './offers';

/** The tool through which a model gives an answer that has a schema. */
export const ANSWER = 'final_answer';

/** Twice, since a reviewer may reject a call only until something else has been done. */
const REJECTIONS = 2;

export type Triaged = { tool: string; input: unknown } | { answer: unknown } | { refused: string };

export interface Setting {
  tools: ReadonlyMap<string, Callable>;
  /** Whether `ANSWER` is the loop's own tool. */
  answers: boolean;
  rejections: readonly string[];
}

export const callDigest = (tool: string, input: unknown) => digest([tool, input]).slice(-16);

function triageOne({ toolName, input: written }: ToolCallPart, alone: boolean, setting: Setting): Triaged {
  const tool = setting.tools.get(toolName);
  if (!tool) return { refused: `There is no tool ${toolName}.` };
  const { unwrap } = offerOf(tool);
  const input = (unwrap ? unwrap(written) : written) ?? null;
  let parsed;
  try {
    parsed = parse(tool.input, structuredClone(input), 'input', (problem) => new Error(problem));
  } catch (error) {
    return { refused: `The arguments are invalid, so nothing ran. ${messageOf(error)}` };
  }
  if (setting.answers && toolName === ANSWER)
    return alone ? { answer: parsed } : { refused: `Call ${ANSWER} alone, once you have seen the other results.` };
  const call = callDigest(toolName, input);
  if (setting.rejections.filter((rejected) => rejected === call).length >= REJECTIONS)
    return { refused: 'This same call has been rejected twice, and will not be put to a reviewer again.' };
  return { tool: toolName, input };
}

/** Sorts a reply's calls into those to run, and those that the model is told about without anything running. */
export function triage(calls: ToolCallPart[], unreadable: (string | null)[], setting: Setting): Triaged[] {
  return calls.map((call, index) => {
    if (index >= LIMITS.batch) return { refused: `Only ${LIMITS.batch} calls run at a time. Make this one again.` };
    const problem = unreadable[index];
    return problem ? { refused: problem } : triageOne(call, calls.length === 1, setting);
  });
}
