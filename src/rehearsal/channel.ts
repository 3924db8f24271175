import type { AttemptErrorOptions } from '../agent/errors';
import { messageOf } from '../protocol/errors';
import type { Json } from '../protocol/json';
import type { Staging, StandInContext } from './options';

// What a rehearsal and its worker processes say to each other.

/** One call of the user's code. */
export interface Call {
  kind: 'plan' | 'tool' | 'effect' | 'lookup';
  task: string;
  agent: string;
  step?: string;
  /** As a script names it: `purchase`, or `buyer.purchase` in a child agent. */
  tool?: string;
  /** Names the activity to Temporal. */
  token: Uint8Array;
}

export interface EndedCall extends Call {
  returned: boolean;
  /** What a step returned, if it can be stored. */
  result?: Json;
  millis: number;
  /** The steps that a plan asked for. */
  asks?: string[];
  /** What a plan waits for, if a message would end the wait. */
  awaits?: 'message' | 'message or time';
  /** Requests such as `POST https://shop.example`, whose method does not promise that they only read. */
  writes: string[];
}

export interface EffectSummary {
  name: string;
  retries: boolean;
  looksUp: boolean;
}

/** Changes to one tool's declaration, for one worker. */
export interface Adjustment {
  tool: string;
  /** The rehearsal holds a call of it while it acts, and that must not time the call out. */
  held?: boolean;
  /** Its call is never made, so there is no request to wait out beyond this many milliseconds. */
  unsent?: number;
  /** As if the provider had forgotten the key, so that only the lookup is left. */
  keysExpired?: boolean;
}

export interface Setup {
  module: string;
  agent?: string;
  /** The run's task id, and its task queue. */
  run: string;
  temporal: Staging & { local: boolean };
  realEffects: string[];
  longestWait: number;
  adjustment?: Adjustment;
}

export interface WorkerSide {
  /** Loads the module, and runs nothing. */
  describe(about: Pick<Setup, 'module' | 'agent'> & { input: Json }): { agent: string; effects: EffectSummary[] };
  serve(setup: Setup): void;
  shutdown(nothing: null): void;
}

export type StandInReply = { result: unknown } | { error: string; notApplied: boolean; retry?: AttemptErrorOptions };

/** The worker waits for each answer, which is how a rehearsal holds a call at an exact point. */
export interface RehearsalSide {
  before(call: Call): void;
  after(call: EndedCall): 'keep' | 'lose';
  standIn(call: { tool: string; input: unknown; context: StandInContext }): StandInReply;
  standInLookup(call: Call): { applied: true; result: Json } | { applied: 'unknown' };
  /** Nothing, in the run that records. */
  replayModel(call: { task: string; call: number }): { reply: Json } | undefined;
  recordModel(call: { task: string; call: number; reply: Json }): void;
}

type Side<T> = Record<keyof T, (argument: never) => unknown>;
export type Remote<T extends Side<T>> = <Name extends keyof T & string>(
  name: Name,
  argument: Parameters<T[Name]>[0],
) => Promise<ReturnType<T[Name]>>;
export type Handlers<T extends Side<T>> = {
  [Name in keyof T]: (argument: Parameters<T[Name]>[0]) => ReturnType<T[Name]> | Promise<ReturnType<T[Name]>>;
};

type Message = { ask: number; name: string; argument: unknown } | { answer: number; value?: unknown; error?: string };

interface Port {
  send(message: Message, sent: (error: Error | null) => void): unknown;
  on(event: 'message', listener: (message: Message) => void): unknown;
}

/** Calls in both directions between two processes. A call to a process that has ended never settles. */
export function openChannel<Mine extends Side<Mine>, Theirs extends Side<Theirs>>(
  port: Port,
  handlers: () => Handlers<Mine> | undefined,
): Remote<Theirs> {
  const waiting = new Map<number, { resolve(value: never): void; reject(error: Error): void }>();
  const send = (message: Message) => void port.send(message, () => undefined);
  let asked = 0;

  async function answer(id: number, name: string, argument: unknown) {
    try {
      send({ answer: id, value: await handlers()?.[name as keyof Mine](argument as never) });
    } catch (error) {
      send({ answer: id, error: messageOf(error, 4000) });
    }
  }
  port.on('message', (message) => {
    if ('ask' in message) return void answer(message.ask, message.name, message.argument);
    const caller = waiting.get(message.answer);
    waiting.delete(message.answer);
    if (message.error === undefined) caller?.resolve(message.value as never);
    else caller?.reject(new Error(message.error));
  });
  return (name, argument) =>
    new Promise((resolve, reject) => {
      waiting.set(++asked, { resolve, reject });
      send({ ask: asked, name, argument });
    });
}
