import type { Hold } from '../protocol/checkpoint';
import { digest } from '../protocol/digest';
import { hasEnded, holdId, needsPerson } from '../protocol/status';
import type { TaskRecord, WaitingRecord } from './records';
import { shownHolds } from './tasks';

// Holds are inside each task's encoded record, where the database cannot sort or count them. The `waiting` table is their index.

/** The memo that is there while that index has every task's holds. Workers of 0.1.0 do not keep it. */
export const INDEXED = 'waiting-indexed';

/** A child lists its own holds, and a parent its own pause. */
const isListed = (hold: Hold) => !hold.task && (needsPerson(hold) || (hold.kind === 'operator' && !hold.from));

/** The task's holds that wait on a person, each with its row in the index. */
export function waitingIn(record: TaskRecord): { hold: Hold; row: WaitingRecord }[] {
  const { task, scope = '', status } = record.head;
  return (hasEnded(status) ? [] : shownHolds(record).filter(isListed)).map((hold) => {
    const topic = hold.kind === 'budget' ? digest([hold.scope, hold.name, hold.limit]).slice(0, 16) : '';
    const times = { since: Date.parse(hold.since), changed: record.updated };
    return {
      hold,
      row: {
        task,
        id: 'request' in hold ? hold.request : digest(holdId(hold)).slice(0, 16),
        kind: hold.kind,
        scope,
        topic,
        ...times,
      },
    };
  });
}
