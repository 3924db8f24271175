import { waitSchema } from '../agent/built-in';
import type { Progress } from '../agent/function/decide';
import type { Journal } from '../agent/function/journal';
import type { Decision } from '../agent/plan';
import { isWaitStep } from '../present/progress';
import { isObject } from '../protocol/json';
import { BUILT_IN } from '../protocol/names';
import { durationSchema } from '../protocol/parse';
import type { AskedWaits, ChosenWaits, FinishedCall } from './channel';

// What a rehearsal reads in a decision, and how it shortens the waits there.

export function aboutDecision(decision: unknown): Pick<FinishedCall, 'asks' | 'awaits' | 'done'> {
  if (!isObject(decision)) return {};
  const { steps, wait, undo, fail } = decision;
  if (Array.isArray(steps)) return { asks: steps.filter(isObject).map(({ name }) => String(name)) };
  if (!isObject(wait)) return { done: 'done' in decision && (undo ?? fail) === undefined };
  if (wait.message !== true) return {};
  return { awaits: (wait.for ?? wait.until) === undefined ? 'message' : 'message or time' };
}

/** A wait that cannot be read is left for the engine to refuse. */
export function cutWait(decision: Decision, longest: number): Decision {
  const { wait } = Object(decision) as Partial<Extract<Decision, { wait: unknown }>>;
  const { for: period, until, message } = wait ?? {};
  const lengths = [
    ...(period === undefined ? [] : [durationSchema.safeParse(period).data ?? NaN]),
    ...(until === undefined ? [] : [new Date(until).getTime() - Date.now()]),
  ];
  return lengths.length > 0 && Math.min(...lengths) > longest
    ? { ...decision, wait: { for: longest, message } }
    : decision;
}

/** A function's decision, less the waits that are held back. It asks for those again in each planning call. */
export async function cutSleeps(
  progress: Progress,
  { pending }: Journal,
  longest: number,
  choose: (asked: Omit<AskedWaits, 'task'>) => Promise<ChosenWaits>,
): Promise<{ progress: Progress; stuck?: boolean }> {
  if (!('steps' in progress)) return { progress };
  const isWanted = ({ name }: { name: string }) => !progress.unwanted.includes(name);
  const fresh = progress.steps.filter(isWanted);
  const waits = fresh.flatMap(({ name, tool, input }) => {
    if (!isWaitStep({ tool })) return [];
    const { for: period = Infinity, until } = waitSchema.safeParse(input).data ?? { for: 0 };
    const length = until === undefined ? period : Date.parse(until) - Date.now();
    return { name, forMessage: tool === BUILT_IN.message, length };
  });
  if (waits.length === 0) return { progress };

  const { held, cut, stuck } = await choose({ busy: fresh.length > waits.length || pending.some(isWanted), waits });
  const steps = progress.steps
    .filter(({ name }) => !held.includes(name))
    .map((step) => (step.name === cut ? { ...step, input: { for: longest }, until: undefined } : step));
  return { progress: { ...progress, steps }, stuck };
}
