import { digest } from '../../protocol/digest';
import { Refusal } from '../../protocol/errors';
import type { EventBody } from '../../protocol/events';
import type { StoredEvent } from '../../store/records';

const FORM = /^(\w{6})\.(?:end|(\d{1,9})\.(\d{1,9})((?:\.\w{12}-\d{1,9})*))$/;

/**
 * How far a reader has got: a row, how many of its events, and how much it has had of each reply that is open. That last
 * part lets it go on when the reply's tokens have been replaced by its whole text.
 */
export class Cursor {
  row = 0;
  taken = 0;
  ended = false;
  readonly open = new Map<string, number>();
  private readonly owner: string;

  constructor(task: string, after?: unknown) {
    this.owner = digest(task).slice(-6);
    if (after === undefined) return;
    const [, owner, row, taken, replies = ''] = (typeof after === 'string' && FORM.exec(after)) || [];
    if (owner !== this.owner) {
      const problem = `That is not a cursor from the events of task ${task}`;
      throw new Refusal(
        'invalid-command',
        `${problem}. Give the \`cursor\` of one of them, or none to begin at the start.`,
      );
    }
    [this.ended, this.row, this.taken] = [row === undefined, Number(row), Number(taken)];
    for (const [reply = '', length] of replies
      .split('.')
      .slice(1)
      .map((one) => one.split('-')))
      this.open.set(reply, Number(length));
  }

  /** Gives what is new in the event, if anything is. */
  hear({ offset = 0, ...event }: StoredEvent): (EventBody & { task: string }) | undefined {
    if (event.type === 'reply-started') this.open.set(event.reply, 0);
    if (event.type === 'reply-saved' || event.type === 'reply-withdrawn') this.open.delete(event.reply);
    if (event.type !== 'text' && event.type !== 'reasoning') return event;
    const had = this.open.get(event.reply) ?? 0;
    const text = event.text.slice(Math.max(had - offset, 0));
    if (!text) return undefined;
    this.open.set(event.reply, offset + event.text.length);
    return { ...event, text };
  }

  toString(): string {
    const replies = [...this.open].map(([reply, length]) => `${reply}-${length}`);
    return [this.owner, ...(this.ended ? ['end'] : [this.row, this.taken, ...replies])].join('.');
  }
}
