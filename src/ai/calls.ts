import type { LanguageModelMiddleware, ModelMessage, ToolCallPart, ToolResultPart } from 'ai';
import type { Callable } from '../agent/tool';
import type { CompletedStep } from '../protocol/checkpoint';
import { digest } from '../protocol/digest';
import type { Json } from '../protocol/json';
import { outcomeOf, type Outcome } from '../wrap/tools';
import { offeringOf, type Offering } from '../agent/offering';
import { storable } from './media';
import type { Output } from './offers';

// The tool calls in a conversation, and the results that answer them.

const isCall = (part: { type: string }): part is ToolCallPart =>
  part.type === 'tool-call' && !(part as ToolCallPart).providerExecuted;

export function callsIn(message: ModelMessage | undefined): ToolCallPart[] {
  return message?.role === 'assistant' && typeof message.content !== 'string' ? message.content.filter(isCall) : [];
}

/** Never from the model's call id, which may be empty or repeated: an effect's key derives from this name. */
export function stepName(modelCall: number, index: number, tool: string): string {
  return `${tool.slice(0, 100)}-${modelCall}.${index + 1}`;
}

/**
 * Replaces call ids that are empty or already used. Providers refuse a conversation that has them, and the SDK finds a
 * call by its id, so it would give every call that shares one the first one's input: two purchases of the same thing.
 */
export function distinctIds(earlier: ModelMessage[], modelCall: number): LanguageModelMiddleware {
  const used = new Set(['', ...earlier.flatMap(callsIn).map(({ toolCallId }) => toolCallId)]);
  return {
    specificationVersion: 'v3',
    async wrapGenerate({ doGenerate }) {
      const generated = await doGenerate();
      const content = generated.content.map((part, index) => {
        if (part.type !== 'tool-call' || part.providerExecuted) return part;
        // Some providers take only nine letters and digits.
        const toolCallId = used.has(part.toolCallId) ? digest([modelCall, index]).slice(-9) : part.toolCallId;
        used.add(toolCallId);
        return { ...part, toolCallId };
      });
      return { ...generated, content };
    },
  };
}

export function resultPart({ toolCallId, toolName }: ToolCallPart, output: Output): ToolResultPart {
  return { type: 'tool-result', toolCallId, toolName, output };
}

export const errorOutput = (value: string): Output => ({ type: 'error-text', value });

function plainOutput(result: Json): Output {
  // Some providers refuse empty text.
  return typeof result === 'string' && result.trim()
    ? { type: 'text', value: result }
    : { type: 'json', value: result };
}

function withNote(note: string, output: Output): Output {
  if (output.type === 'content') return { ...output, value: [{ type: 'text', text: note }, ...output.value] };
  if (output.type === 'execution-denied') return { ...output, reason: `${note}\n${output.reason ?? ''}` };
  const value = `${note}\n${typeof output.value === 'string' ? output.value : JSON.stringify(output.value)}`;
  return { type: output.type.startsWith('error') ? 'error-text' : 'text', value };
}

async function bodyOf(ended: Outcome, toolCallId: string, present: Offering['present']): Promise<Output> {
  if (ended.outcome !== 'done') return errorOutput(ended.message);
  if (!present) return plainOutput(ended.result);
  try {
    return storable(
      (await present({ toolCallId, input: ended.input, output: structuredClone(ended.result) })) as Output,
    );
  } catch {
    // The result is stored for good, perhaps as a person gave it, so every retry would throw as well.
    return plainOutput(ended.result);
  }
}

/** What the model is told of a call that has ended. */
export async function presented(ended: Outcome, toolCallId: string, present: Offering['present']): Promise<Output> {
  const output = await bodyOf(ended, toolCallId, present);
  return ended.edit ? withNote(ended.edit, output) : output;
}

export function outputOf(step: CompletedStep, toolCallId: string, tool: Callable | undefined): Promise<Output> {
  return presented(outcomeOf(step), toolCallId, tool && offeringOf(tool)?.present);
}

/** The index of the first message at which calls and results do not pair up, or -1. */
export function firstUnpaired(messages: readonly ModelMessage[]): number {
  const ids = (parts: { toolCallId: string }[]) => JSON.stringify(parts.map(({ toolCallId }) => toolCallId).sort());
  return [...messages, undefined].findIndex((message, index) => {
    const results = message?.role === 'tool' ? message.content.filter((part) => part.type === 'tool-result') : [];
    return ids(callsIn(messages[index - 1])) !== ids(results);
  });
}
