import type { CompletedStep, Head, Hold, PendingStep } from './checkpoint';

/** The fields that format 1 lacks. Workers that know only that format refuse a checkpoint that has any other. */
const ADDED = [
  'engine',
  'effective',
  'reusedFrom',
  'suppliedBy',
  'applied',
  'kept',
  'authenticated',
  'undoes',
  'undo',
  'scope',
  'context',
  'summary',
];

export function needsFormat2(part: Head | Hold | PendingStep | CompletedStep): boolean {
  if ('approval' in part && part.approval?.policy.inline !== undefined) return true;
  // A budget hold has always had a `scope` of its own.
  const isOld = (field: string) => field === 'scope' && 'kind' in part;
  return ADDED.some((field) => !isOld(field) && (part as Record<string, unknown>)[field] !== undefined);
}
