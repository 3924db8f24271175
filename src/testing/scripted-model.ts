import { ReadableStream } from 'node:stream/web';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LanguageModel } from 'ai';

type Model = Extract<LanguageModel, { specificationVersion: 'v3' }>;
type Prompt = Parameters<Model['doGenerate']>[0]['prompt'];

/** An answer in words, or calls of tools. */
export type ScriptedReply =
  | string
  | {
      text?: string;
      calls?: { tool: string; input: unknown; id?: string }[];
      /** Ten tokens each way, unless set. */
      usage?: { input: number; output: number };
    };

/** What a script is told, all of it read from the conversation. */
export interface ScriptedTurn {
  /** How many replies of the model's the conversation has, so 0 at first. */
  turn: number;
  /** The text of the latest user message. */
  said: string;
  /** The results of the last reply's calls, in their order. */
  results: { tool: string; value: unknown; isError: boolean }[];
  messages: Prompt;
}

type Line = ScriptedReply | ((turn: ScriptedTurn) => ScriptedReply | Promise<ScriptedReply>);

/** A reply for each turn, or one function for them all. */
export type Script = readonly Line[] | Extract<Line, (turn: ScriptedTurn) => unknown>;

function turnOf(messages: Prompt): ScriptedTurn {
  const since = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
  const parts = since.flatMap((message) => (message.role === 'tool' ? message.content : []));
  const user = messages.findLast((message) => message.role === 'user');
  return {
    turn: messages.filter(({ role }) => role === 'assistant').length,
    said: user?.content.map((part) => (part.type === 'text' ? part.text : '')).join('') ?? '',
    results: parts
      .filter((part) => part.type === 'tool-result')
      .map(({ toolName: tool, output }) => ({
        tool,
        value: 'value' in output ? output.value : output.reason,
        isError: !['text', 'json', 'content'].includes(output.type),
      })),
    messages,
  };
}

async function* partsOf(
  { content, finishReason, usage }: Awaited<ReturnType<Model['doGenerate']>>,
  pace: number,
  signal?: AbortSignal,
) {
  for (const part of content) {
    if (part.type === 'tool-call') yield part;
    if (part.type !== 'text') continue;
    yield { type: 'text-start', id: 'text' } as const;
    for (const delta of part.text.split(/(?<=\s)/)) {
      if (pace > 0) await sleep(pace, undefined, { signal });
      yield { type: 'text-delta', id: 'text', delta } as const;
    }
    yield { type: 'text-end', id: 'text' } as const;
  }
  yield { type: 'finish', finishReason, usage } as const;
}

/**
 * Not a language model: it replies from a script, for tests and demonstrations. It keeps no state, and finds its place
 * in the script from the conversation, so it goes on correctly on a new worker. It streams a word at a time, `pace` milliseconds apart.
 */
export function scriptedModel(script: Script, options: { pace?: number }): Model;
export function scriptedModel(script: Script): Model;
export function scriptedModel(script: Script, { pace = 0 }: { pace?: number } = {}): Model {
  const model: Model = {
    specificationVersion: 'v3',
    provider: 'scripted',
    modelId: 'scripted-not-a-real-model',
    supportedUrls: {},
    async doGenerate({ prompt }) {
      const asked = turnOf(prompt);
      const line = typeof script === 'function' ? script : script[asked.turn];
      if (line === undefined) throw new Error(`The script has no reply ${asked.turn + 1}. Add one to it.`);
      const reply = typeof line === 'function' ? await line(asked) : line;
      const {
        text,
        calls = [],
        usage = { input: 10, output: 10 },
      } = typeof reply === 'string' ? { text: reply } : reply;
      return {
        content: [
          ...(text === undefined ? [] : [{ type: 'text' as const, text }]),
          ...calls.map(({ tool, input, id }, index) => ({
            type: 'tool-call' as const,
            toolCallId: id ?? `scripted_${asked.turn}_${index}`,
            toolName: tool,
            input: JSON.stringify(input ?? {}),
          })),
        ],
        finishReason: { unified: calls.length > 0 ? 'tool-calls' : 'stop', raw: undefined },
        usage: {
          inputTokens: { total: usage.input, noCache: usage.input, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: usage.output, text: usage.output, reasoning: 0 },
        },
        warnings: [],
      };
    },
    async doStream(options) {
      return { stream: ReadableStream.from(partsOf(await model.doGenerate(options), pace, options.abortSignal)) };
    },
  };
  return model;
}
