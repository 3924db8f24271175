import type { Stream } from '../../agent/stream';
import { digest } from '../../protocol/digest';
import { LIMITS } from '../../protocol/limits';
import { familyOf, taskLocks } from '../../store/tasks';
import type { Execution } from '../runtime';
import type { Said } from '../task/tickets';
import { inOrder } from '../task/transact';
import { addTokens } from './replies';

/** In milliseconds: how long tokens gather for one commit, and how long they wait after a commit has failed. */
const GATHER = 25;
const RETRY = 1000;
const TOO_LONG = `\n[The rest is left out: one call streams at most ${LIMITS.streamed} characters.]`;

/** Carries what one call streams to the store, beside the call and never in its way. */
export class Streamer {
  /** Fires if the task turns out to have stopped waiting for the call. */
  readonly unwanted = new AbortController();
  readonly stream: Stream = {
    text: (more) => this.add('text', more),
    reasoning: (more) => this.add('reasoning', more),
    withdraw: () => {
      if (this.closed || this.length === 0) return;
      [this.parts, this.length, this.sent] = [[], 0, 0];
      this.withdrawals++;
      this.schedule(GATHER);
    },
  };
  private parts: Said['parts'] = [];
  private length = 0;
  private sent = 0;
  private withdrawals = 0;
  private closed = false;
  /** Set while a commit is due or under way. */
  private cancel?: () => void;

  constructor(
    private readonly execution: Execution,
    private readonly job: number,
  ) {}

  /** Gives all that was streamed, for the call's report. */
  close(): Said | undefined {
    this.closed = true;
    this.cancel?.();
    return this.length > 0 ? { reply: this.reply, parts: this.parts } : undefined;
  }

  private get reply(): string {
    return digest([this.execution.id, this.job, this.withdrawals]).slice(-12);
  }

  private add(type: 'text' | 'reasoning', more: unknown): void {
    const room = LIMITS.streamed - this.length;
    // A provider's last chunk often has no text, and to throw would leave an effect in doubt.
    if (typeof more !== 'string' || more === '' || this.closed || room < 0) return;
    const text = more.length > room ? more.slice(0, room) + TOO_LONG : more;
    const last = this.parts.at(-1);
    if (last?.type === type) last.text += text;
    else this.parts.push({ type, text, offset: this.length });
    this.length += text.length;
    this.schedule(GATHER);
  }

  private schedule(delay: number): void {
    if (!this.closed) this.cancel ??= this.execution.runtime.clock.after(delay, () => void this.commit());
  }

  private async commit(): Promise<void> {
    const { reply, length, sent } = this;
    const parts = this.parts
      .slice(this.parts.findLastIndex(({ offset }) => offset <= sent))
      .map(({ type, text, offset }) => ({
        type,
        text: text.slice(Math.max(sent - offset, 0)),
        offset: Math.max(offset, sent),
      }))
      .filter(({ text }) => text);
    // Tokens that are lost here are sent with the next, or with the result.
    const isWanted = await this.write({ reply, parts }).catch(() => undefined);
    this.cancel = undefined;
    if (isWanted === false) return void (this.closed || this.unwanted.abort());
    if (isWanted && reply === this.reply) this.sent = length;
    if (!isWanted || reply !== this.reply || this.length > length) this.schedule(isWanted ? GATHER : RETRY);
  }

  /** Gives whether the attempt is still the task's. One that was given up on has had its reply withdrawn, and adds nothing. */
  private write(said: Said): Promise<boolean> {
    const { runtime, task, id } = this.execution;
    const locks = taskLocks(task);
    return inOrder(runtime, locks.name, () =>
      runtime.store.write(
        { ...locks, readAhead: (_, positions) => void positions.last(familyOf(task)) },
        async (db) => {
          const record = await db.tasks.get(task);
          const attempt = record?.flights.find(({ holder, job }) => holder === id && job === this.job);
          if (record && attempt) await addTokens(db, record, attempt, said);
          return attempt !== undefined;
        },
      ),
    );
  }
}
