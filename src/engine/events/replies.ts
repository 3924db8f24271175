import type { Attempt, StoredEvent, TaskRecord } from '../../store/records';
import type { Db } from '../../store/store';
import { familyOf } from '../../store/tasks';
import type { Said } from '../task/tickets';
import type { TaskTransaction } from '../task/transaction';

// A reply's tokens are rows of their own while its attempt runs. The transaction that ends the attempt deletes them, and
// says that the reply is withdrawn, or gives its text once more in one piece for those who had not read it all.

const NO_LATER = 2 ** 31 - 1;

/** Deletes the attempt's tokens. Returns the event that is due, if they were not of the reply that it has `now`. */
function dropTokens(db: Db, task: string, attempt: Attempt, now: Said | undefined): StoredEvent[] {
  if (!attempt.streaming) return [];
  const { reply, from } = attempt.streaming;
  db.events.delete({ family: familyOf(task), n: { from, to: NO_LATER }, reply });
  delete attempt.streaming;
  return reply === now?.reply ? [] : [{ task, type: 'reply-withdrawn', reply }];
}

const textOf = (task: string, { reply, parts }: Said): StoredEvent[] => parts.map((part) => ({ task, reply, ...part }));

/** `said` is there if the attempt gave a result. */
export function endReply(tx: TaskTransaction, attempt: Attempt, said?: Said): void {
  const { task } = tx.head;
  const hasBegun = attempt.streaming?.reply === said?.reply;
  tx.published.push(...dropTokens(tx.db, task, attempt, said));
  if (!said) return;
  if (!hasBegun) tx.publish({ type: 'reply-started', reply: said.reply, step: attempt.step });
  for (const event of textOf(task, said)) tx.published.push(event);
  tx.publish({ type: 'reply-saved', reply: said.reply });
}

/** Adds the latest tokens of an attempt that is running. */
export async function addTokens(db: Db, record: TaskRecord, attempt: Attempt, said: Said): Promise<void> {
  const { task } = record.head;
  const family = familyOf(task);
  let n = await db.positions.last(family);
  const put = (events: StoredEvent[], reply?: string) => {
    if (events.length > 0) db.events.put({ family, n: ++n, task, at: db.now, events, reply });
  };
  if (attempt.streaming?.reply !== said.reply) {
    put(dropTokens(db, task, attempt, said));
    if (said.parts.length > 0) {
      put([{ task, type: 'reply-started', reply: said.reply, step: attempt.step }]);
      attempt.streaming = { reply: said.reply, from: n };
    }
    record.revision++;
    db.tasks.put(record);
  }
  put(textOf(task, said), said.reply);
}
