import type { Approval, Hold, Status } from './checkpoint';

export const LIVE: Status[] = ['running', 'draining', 'paused'];
export const STATUSES: Status[] = [...LIVE, 'completed', 'failed', 'cancelled'];

export const HOLD_KINDS: Hold['kind'][] = ['operator', 'fleet', 'budget', 'approval', 'in-doubt', 'failure'];

export function hasEnded(status: Status): boolean {
  return status === 'completed' || status === 'failed' || status === 'cancelled';
}

/** Approvals, doubts and a child's holds stop one step. The others stop the task. */
export function blocksTask(hold: Hold): boolean {
  return hold.task === undefined && hold.kind !== 'approval' && hold.kind !== 'in-doubt';
}

/** Whether the hold is a question for a person, and not something that a person did. */
export function needsPerson(hold: Hold): boolean {
  return hold.kind !== 'operator' && hold.kind !== 'fleet';
}

export const isRequest = (hold: Hold) => 'request' in hold;

export function requestOf(hold: Hold): string | undefined {
  return 'request' in hold ? hold.request : undefined;
}

export function stepOf(hold: Hold): string | undefined {
  return 'step' in hold ? hold.step : undefined;
}

/** What tells a hold from every other that its task has had. */
export function holdId(hold: Hold): string {
  if ('request' in hold) return hold.request;
  if (hold.kind === 'budget') return `budget:${hold.name}:${hold.limit}:${hold.max}:${hold.since}`;
  return hold.kind === 'fleet' ? hold.id : `operator:${hold.task ?? hold.from ?? ''}:${hold.since}`;
}

/** The approvals given that have not gone stale. */
export function standing({ given, policy: { staleAfter = Infinity } }: Approval, now: number): Approval['given'] {
  return given.filter(({ at }) => now <= Date.parse(at) + staleAfter);
}
