import { LIVE, STATUSES } from '../protocol/status';
import { DAY, endedOn, isLabelled, UNREAD } from './labels';
import type { TaskRecord } from './records';
import type { Store } from './store';
import type { Place, PlaceQuery } from './task-index';
import { PAGE, readListed, type Listed } from './task-list';
import { tasksWith } from './task-pages';

async function* tasksLabelled(store: Store, label: string, createdBefore: number): AsyncGenerator<TaskRecord> {
  let after: Place | undefined = { id: '', created: Math.min(createdBefore, Number.MAX_SAFE_INTEGER) };
  while (after) {
    const query: PlaceQuery = { walk: 'labels', labels: [[label]], after, limit: PAGE };
    const page: Listed[] = await store.read(async (db) => readListed(db, await db.index.newest(query)));
    yield* page.flatMap(({ record }) => record ?? []);
    after = page[PAGE - 1];
  }
}

/** In the order in which a task passes through these groups, so that one that moves on meanwhile is not missed. */
async function* candidates(store: Store, from: number, to: number): AsyncGenerator<TaskRecord> {
  const trusted = await store.read(isLabelled);
  for await (const task of tasksWith(store, trusted ? LIVE : STATUSES)) {
    if (task.created >= to) break;
    yield task;
  }
  if (!trusted) return;
  const now = await store.read((db) => Promise.resolve(db.now));
  for (let day = from - (from % DAY); day <= now; day += DAY) yield* tasksLabelled(store, endedOn(day), to);
  yield* tasksLabelled(store, UNREAD, to);
}

/** The tasks that were created before `to`, and have changed since `from`. Those that ended on earlier days are not read. */
export async function* tasksActiveBetween(store: Store, from: number, to: number): AsyncGenerator<TaskRecord> {
  const seen = new Set<string>();
  for await (const task of candidates(store, from, to)) {
    if (task.updated <= from || seen.has(task.head.task)) continue;
    seen.add(task.head.task);
    yield task;
  }
}
