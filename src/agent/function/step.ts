import { AsyncLocalStorage } from 'node:async_hooks';
import { z } from 'zod';
import { costSchema } from '../../protocol/budget';
import type { CompletedStep } from '../../protocol/checkpoint';
import { messageOf } from '../../protocol/errors';
import { exact } from '../../protocol/json';
import { BUILT_IN } from '../../protocol/names';
import { durationSchema, nameSchema, parseDefinition } from '../../protocol/parse';
import { undoRequest } from '../built-in';
import { aFunction, retrySchema, timeoutSchema } from '../options';
import type { Tools } from '../plan';
import type { Call, Request } from './calls';
import type { Replay } from './replay';
import type { StepFunction } from './types';

const optionsSchema = z.strictObject({ onFailure: z.enum(['hold', 'plan']).optional() }).prefault({});

/** A recorded closure has no input, so its step has its options in that place. */
export const recordSchema = z.strictObject({
  timeout: timeoutSchema.prefault('10m'),
  retry: retrySchema,
  cost: costSchema.optional(),
  cheap: z.boolean().optional(),
});

/** Set to the replay while one of its recorded closures runs. */
export const insideClosure = new AsyncLocalStorage<Replay>();

/** The `step` that a function is given. */
export function stepFunction(replay: Replay, tools: Tools): StepFunction {
  const callOf = new WeakMap<Promise<unknown>, Call>();

  /** A misuse stops the task, whatever the function does with the error. */
  function checked<T>(name: unknown, use: () => T): T {
    try {
      if (insideClosure.getStore() === replay)
        throw new Error('A recorded closure cannot use `step`, since it is not replayed');
      parseDefinition(nameSchema, name, 'name');
      return use();
    } catch (error) {
      throw replay.refuse(`Step ${messageOf(name, 200)} cannot be taken. ${messageOf(error)}`);
    }
  }

  function ask(name: string, describe: () => Omit<Request, 'name'>): Promise<never> {
    const call = replay.ask(checked(name, () => ({ name, ...describe() })));
    callOf.set(call.promise, call);
    return call.promise as Promise<never>;
  }

  function nameOf(tool: unknown): string {
    const name = typeof tool === 'string' ? tool : Object.keys(tools).find((name) => tools[name] === tool);
    if (name !== undefined && Object.hasOwn(tools, name)) return name;
    throw new Error(`Its tool must be one of the agent's \`tools\`: ${Object.keys(tools).join(', ') || 'it has none'}`);
  }

  const step = (name: string, tool: unknown, input: unknown, options?: unknown) =>
    ask(name, () => ({
      tool: nameOf(tool),
      input: exact(input, 'input'),
      ...parseDefinition(optionsSchema, options, 'options'),
    }));

  const methods: Pick<StepFunction, keyof StepFunction> = {
    record: (name, closure, { onFailure, ...options } = {}) =>
      ask(name, () => {
        parseDefinition(aFunction, closure, 'code');
        parseDefinition(recordSchema, options, 'options');
        const own = parseDefinition(optionsSchema, { onFailure }, 'options');
        return {
          tool: BUILT_IN.record,
          input: exact(options, 'options'),
          closure,
          ...own,
        };
      }),
    sleep: (name, time) =>
      ask(name, () => ({
        tool: BUILT_IN.sleep,
        input: exact(
          typeof time === 'object'
            ? { until: time.toISOString() }
            : { for: parseDefinition(durationSchema, time, 'time') },
          'time',
        ),
      })),
    message: (name: string, options = {}) =>
      ask(name, () => {
        const { timeout } = parseDefinition(z.strictObject({ timeout: durationSchema.optional() }), options, 'options');
        return { tool: BUILT_IN.message, input: exact({ for: timeout }, 'options') };
      }),
    undo: (name) =>
      ask(name, () => {
        const call = replay.calls.get(name);
        if (!call) throw new Error('The function has asked for no step of that name to undo');
        return undoRequest(name, call.step);
      }),
    settled(promise) {
      const call = checked('settled', () => {
        const call = callOf.get(promise);
        if (!call) throw new Error('Give it the promise that `step` returned');
        return call;
      });
      const settled = new Promise((resolve) => {
        const tell = (ended: CompletedStep) =>
          resolve(ended.outcome === 'done' ? { done: true, result: structuredClone(ended.result) } : { done: false });
        if (call.ended) tell(call.ended);
        else call.onlookers.push(tell);
      });
      replay.adopt(settled);
      replay.markHandled(call);
      replay.activate(call);
      return settled as Promise<never>;
    },
    artifact: (name, value) =>
      void replay.artifacts.set(
        name,
        checked(name, () => exact(value, 'value')),
      ),
  };
  return Object.assign(step, methods);
}
