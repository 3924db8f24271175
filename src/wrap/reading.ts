import { findChangedNumber } from '../present/exact-json';
import { isUnsafe, looksRounded, roundingIn } from '../protocol/numbers';

// What is asked of any model's reply, in the tool loop and in the wrappers.

const FINISHES: [RegExp, string][] = [
  [/^(length|max_(output_)?tokens|model_context_window_exceeded)$/i, 'length'],
  [/^(content.filter(ed)?|refusal|safety|recitation|blocklist|prohibited_content|spii)$/i, 'content-filter'],
  [/^(error|malformed_function_call)$/i, 'error'],
  [/^(other|unknown|finish_reason_unspecified|)$/i, 'other'],
];

/** A provider's reason for ending a reply, in the AI SDK's words where it matters. */
export function finishOf(given?: string | null): string {
  const reason = given ?? '';
  return FINISHES.find(([words]) => words.test(reason))?.[1] ?? reason;
}

/** Why a reply is neither an answer nor a call, if it is not. `finish` is in the AI SDK's words. */
export function stallOf({ finish, empty }: { finish?: string; empty?: boolean }): string | undefined {
  if (finish === 'other' || finish === 'unknown')
    return 'It broke off, and the provider did not say that it was whole.';
  return empty ? 'It was empty.' : undefined;
}

/** Whether these parts, in the AI SDK's specification, have nothing for the agent to act on. */
export function isEmpty(parts: readonly { type: string; text?: string; delta?: string }[]): boolean {
  return !parts.some(({ type, text, delta }) =>
    type === 'text' || type === 'text-delta' ? (text ?? delta)?.trim() : type === 'tool-call' || type === 'file',
  );
}

/** What to tell a model whose call has a number that may not be the one it wrote. `text` is its arguments, unparsed. */
export function numberProblem(kind: string, input: unknown, text?: string): string | undefined {
  const changed = kind !== 'tool' && text && findChangedNumber(text);
  const problem = changed
    ? `The number ${changed} cannot be kept exactly. Pass it as a string, or with fewer digits.`
    : roundingIn([input], kind === 'tool' ? looksRounded : isUnsafe);
  return problem && `Nothing ran. ${problem}`;
}
