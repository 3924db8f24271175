import { LRUCache } from 'lru-cache';
import type { z } from 'zod';
import type { CompletedStep } from '../../protocol/checkpoint';
import { HoldpointError } from '../../protocol/errors';
import { exact, type Json } from '../../protocol/json';
import { BUILT_IN } from '../../protocol/names';
import { parse } from '../../protocol/parse';
import { tenantOf } from '../../protocol/tenant';
import { PASSIVE_TOOLS } from '../built-in';
import { TaskFailure } from '../errors';
import type { Agent, Plan, Tools } from '../plan';
import { tool, type Tool, type ToolContext } from '../tool';
import { decide } from './decide';
import { Diverged } from './divergence';
import { JOURNAL, type HasJournal, type Journal } from './journal';
import { Replay } from './replay';
import { insideClosure, recordSchema, stepFunction } from './step';
import type { RunContext } from './types';

// A function is a plan. Each planning call replays it against the journal, and says what it then waits for.

/** What holdpoint's own wrappers of frameworks can do, beyond what users' functions can. */
export interface Extras {
  /** Sets the checkpoint's conversation. */
  converse: (turns: readonly unknown[]) => void;
  /** Says of an effect that has just been asked for that it needs no approval, if its rule is `UNLESS_EXEMPT`. */
  exempt: (name: string) => void;
  /** Gives a step that has just been asked for its code, if its tool is `LIVE`. */
  attach: (name: string, closure: (context: ToolContext) => unknown) => void;
  /** Fires some time after this replay has been left for good, for a framework that would keep its run in memory. */
  dropped: AbortSignal;
  /** The step of that name, once the function has been given its outcome. */
  ended: (name: string) => CompletedStep | undefined;
  /** The place in the journal of an outcome that the function has yet to be given. */
  placeOf: (name: string) => number | undefined;
}

export interface Source {
  input: z.ZodType;
  tools: Tools;
  run: (context: RunContext, extras: Extras) => unknown;
  /** Whether to withdraw the steps that lose a race. */
  watch: boolean;
}

/** An agent that is a function has, under this key, the tool that runs its recorded closures. */
export const RECORDER = Symbol.for('holdpoint.recorder');

export function recorderOf(agent: Agent): Tool | undefined {
  return (agent as { [RECORDER]?: Tool })[RECORDER];
}

function fail(reason: string): never {
  throw new TaskFailure(reason);
}

function begin(
  { input: schema, tools, run, watch }: Source,
  { task, input, scope, context }: Journal,
  dropped: AbortSignal,
): Replay {
  const misfit = (problem: string) =>
    new HoldpointError('invalid-decision', `The task no longer fits its agent: ${problem}.`);
  const parsed = parse(schema, structuredClone(input), 'input', misfit);
  return new Replay(
    async (replay) =>
      await run(
        { task, ...tenantOf({ scope, context }), input: parsed, step: stepFunction(replay, tools), fail },
        {
          converse: (turns) => (replay.conversation = exact(turns, 'conversation') as Json[]),
          exempt: (name) => Object.assign(replay.calls.get(name)?.request ?? {}, { exempt: true }),
          attach: (name, closure) => Object.assign(replay.calls.get(name)?.request ?? {}, { closure }),
          dropped,
          ended: (name) => replay.calls.get(name)?.ended,
          placeOf: (name) => replay.unheard.get(name)?.place,
        },
      ),
    watch,
  );
}

/** Of one agent, on one worker. */
const MOST_KEPT = 500;

/** A task may go on at another worker, so only the garbage collector can tell that its replay is no longer kept. */
const collected = new FinalizationRegistry<AbortController>((controller) => controller.abort());

function keep(source: Source, journal: Journal, seals: number) {
  const controller = new AbortController();
  const kept = { replay: begin(source, journal, controller.signal), seals };
  collected.register(kept, controller);
  return kept;
}

export function programOf(source: Source): { plan: Plan; [RECORDER]: Tool } {
  /** Replaying from the start for each step would be quadratic, so a replay is kept while steps follow straight on. */
  const kept = new WeakMap<object, ReturnType<typeof keep>>();
  /** Bounds what is kept: a replay is not told when its task stops for a person, and a framework's can take hundreds of kilobytes. */
  const recent = new LRUCache<string, WeakRef<object>>({
    max: MOST_KEPT,
    dispose: (owner, _, why) => why === 'evict' && kept.delete(owner.deref() ?? {}),
  });

  async function resume<T>(
    context: { signal: AbortSignal },
    look: (replay: Replay, journal: Journal) => T | undefined,
  ) {
    const journal = (context as HasJournal)[JOURNAL];
    if (!journal) throw new TypeError('Only holdpoint can run a function. To test one, use memoryEnvironment.');
    const { owner = {}, seals = 0 } = journal.memory ?? {};
    const last = kept.get(owner);
    const current = last?.seals === seals ? last : keep(source, journal, seals);
    kept.set(owner, current);
    recent.set(journal.task, new WeakRef(owner));
    const forget = () => kept.delete(owner);
    try {
      const seen = await current.replay.catchUp(journal, context.signal, () => look(current.replay, journal));
      return { replay: current.replay, forget, seen };
    } catch (error) {
      forget();
      throw error;
    }
  }

  async function plan(context: Parameters<Plan>[0]) {
    const { replay, forget, seen } = await resume(context, (replay, journal) => decide(replay, journal, source.tools));
    const isWait = (name: string) => PASSIVE_TOOLS.has(name) || source.tools[name]?.kind === 'agent';
    // What follows a wait runs as it would on another worker, so that a fault shows the first time and not at a deploy.
    if (!('steps' in seen) || [...replay.active].every(({ request }) => isWait(request.tool))) forget();
    return seen;
  }

  async function runClosure(_: unknown, context: ToolContext) {
    const { replay, forget, seen } = await resume(
      context,
      ({ open }) => open.get(context.step)?.request.closure ?? null,
    );
    if (seen) return insideClosure.run(replay, seen, context);
    forget();
    throw new Diverged(`it does not ask for step ${context.step} (${BUILT_IN.record}), which it asked for before`);
  }

  return { plan, [RECORDER]: tool({ input: recordSchema, polling: true, run: runClosure }) };
}

/** The recorder, with the options that the function gave for one closure. */
export function closureTool(recorder: Tool, input: Json): Tool {
  const { cost, ...options } = recordSchema.safeParse(input).data ?? {};
  return { ...recorder, ...options, cost: () => cost ?? {} };
}
