import type { CompletedStep, PendingStep } from '../protocol/checkpoint';
import { diff, type Difference } from '../protocol/diff';
import { messageOf } from '../protocol/errors';
import type { Json } from '../protocol/json';
import { say, type Phrase } from './phrase';

const LISTED = 10;

export interface PresentedCall {
  /** As the tool gets it, and whole: it is what people judge. */
  input: Json;
  /** A sentence for each thing that the tool's schema did to the input that was asked for. */
  changes: Phrase[];
}

const brief = (value: Json) => messageOf(JSON.stringify(value), 80);

function changeOf({ path, before, after }: Difference): Phrase {
  if (after === undefined) return say`The schema dropped ${path}, so the call runs without it.`;
  if (before === undefined) return say`The schema added ${path} as ${brief(after)}.`;
  return say`The schema changed ${path} from ${brief(before)} to ${brief(after)}.`;
}

export function presentCall({ input, effective = input }: Pick<PendingStep, 'input' | 'effective'>): PresentedCall {
  // What was dropped comes first, since nothing else shows it.
  const all = diff(input, effective, 'input').sort((a, b) => Number('after' in a) - Number('after' in b));
  const rest = all.length > LISTED ? [[`The schema made ${all.length - LISTED} more changes.`]] : [];
  return { input: effective, changes: [...all.slice(0, LISTED).map(changeOf), ...rest] };
}

/** Where a step's result came from, if not from its own call. */
export function originOf(step: CompletedStep): Phrase[] {
  const { reusedFrom: from, suppliedBy } = step.outcome === 'done' ? step : {};
  const reused =
    from &&
    say`Not run: it reused the result of step ${from.step} of task ${{ task: from.task }}, which has the same business key.`;
  return [...(reused ? [reused] : []), ...(suppliedBy ? [say`Its result was supplied by ${suppliedBy}.`] : [])];
}

/** In micros: what is reserved for the step, or else the cost that it declared when it asked for approval. */
export function costOf(
  { asked }: { asked?: { costs: { step: string; micros: number }[] } },
  { name, reserved }: PendingStep,
): number | undefined {
  return reserved?.cost.micros ?? asked?.costs.find(({ step }) => step === name)?.micros;
}
