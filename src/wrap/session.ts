import type { Extras } from '../agent/function/program';
import type { RecordOptions, StepFunction } from '../agent/function/types';
import type { Stored } from '../agent/stored';
import type { ToolContext } from '../agent/tool';
import { findChangedNumber, syntaxProblem } from '../present/exact-json';
import { digest, shortId } from '../protocol/digest';
import { hopeless } from './failures';
import type { Live } from './live';
import { callModel, type ModelRequest, type PriceList } from './models';
import { asSent } from './overrides';
import { numberProblem } from './reading';
import { inputProblem } from './schemas';
import { outcomeOf, type Entry, type Outcome } from './tools';

/** A message as the review page shows it. Parts are `text`, `reasoning`, `tool-call` and `tool-result`, as in the AI SDK. */
export interface Turn {
  role: string;
  content: unknown;
}

/** What the sessions of one replay share. */
export interface Replaying extends Extras {
  step: StepFunction;
  tools: ReadonlyMap<string, Entry>;
  prices?: PriceList;
  model?: RecordOptions;
  streams?: boolean;
  /** Ends the replay with this error, where the framework cannot catch it. */
  stop: (error: unknown) => void;
  stopped: boolean;
  sessions: Map<string, Session>;
  /** Arguments that lost digits when they were parsed, as the model wrote them, by the digest of what they became. */
  misread: Map<string, string>;
}

export const never = () => new Promise<never>(() => undefined);
/** Leaves room in a step's name for its own label. */
const PATH = 90;

/**
 * One loop of a framework in one replay: a model call, then its tool calls, and so on. Loops that run side by side, such as
 * a sub-agent's, each have their own, since steps are named by counting. No promise that it gives is ever rejected, so
 * a framework's retries and error handlers have nothing to act on.
 */
export class Session {
  private readonly counts = new Map<string, number>();
  private readonly branches = new Map<string, number>();
  private rejections = new Map<string, Outcome>();
  /** The model call, or the tool calls, that the loop must be waiting for. */
  private open = new Set<string>();
  private turns: readonly Turn[] = [];
  /** The session whose model asks for this one's tool calls. */
  private loop: Session = this;

  constructor(
    private readonly replay: Replaying,
    private readonly path = '',
  ) {
    replay.sessions.set(path, this);
  }

  get dropped(): AbortSignal {
    return this.replay.dropped;
  }

  /** The session of that name within this one. The name must be the same on every replay. */
  lane(name: string): Session {
    const whole = `${this.path}${name}/`;
    const path = whole.length > PATH ? `${shortId('in', whole)}/` : whole;
    return this.replay.sessions.get(path) ?? new Session(this.replay, path);
  }

  /** A new session within this one, named by counting. */
  branch(label: string): Session {
    return this.lane(this.count(label, this.branches));
  }

  /** For the nth tool call of a reply, where the framework may not begin the calls in the same order on every replay. */
  forCall(nth: number): Session {
    if (nth <= 1) return this;
    const lane = this.lane(`call-${nth}`);
    [lane.rejections, lane.open, lane.loop] = [this.rejections, this.open, this.loop];
    return lane;
  }

  /** A model call that is recorded, gated and priced. */
  model<Reply>(request: ModelRequest<Reply>): Promise<Reply> {
    if (!this.isWaiting()) return never();
    const name = this.path + this.count('model');
    this.open.add(name);
    const { prices, model, streams } = this.replay;
    return this.closure(
      name,
      (context) => callModel(request, prices, context, this.turns, streams ? context.stream : undefined),
      model,
    ).then((reply) => {
      this.open.delete(name);
      for (const text of request.written?.(reply as Reply) ?? []) this.noteWritten(text);
      return reply as Reply;
    });
  }

  /** A model call that is made within a step, which pays for it. It is no step of its own. */
  meter<Reply>(request: ModelRequest<Reply>, context: ToolContext): Promise<Reply> {
    return callModel(request, this.replay.prices, context);
  }

  /** Other code of the user's that changes nothing, and should not run again on a replay. */
  record<Result>(label: string, code: (context: ToolContext) => Result | Promise<Result>): Promise<Stored<Result>> {
    const sent = async (context: ToolContext) => asSent(await code(context)) as Result;
    return this.closure(this.path + this.count(label), sent, this.replay.model);
  }

  /**
   * A tool call, as a step. `written` is the arguments as the model gave them, before any schema. `needsApproval` is the
   * tool's own rule, if it has one, and only `false` skips approval. `live` is the code, for a tool that has no `run`.
   */
  async tool(tool: string, written: unknown, needsApproval?: () => unknown, live?: Live): Promise<Outcome> {
    const entry = this.replay.tools.get(tool);
    if (!entry) return this.refuse(`The agent called ${tool}, which was not among its tools when it was wrapped.`);
    return this.call(tool, entry, written, entry.ownRule ? needsApproval : undefined, live).catch((error: unknown) =>
      this.halt(error),
    );
  }

  /** Shows reviewers this loop's conversation, after those of the loops that began before it. */
  converse(turns: readonly Turn[]): void {
    this.turns = turns;
    this.replay.converse(asSent([...this.replay.sessions.values()].flatMap(({ turns }) => turns)) as unknown[]);
  }

  /** Holds the task, for something that cannot be intercepted and could not be seen when the agent was wrapped. */
  refuse(problem: string): Promise<never> {
    return this.halt(hopeless(problem));
  }

  /** Ends the replay as if the framework had thrown this. */
  halt(error: unknown): Promise<never> {
    this.replay.stop(error);
    return never();
  }

  /**
   * A loop that goes on before its steps have ended has had a timer fire. What it does next rests on an error that never
   * happened, so the replay is dropped. The next one is handed the outcome at once.
   */
  isWaiting(): boolean {
    const [step] = this.open;
    if (step !== undefined)
      this.replay.stop(
        new Error(`The framework did not wait for step ${step}. Remove its timeout, and set the step's.`),
      );
    return !this.replay.stopped;
  }

  private noteWritten(text: unknown): void {
    if (typeof text !== 'string' || syntaxProblem(text)) return;
    const key = digest(asSent(JSON.parse(text)));
    if (findChangedNumber(text)) this.replay.misread.set(key, text);
    else this.replay.misread.delete(key);
  }

  private count(label: string, counts = this.counts, by = 1): string {
    const short = label.slice(0, 64);
    const n = counts.get(short) ?? 0;
    counts.set(short, n + by);
    return `${short}-${n + 1}`;
  }

  /**
   * Whether the model has already answered without this call having run. A check of the framework's turned it away then,
   * and the model may have made it again, so to run it now could be to run it twice.
   */
  private wasTurnedAway(tool: string): boolean {
    const placeOfNext = (session: Session, label: string) =>
      this.replay.placeOf(session.path + session.count(label, session.counts, 0)) ?? Infinity;
    return placeOfNext(this.loop, 'model') < placeOfNext(this, tool);
  }

  private async closure<Result>(
    name: string,
    code: (context: ToolContext) => Promise<Result>,
    options?: RecordOptions,
  ) {
    if (this.replay.stopped) return never();
    try {
      return await this.replay.step.record(name, code, options);
    } catch (error) {
      return this.halt(error);
    }
  }

  private async call(
    tool: string,
    entry: Entry,
    written: unknown,
    rule?: () => unknown,
    live?: Live,
  ): Promise<Outcome> {
    const { replay } = this;
    const { code } = entry;
    const misread = replay.misread.size > 0 ? replay.misread.get(digest(asSent(written))) : undefined;
    const rounded = numberProblem(code.kind, written, misread);
    if (rounded) return { outcome: 'failed', message: rounded };
    const input = asSent(entry.inputOf(written));
    const invalid = inputProblem(tool, code.input, input);
    if (invalid) return { outcome: 'failed', message: invalid };
    // A reviewer is not asked the same thing twice, whether by the model or by a framework's retry.
    const call = digest([tool, input]);
    const rejected = this.rejections.get(call);
    if (rejected) return rejected;
    if (this.wasTurnedAway(tool)) return { outcome: 'failed', message: 'The call did not run.' };

    const name = this.path + this.count(tool);
    this.open.add(name);
    const asks =
      rule &&
      (await Promise.resolve()
        .then(rule)
        .catch(() => true)) !== false;
    if (asks && !(code.kind === 'effect' && code.approval))
      throw hopeless(
        `Tool ${tool} asks for approval, so it must be an effect. Give it \`approval\` in \`tools\`, and no \`readOnly\` or \`agent\`.`,
      );
    if (replay.stopped) return never();
    const step = replay.step(name, tool, input, { onFailure: 'plan' });
    if (live) replay.attach(name, () => live);
    if (asks === false && code.kind === 'effect' && code.approval) replay.exempt(name);
    await step.catch(() => undefined);
    this.open.delete(name);
    const ended = replay.ended(name);
    if (!ended) throw new Error(`Step ${name} has no outcome.`);
    const outcome = outcomeOf(ended);
    if (outcome.outcome === 'rejected') this.rejections.set(call, outcome);
    return outcome;
  }
}
