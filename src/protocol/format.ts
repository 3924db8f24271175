import type { CompletedStep, Head, Hold, PendingStep } from './checkpoint';

/** The fields that format 1 lacks. Workers that know only that format refuse a checkpoint that has any other. */
const ADDED = ['engine', 'effective', 'reusedFrom', 'suppliedBy', 'applied', 'kept', 'authenticated', 'undoes', 'undo'];

export function needsFormat2(part: Head | Hold | PendingStep | CompletedStep): boolean {
  if ('approval' in part && part.approval?.policy.inline !== undefined) return true;
  return ADDED.some((field) => (part as Record<string, unknown>)[field] !== undefined);
}
