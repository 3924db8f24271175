import { z } from 'zod';
import { defineFunction } from '../agent/agent';
import { recorderOf } from '../agent/function/program';
import { recordSchema } from '../agent/function/step';
import type { RunContext } from '../agent/function/types';
import { aFunction } from '../agent/options';
import type { Agent } from '../agent/plan';
import type { Tool } from '../agent/tool';
import { parseDefinition } from '../protocol/parse';
import { runLive } from './live';
import { priceListSchema } from './models';
import { overridesSchema, promptSchema, type WrapOptions } from './options';
import { asSent } from './overrides';
import { Session, type Replaying } from './session';
import { entriesOf, type WrappedTool } from './tools';

export interface Running extends Pick<RunContext, 'task' | 'input' | 'fail'> {
  session: Session;
  prompt: string;
}

/** What a framework's wrapper brings. */
export interface Framework {
  tools: WrappedTool[];
  /** Runs the framework's own loop, with its models and tools going through the session. It runs on every replay. */
  run: (running: Running) => Promise<unknown>;
}

// `defineFunction` checks the rest.
const optionsSchema = z.looseObject({
  tools: overridesSchema,
  prompt: aFunction.optional(),
  stream: z.boolean().optional(),
  prices: priceListSchema.optional(),
  model: recordSchema.pick({ timeout: true, retry: true }).optional(),
});

const asText = (value: unknown) => (typeof value === 'string' ? value : JSON.stringify(value));

/** Makes a holdpoint agent of a framework's. A wrapper takes its own options out of `options` first. */
export function wrap<Schema extends z.ZodType, Result>(
  options: WrapOptions<Schema, object>,
  framework: Framework,
): Agent<z.input<Schema>, Result> {
  parseDefinition(optionsSchema, options, 'wrapAgent');
  const { tools: overrides, input = promptSchema, prompt = asText, prices, model, stream: streams, ...agent } = options;
  const tools = entriesOf(framework.tools, (_, context) => runLive(recorderOf(wrapped) as Tool, context), overrides);
  const wrapped: Agent<z.input<Schema>, Result> = defineFunction(
    {
      ...agent,
      input: input as Schema,
      tools: Object.fromEntries([...tools].map(([name, { code }]) => [name, code])),
      run: ({ task, input, step, fail }, extras) =>
        new Promise<Result>((resolve, reject) => {
          const stop = (error: unknown) => {
            replay.stopped = true;
            reject(error);
          };
          const replay: Replaying = {
            ...extras,
            step,
            tools,
            prices,
            model,
            streams,
            stop,
            stopped: false,
            sessions: new Map(),
            misread: new Map(),
          };
          framework.run({ session: new Session(replay), prompt: prompt(input), task, input, fail }).then((result) => {
            if ([...replay.sessions.values()].every((session) => session.isWaiting()))
              resolve(asSent(result) as Result);
          }, stop);
        }),
    },
    { watch: false },
  );
  return wrapped;
}
