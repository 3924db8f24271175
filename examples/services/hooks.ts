import { setTimeout as sleep } from 'node:timers/promises';

/** `before`: the request has arrived and nothing is applied. `after`: it is applied and the reply is not yet sent. */
export type Stage = 'before' | 'after';

/** Cut the connection, or answer with an error status. At `before`, either one means that nothing is applied. */
export type Fault = 'drop' | { status: number };

/** The fields that a call must have, or a test of it. */
export type Match<Call> = Partial<Call> | ((call: Call) => boolean);

export type Hook<Call> = (call: Call) => Fault | void | Promise<Fault | void>;

export interface HeldCall<Call> {
  /** Settles when a matching call is being held. */
  reached: Promise<Call>;
  /** Lets the call go on, even if its sender has died meanwhile, or ends it with a fault. */
  release(fault?: Fault): void;
}

/** Lets a test watch and disturb the calls that an example service receives. */
export class Hooks<Call extends object> {
  readonly #hooks = { before: new Set<Hook<Call>>(), after: new Set<Hook<Call>>() };

  /** Runs `hook` for every call, which waits for it. Returns a function that removes the hook. */
  on(stage: Stage, hook: Hook<Call>): () => void {
    this.#hooks[stage].add(hook);
    return () => void this.#hooks[stage].delete(hook);
  }

  /** Runs `hook` for the next matching call only. */
  once(stage: Stage, match: Match<Call>, hook: Hook<Call>): void {
    const remove = this.on(stage, (call) => {
      if (!matches(call, match)) return;
      remove();
      return hook(call);
    });
  }

  /** Settles when the next matching call reaches the stage, and does not disturb it. */
  next(stage: Stage, match: Match<Call> = {}): Promise<Call> {
    return new Promise((resolve) => this.once(stage, match, resolve));
  }

  /** Holds the next matching call at the stage until it is released. */
  hold(stage: Stage, match: Match<Call> = {}): HeldCall<Call> {
    let release!: HeldCall<Call>['release'];
    const released = new Promise<Fault | undefined>((resolve) => (release = resolve));
    const reached = new Promise<Call>((resolve) =>
      this.once(stage, match, (call) => {
        resolve(call);
        return released;
      }),
    );
    return { reached, release };
  }

  /** The next matching call is applied, and its sender never hears. */
  dropReply(match: Match<Call> = {}): void {
    this.once('after', match, () => 'drop');
  }

  /** The next matching call is applied, and its sender hears late. */
  delayReply(ms: number, match: Match<Call> = {}): void {
    this.once('after', match, () => sleep(ms, undefined, { ref: false }));
  }

  /** The next matching call is answered with `status`, and is not applied. */
  refuse(status: number, match: Match<Call> = {}): void {
    this.once('before', match, () => ({ status }));
  }

  /** For the service itself: waits for the stage's hooks, and returns the first fault that they ask for. */
  async run(stage: Stage, call: Call): Promise<Fault | undefined> {
    const answers = await Promise.all([...this.#hooks[stage]].map(async (hook) => hook(call)));
    return answers.find(isFault);
  }
}

function matches<Call extends object>(call: Call, match: Match<Call>): boolean {
  if (typeof match === 'function') return match(call);
  return Object.entries(match).every(([field, value]) => call[field as keyof Call] === value);
}

// A hook that only watches, such as `(call) => seen.push(call)`, may return anything.
function isFault(answer: unknown): answer is Fault {
  return answer === 'drop' || (typeof answer === 'object' && answer !== null && 'status' in answer);
}
