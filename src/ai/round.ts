import type { ModelMessage, ToolCallPart } from 'ai';
import type { Changes, Decision, PlanContext, Step, Tools } from '../agent/plan';
import { SILENT, type Stream } from '../agent/stream';
import { messageOf } from '../protocol/errors';
import { exact, sizeOf } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { isEmpty, stallOf } from '../wrap/reading';
import { withoutReasoning } from '../wrap/sendable';
import { ANSWER, answerOf, type Answer, type OutputOption } from './answer';
import { callsIn, resultPart, stepName } from './calls';
import { checkCompacted, estimateTokens, type Compact } from './compaction';
import { hopeless } from '../wrap/failures';
import { storable } from './media';
import { callModel, textOf, type Instructions, type Model, type Question, type Reply } from './model';
import { offerOf } from './offers';
import { POSITION, positionOf, type Position } from './position';
import { resultsFor } from './results';
import { triage } from './triage';
import { WITHDRAW, withdrawOffer } from './waiting';

export interface Loop {
  model: Model;
  instructions?: Instructions | ((input: unknown) => Instructions);
  prompt?: string | ((input: unknown) => string | ModelMessage[]);
  output?: OutputOption;
  converse?: { idle?: number };
  compact?: Compact;
  stream?: boolean;
}

/** How many useless replies in a row the model is told about before a person is. */
const STALLS = 3;
/** Bytes of messages that one round takes, so that a backlog cannot make a decision too large to save. */
const MESSAGE_ROOM = LIMITS.value / 4;

/** Saves the round, and has the next one pass the gate. */
const AGAIN = { wait: { for: 0 } };

const stallOfReply = ({ finish, parts }: Reply) => stallOf({ finish, empty: isEmpty(parts) });

// Some providers refuse blank text, and a conversation that had it could never go on.
const asText = (value: unknown) => (typeof value === 'string' && value.trim() ? value : JSON.stringify(value));

/**
 * One planning call of a tool loop. It asks the model for one reply at most, so that a hold or a budget comes between
 * any two, and no reply that was saved is asked for again.
 */
export class Round {
  private messages: ModelMessage[];
  private readonly position: Position;
  private readonly tools: Map<string, Tools[string]>;
  private answer?: Answer;
  private readonly changes: Changes = {};

  constructor(
    private readonly loop: Loop,
    private readonly context: PlanContext,
  ) {
    this.messages = [...context.conversation] as ModelMessage[];
    this.position = positionOf(context);
    this.tools = new Map(Object.entries(context.tools));
  }

  async decide(): Promise<Decision> {
    this.answer = this.loop.output && (await answerOf(this.loop.output));
    if (this.answer && this.tools.has(ANSWER))
      throw hopeless(`The agent has a tool named ${ANSWER}, which the loop needs for its output. Rename it.`);
    if (this.context.pending && this.tools.has(WITHDRAW))
      throw hopeless(`The agent has a tool named ${WITHDRAW}, which the loop needs in order to listen. Rename it.`);
    const next = await this.next();
    return { ...next, ...this.changes, conversation: this.messages, queues: { [POSITION]: this.position } };
  }

  private async next(): Promise<Decision> {
    const { loop, context, position } = this;
    if (position.calls === 0 && this.messages.length === 0) this.open();
    this.messages.push(...(await resultsFor(this.messages.at(-1), position, context)));
    this.readMessages();
    if (position.phase === 'listening') {
      if (context.pending?.length) return this.listen();
      if (!this.answer) return { done: context.artifacts.reply ?? '' };
      position.phase = 'closing';
      this.say(`No reply came. Call ${ANSWER} now.`);
    }
    if (this.messages.length === 0) {
      if (loop.converse) return this.listen();
      throw hopeless('The prompt gave no messages. Return some, or set `converse` to wait for one.');
    }
    if (await this.compact()) return AGAIN;

    this.checkStorable();
    const reply = await this.reply();
    // The provider refused the earlier reasoning. It is dropped for good, so that the reasoning of later replies stays valid.
    if (reply.bare) this.messages = withoutReasoning(this.messages);
    const content = reply.parts;
    const stall = stallOfReply(reply);
    if (stall) this.say(`Your last reply could not be used, and nothing in it was done. ${stall} Go on.`);
    else this.messages.push({ role: 'assistant', content });
    position.tokens = reply.usage ? reply.usage.input + reply.usage.output : estimateTokens(this.messages);
    delete position.compacted;
    if (stall) return this.stall(stall);
    const calls = callsIn({ role: 'assistant', content });
    return calls.length > 0 ? this.onCalls(calls, reply) : this.onText(textOf(reply));
  }

  /** Asks the model to go on with the conversation, and shows its reply to readers of the task's events. */
  private async reply(): Promise<Reply> {
    const { loop, context } = this;
    const { stream = SILENT } = context;
    const system = typeof loop.instructions === 'function' ? loop.instructions(context.input) : loop.instructions;
    const question = { system, messages: [...this.messages], tools: await this.declarations() };
    const reply = await this.ask(question, loop.stream ? stream : undefined);
    if (stallOfReply(reply)) stream.withdraw();
    else if (!loop.stream)
      for (const part of reply.parts)
        if (part.type === 'text' || part.type === 'reasoning') stream[part.type](part.text);
    return reply;
  }

  private async declarations(): Promise<Question['tools']> {
    const offers = await Promise.all([...this.tools].map(async ([name, tool]) => [name, await offerOf(tool)] as const));
    if (this.answer) offers.push([ANSWER, this.answer]);
    if (this.context.pending) offers.push([WITHDRAW, await withdrawOffer()]);
    return Object.fromEntries(offers.map(([name, { declaration }]) => [name, declaration]));
  }

  private say(content: string): void {
    this.messages.push({ role: 'user', content });
  }

  private ask(question: Question, stream?: Stream): Promise<Reply> {
    return callModel(this.loop.model, { ...this.context, stream }, ++this.position.calls, question);
  }

  private open(): void {
    const { prompt = asText } = this.loop;
    const opening = typeof prompt === 'function' ? prompt(this.context.input) : prompt;
    if (typeof opening === 'string') this.say(asText(opening));
    else this.messages.push(...storable(opening));
  }

  private readMessages(): void {
    let room = MESSAGE_ROOM;
    const taken = this.context.messages.filter(({ body }) => (room -= sizeOf(body)) >= 0);
    if (taken.length === 0) return;
    for (const { body } of taken) this.say(asText(body));
    this.changes.read = taken.length;
    Object.assign(this.position, { phase: undefined, rejections: undefined, stalls: 0 });
  }

  private unsaved(): ModelMessage[] {
    const saved: readonly unknown[] = this.context.conversation;
    const first = this.messages.findIndex((message, index) => message !== saved[index]);
    return first < 0 ? [] : this.messages.slice(first);
  }

  /** Before the call and not after it, when its reply would be paid for and lost. */
  private checkStorable(): void {
    try {
      exact(this.unsaved(), 'messages');
    } catch (error) {
      throw hopeless(`The new messages cannot be saved, and a \`compact\` hook could mend them: ${messageOf(error)}`);
    }
  }

  /** Returns whether the hook called the model, in which case the round is over. */
  private async compact(): Promise<boolean> {
    const { loop, position } = this;
    if (!loop.compact || position.compacted) return false;
    const { calls } = position;
    const tokens = position.tokens + estimateTokens(this.unsaved());
    const compacted = await loop.compact({
      messages: [...this.messages],
      tokens,
      ask: async (content) => textOf(await this.ask({ messages: [{ role: 'user', content }] })),
      signal: this.context.signal,
    });
    if (compacted !== undefined) {
      checkCompacted(compacted);
      this.messages = [...storable(compacted)];
    }
    if (position.calls === calls) return false;
    Object.assign(position, { compacted: true, tokens: estimateTokens(this.messages) });
    return true;
  }

  private async onCalls(calls: ToolCallPart[], reply: Reply): Promise<Decision> {
    const { position, tools, answer } = this;
    const sorted = await triage(calls, reply, {
      tools,
      answer,
      rejections: position.rejections ?? [],
      pending: this.context.pending,
    });
    const steps: Step[] = [];
    const withdraw: string[] = [];
    const refused: Record<string, string> = {};
    for (const [index, call] of sorted.entries()) {
      if ('answer' in call) {
        const content = calls.map((only) => resultPart(only, { type: 'text', value: 'Received.' }));
        this.messages.push({ role: 'tool', content });
        return { done: call.answer };
      }
      if ('refused' in call) refused[index] = call.refused;
      else if ('withdraw' in call) withdraw.push(call.withdraw);
      else steps.push({ ...call, name: stepName(position.calls, index, call.tool), onFailure: 'plan' });
    }
    if (steps.length < calls.length) position.refused = refused;
    if (steps.length + withdraw.length === 0) return this.stall(refused[0]);
    position.stalls = 0;
    if (withdraw.length > 0) this.changes.withdraw = withdraw;
    return steps.length > 0 ? { steps } : AGAIN;
  }

  private onText(text: string): Decision {
    const { loop, position, context } = this;
    if (loop.converse) this.changes.artifacts = { reply: text };
    if (context.messages.length > (this.changes.read ?? 0)) return AGAIN;
    if (context.pending?.length || (loop.converse && position.phase !== 'closing')) return this.listen();
    if (!this.answer) return { done: text };
    this.say(`Go on, or give your final answer by calling ${ANSWER}.`);
    return this.stall(`It replied in words, and did not call ${ANSWER}.`);
  }

  private listen(): Decision {
    Object.assign(this.position, { phase: 'listening', stalls: 0 });
    return { wait: { message: true, for: this.context.pending?.length ? undefined : this.loop.converse?.idle } };
  }

  private stall(problem = ''): Decision {
    if (++this.position.stalls <= STALLS) return AGAIN;
    throw hopeless(
      `The model gave ${this.position.stalls} replies in a row of which nothing could be used. ` +
        `Resume to ask it again, after a message if it needs help. The last: ${problem}`,
    );
  }
}
