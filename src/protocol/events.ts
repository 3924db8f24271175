import type { Hold, Policy, Status, Verdict } from './checkpoint';
import type { Json } from './json';

export type StepOutcome =
  | { outcome: 'done'; result: Json }
  | { outcome: 'failed'; error: string }
  | { outcome: 'rejected'; by: string; reason?: string }
  | { outcome: 'withdrawn' };

/** What happened. A large value is `{ $omitted: bytes }`, and the checkpoint has it whole. */
export type EventBody =
  | { type: 'started'; agent: string; input: Json; by?: string }
  | { type: 'message'; id?: string; body: Json; by?: string }
  /** `kind` says whether it is a tool, an effect or a child agent. */
  | { type: 'step-planned'; step: string; tool: string; kind: 'tool' | 'effect' | 'agent'; input: Json }
  /** Once for each attempt. `child` is the task that runs the step. */
  | { type: 'step-started'; step: string; tool: string; child?: string }
  | ({ type: 'step-ended'; step: string; tool: string } & StepOutcome)
  /** A reply is what one attempt at a step, or with no `step` one planning call, streams. */
  | { type: 'reply-started'; reply: string; step?: string }
  | { type: 'text' | 'reasoning'; reply: string; text: string }
  /** Drop all the text of a reply that is withdrawn. If its call is made again, that is a new reply. */
  | { type: 'reply-saved' | 'reply-withdrawn'; reply: string }
  /** An approval has the `input` that would run, and its `policy`. */
  | { type: 'held'; hold: Hold; input?: Json; policy?: Policy }
  | { type: 'lifted'; hold: Hold }
  | { type: 'verdict'; verdict: Verdict }
  /** `paused` comes again with each new checkpoint. */
  | { type: 'status'; status: 'running' | 'draining' | 'paused' }
  /** The agent has nothing to do until a message comes. */
  | { type: 'turn-ended' }
  /** `pruned`: the task's other events have been deleted. */
  | { type: 'ended'; status: Exclude<Status, 'running' | 'draining' | 'paused'>; error?: string; pruned?: true };

/** Later releases may add types, so ignore those that you do not know. */
export type LiveEvent = EventBody & {
  /** The task that was asked about, or one of its descendants. */
  task: string;
  at: string;
  /** Give it as `after`, to go on from here. */
  cursor: string;
};
