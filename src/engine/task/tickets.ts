import type { Agent } from '../../agent/agent';
import type { Facts } from '../../agent/context';
import type { Decided } from '../../agent/decision';
import type { Effect, Tool } from '../../agent/tool';
import type { Spend } from '../../protocol/budget';
import type { PendingStep } from '../../protocol/checkpoint';
import type { Json } from '../../protocol/json';
import type { EffectRecord } from '../../store/records';
import type { Journal } from '../../agent/function/journal';

// A call of users' code has three parts. A transaction admits it and gives a ticket. Running the ticket, outside any
// transaction, gives a report. Another transaction takes both and records what happened.

/** A step with the code that it runs, its parsed input and its declared cost. */
export interface PreparedStep<Code extends Tool | Effect> {
  step: PendingStep;
  code: Code;
  input: unknown;
  cost: Partial<Spend>;
  twin?: string;
}

export type Work =
  | { kind: 'plan'; agent: Agent; facts: Facts; news: number }
  /** A recorded closure has the `journal`, since it is found by replaying its function. */
  | ({ kind: 'tool'; journal?: Journal } & PreparedStep<Tool>)
  /** `entry` is the ledger's as it stood after the claim, so its latest claim is this attempt's. */
  | ({ kind: 'effect'; entry: EffectRecord; journal?: Journal } & PreparedStep<Effect>)
  /** `entry` is the ledger's as it stood when the lookup was admitted, which was at `asked`. */
  | ({ kind: 'lookup'; entry: EffectRecord; asked: number } & PreparedStep<Effect>);

/** Permission to make one call. `job` numbers the tickets of one activity execution, from 0. */
export type Ticket<Kind extends Work['kind'] = Work['kind']> = Extract<Work, { kind: Kind }> & { job: number };

export interface Failure {
  error: string;
  /** All that was thrown, with its causes and stack. */
  thrown?: string;
  retry: boolean;
  retryAfter?: number;
  /** How long such waits may go on before the task holds. */
  patience?: number;
  /** The code is certain that it changed nothing. */
  notApplied: boolean;
  /** It is a closure that its function no longer asks for. */
  diverged?: boolean;
}

export type Ending =
  | { how: 'returned'; result: Json }
  | { how: 'decided'; decided: Decided }
  /** It returned something that cannot be stored, or a decision that is not valid. */
  | { how: 'unusable'; problem: string; kept?: Json }
  /** It threw, or was aborted. */
  | { how: 'threw'; failure: Failure }
  /** A lookup's "no", and its "cannot tell". */
  | { how: 'not-found' | 'unclear' }
  /** It was never called: the activity was abandoned first, or the claim had `expired`. */
  | { how: 'unstarted'; expired: boolean };

export interface Said {
  reply: string;
  parts: { type: 'text' | 'reasoning'; text: string; offset: number }[];
}

export type Report = Ending & {
  cost: Partial<Spend>;
  /** It was aborted from outside, and not by its own timeout. */
  interrupted: boolean;
  /** It has ignored the abort. A late report follows if it ever ends. */
  stillRunning: boolean;
  /** What it streamed. */
  said?: Said;
};

export function failureOf(ending: Ending): Failure {
  if (ending.how === 'threw') return ending.failure;
  return { error: ending.how === 'unusable' ? ending.problem : 'It gave no result.', retry: false, notApplied: false };
}

/** The report without the users' data in it, which the store has refused for this reason. `kept` is offered in its place. */
export function withoutData(report: Report, problem: string, kept?: Json): Report {
  const { how, cost, interrupted, stillRunning } = report;
  if (how === 'threw') {
    const error = `It threw something that cannot be stored. ${problem}`;
    return { ...report, failure: { ...report.failure, error, thrown: undefined } };
  }
  const hasData = how === 'returned' || how === 'decided' || how === 'unusable';
  return hasData ? { how: 'unusable', problem, kept, cost, interrupted, stillRunning } : report;
}
