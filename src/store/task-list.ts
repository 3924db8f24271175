import type { Hold, Status } from '../protocol/checkpoint';
import { selects } from '../protocol/selector';
import { STATUSES } from '../protocol/status';
import { holdKinds, isLabelled, labelOf, UNREAD } from './labels';
import type { TaskRecord } from './records';
import type { Db, Store } from './store';
import type { Place, PlaceQuery } from './task-index';
import { checkLegible, scanTasks, unknownTask, type DamagedTask } from './tasks';

/** The most records that are decoded at once. */
export const PAGE = 256;

export interface ListQuery {
  agent?: string;
  statuses?: Status[];
  holds?: Hold['kind'][];
  tags?: string[];
  scope?: string;
  /** A task's id. */
  after?: string;
  limit?: number;
}

export type Listed = Place & ({ record: TaskRecord; damage?: undefined } | { record?: undefined; damage: DamagedTask });

/** The records of these tasks, in their order. */
export async function readListed(db: Db, places: Place[]): Promise<Listed[]> {
  if (places.length === 0) return [];
  // Padded to a power of two, since each count is a statement for the database to keep prepared.
  const id = Array.from({ length: 2 ** Math.ceil(Math.log2(places.length)) }, (_, n) => places[n]?.id ?? '');
  const { tasks, damaged } = await scanTasks(db, { id });
  const records = new Map(tasks.map((record) => [record.head.task, record]));
  return places.flatMap((place): Listed | [] => {
    const [record, damage] = [records.get(place.id), damaged.find(({ task }) => task === place.id)];
    return record ? { ...place, record } : damage ? { ...place, damage } : [];
  });
}

/** The labels that a task must have, those that few tasks are likely to have first. */
function labelsFor({ holds, scope, tags = [], agent }: ListQuery): string[][] {
  return [
    ...(holds ? [[...new Set(holds)].map((kind) => labelOf('hold', kind))] : []),
    ...(scope === undefined ? [] : [[labelOf('scope', scope)]]),
    ...tags.map((tag) => [labelOf('tag', tag)]),
    ...(agent === undefined ? [] : [[labelOf('agent', agent)]]),
  ].map((group) => [...group, UNREAD]);
}

/** While the labels cannot be trusted, every task of the right status and agent may fit. */
async function planFor(db: Db, query: ListQuery): Promise<Omit<PlaceQuery, 'limit'>> {
  const { agent, holds } = query;
  const statuses = query.statuses && [...new Set(query.statuses)];
  const labels = labelsFor(query);
  if (labels.length === 0 || !(await isLabelled(db)))
    return { walk: 'statuses', statuses: statuses ?? STATUSES, agent, labels: [] };
  // Completed tasks pile up under every label but a hold's.
  const isRare = !holds && statuses && !statuses.includes('completed');
  return { walk: isRare ? 'statuses' : 'labels', statuses, agent, labels };
}

function fits({ agent, holds, tags, scope }: ListQuery, record: TaskRecord): boolean {
  const { head } = record;
  return (
    selects({ agent, tags, scope }, { ...head, agents: [head.agent.name] }) &&
    (!holds || holdKinds(record).some((kind) => holds.includes(kind)))
  );
}

/** The tasks that fit, newest first, read a page at a time. A damaged one does not count towards the limit. */
export async function* listTasks(
  store: Store,
  query: ListQuery,
  onDamaged: (task: DamagedTask) => void,
): AsyncGenerator<TaskRecord> {
  const { after: id, limit = Infinity } = query;
  let after = id === undefined ? undefined : await store.read((db) => db.index.placeOf(id));
  if (id !== undefined && !after) throw unknownTask(id);
  // The first page is all that is needed, unless some of it does not fit. Then the pages grow.
  for (let left = Math.floor(limit), least = 1; left > 0; least *= 2) {
    const size = Math.min(Math.max(left, least), PAGE);
    const page = await store.read(async (db) => {
      const listed = await readListed(db, await db.index.newest({ ...(await planFor(db, query)), after, limit: size }));
      if (listed.some(({ damage }) => damage)) await checkLegible(db);
      return listed;
    });
    for (const { record, damage } of page) {
      if (damage) onDamaged(damage);
      else if (fits(query, record)) {
        yield record;
        if (--left === 0) return;
      }
    }
    if (page.length < size) return;
    after = page.at(-1);
  }
}
