import { isWaitStep } from '../../present/progress';
import type { PendingStep } from '../../protocol/checkpoint';
import { digest } from '../../protocol/digest';
import { messageOf } from '../../protocol/errors';
import { LIMITS } from '../../protocol/limits';
import { StepError, TaskFailure } from '../errors';
import type { Tools } from '../plan';
import type { Call } from './calls';
import { acts, checkSame, missed } from './divergence';
import type { Journal } from './journal';
import type { Replay } from './replay';

/** What a function wants, now that it is blocked or has ended. Unlike a plan's, its `steps` join those that are pending. */
export type Progress = { artifacts: Record<string, unknown>; conversation?: unknown[] } & (
  | { steps: Pick<PendingStep, 'name' | 'tool' | 'input' | 'until'>[]; unwanted: string[] }
  | { done: unknown }
  | { fail: string }
);

/** Why the task fails, if the function meant that by `error`. Any other error is a bug, and must not undo a day's work. */
function reasonIn(error: unknown): string | undefined {
  if (error instanceof StepError || error instanceof TaskFailure) return messageOf(error);
  const { errors, cause } = Object(error) as Partial<AggregateError>;
  if (cause instanceof StepError) return `${messageOf(error)} (${cause.message})`;
  const reasons = Array.isArray(errors) ? errors.map(reasonIn) : [];
  return reasons.length > 0 && reasons.every(Boolean) ? reasons.join(' ') : undefined;
}

/** What the function has set, and the checkpoint does not have yet. */
function changesOf(replay: Replay, { artifacts, conversation }: Journal) {
  for (const [name, value] of replay.artifacts)
    if (digest(value) === digest(Object.hasOwn(artifacts, name) ? artifacts[name] : null))
      replay.artifacts.delete(name);
  return {
    artifacts: Object.fromEntries(replay.artifacts),
    conversation: replay.conversation?.map((turn, n) =>
      digest(turn) === digest(conversation[n]) ? conversation[n] : turn,
    ),
  };
}

/** Nothing new is admitted until every effect that the task has made has been asked for again, as it was. */
function checkReplay(replay: Replay, pending: PendingStep[], fresh: Call[], tools: Tools, sameCode = false): void {
  const instead = fresh.map(({ step }) => step);
  const ended = replay.outcome !== undefined;
  for (const { step } of replay.unheard.values()) if (sameCode || acts(step)) throw missed(step, instead, ended);
  const asksToAct = fresh.some(({ request: { tool } }) => Object.hasOwn(tools, tool) && tools[tool]?.kind !== 'tool');
  for (const step of pending) {
    const call = replay.open.get(step.name);
    if (call) checkSame(step, call.request);
    // One that has not begun may give way to a new check in front of it, but not to itself under another name.
    else if (sameCode || (acts(step) && (step.claimed ?? step.doubt ?? step.child ?? asksToAct)))
      throw missed(step, instead, ended);
  }
}

/** Gives nothing while the function waits for something that is not a step. */
export function decide(replay: Replay, journal: Journal, tools: Tools): Progress | undefined {
  const { outcome } = replay;
  const thrown = outcome && 'error' in outcome ? [outcome.error] : outcome ? replay.unhandled() : [];
  for (const error of thrown) if (reasonIn(error) === undefined) throw error;
  // A recorded closure may have taken the replay past this journal.
  const pending = journal.pending.filter(({ name, undoes }) => !undoes && !replay.heard.has(name));
  const isPending = new Set(pending.map(({ name }) => name));

  const wanted = new Set<string>();
  const fresh: Call[] = [];
  for (const call of thrown.length > 0 ? [] : [...replay.active]) {
    const waits = isWaitStep(call.request);
    // A function that has returned still finishes what it began, so no effect is dropped for want of an `await`.
    // Its waits end with it, or a listener or a deadline would outlive the work that it was for.
    if (!replay.isLost(call) && !(outcome && waits)) wanted.add(call.step);
    if (!isPending.has(call.step) && (wanted.has(call.step) || call.onlookers.length > 0)) fresh.push(call);
  }
  checkReplay(replay, pending, fresh, tools, journal.sameCode);
  if (pending.length + fresh.length > LIMITS.batch)
    throw replay.refuse(
      `A function can have at most ${LIMITS.batch} steps under way. Await some before you start more`,
    );

  const changes = changesOf(replay, journal);
  // A failure stops the task's children, but first waits to learn what became of its own effects.
  if (thrown.length > 0 && !pending.some(({ claimed }) => claimed))
    return { ...changes, fail: reasonIn(thrown[0]) ?? '' };
  if (pending.length + fresh.length === 0)
    return outcome && 'value' in outcome ? { ...changes, done: outcome.value } : undefined;
  return {
    ...changes,
    steps: fresh.map(({ step: name, until, request: { tool, input, onFailure, exempt } }) => ({
      name,
      tool,
      input,
      until,
      onFailure,
      exempt,
    })),
    unwanted: [...isPending, ...fresh.map(({ step }) => step)].filter((name) => !wanted.has(name)),
  };
}
