import { AsyncLocalStorage } from 'node:async_hooks';
import type { Session } from '../wrap/session';
import type { Outcome } from '../wrap/tools';

// LangChain builds a graph once, and runs it for every task. This tells a node or a callback which replay it is in.

/** One run of a graph. */
export interface Run {
  session: Session;
  /** The whole graph's, which shows the conversation of the node that began last. */
  root: Session;
  /** The same on every replay, and different for each run of a subgraph. */
  path: string;
  /** The ids of the tool calls for which the human-in-the-loop middleware would have stopped. */
  flagged: Set<string | undefined>;
}

/** What LangChain's callbacks report of calls that did not come through the wrapper. A promise holds the call up. */
export interface Watch {
  modelStarts: (run: string, model: string) => Promise<void>;
  modelEnds?: (run: string, ending: { reply: unknown } | { error: unknown }) => void;
  toolStarts: (run: string, tool: string, metadata?: object) => Promise<void> | void;
  toolEnds?: (run: string, ending: { output: unknown } | { error: unknown }) => Promise<void> | void;
  /** `task` is the same for each attempt at one run of a node. */
  nodeStarts?: (task: unknown, node: string) => Promise<void> | void;
}

/** One run of one node. */
export interface Visit {
  /** For its model calls. A cache may answer for one on a replay, and the later ones must still find their own records. */
  models: Session;
  /** It was sent one tool call, and so has no reason to wait for two steps. */
  hasOneCall: boolean;
  /** Its tool steps, but for those that failed, by their calls. */
  steps: Map<string, Promise<Outcome>>;
  /** How its tool calls last ended. */
  outcomes: Map<string, Outcome>;
  /** The calls, of tools or of the model, that it must be waiting for. */
  unfinished: Set<unknown>;
  /** The model replies that it has had. */
  replies: unknown[];
  /** Set when the node runs again, whole, within a step. */
  within?: { signal: AbortSignal; refuse: (problem: string) => Promise<never> };
}

export interface Place extends Run {
  watch: Watch;
  visit?: Visit;
}

export const places = new AsyncLocalStorage<Place>();

export function here(): Place {
  const place = places.getStore();
  if (!place) throw new TypeError('Only holdpoint can run a wrapped graph.');
  return place;
}

/** Drops the replay, since what it does next rests on an error that never happened. The next is given the outcome at once. */
export const impatient = ({ session }: Place, who: string) =>
  session.halt(new Error(`${who} did not wait for its step. Remove its timeout, and set the step's.`));
