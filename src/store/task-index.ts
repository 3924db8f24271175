import type { Status } from '../protocol/checkpoint';
import { marks, type Param, type Sql } from './driver';

/** Few, since each count is a statement for the database to keep prepared. */
const ROWS_PER_INSERT = 16;

/** A task's place in every list, which never changes. */
export interface Place {
  id: string;
  created: number;
}

/** Ahead of every task, so that a list's first page is the same statement as its others. */
const TOP: Place = { id: '', created: Number.MAX_SAFE_INTEGER };

export interface PlaceQuery {
  statuses?: Status[];
  /** For a walk of statuses. A walk of labels has a label for it. */
  agent?: string;
  /** A task must have at least one label of each group. */
  labels: string[][];
  /** The index to walk: that of each of the statuses, or that of each label in the first group. */
  walk: 'statuses' | 'labels';
  after?: Place;
  limit: number;
}

type Clause = [text: string, ...params: Param[]];

const textOf = (clauses: Clause[], joint: string) => clauses.map(([text]) => text).join(joint);
const paramsOf = (clauses: Clause[]) => clauses.flatMap(([, ...params]) => params);

function conditions({ walk, statuses, agent, labels, after = TOP }: PlaceQuery): Clause[] {
  const same = 'o.namespace = w.namespace AND o.id = w.id';
  // Each is one lookup by a whole key. PostgreSQL would make a join of an EXISTS, and can plan that a thousand times slower.
  const has = `(SELECT 1 FROM holdpoint.labels o WHERE ${same} AND o.created = w.created AND o.label = ?) IS NOT NULL`;
  const clauses = labels
    .slice(walk === 'labels' ? 1 : 0)
    .map((group): Clause => [`(${group.map(() => has).join(' OR ')})`, ...group]);
  if (walk === 'labels' && statuses) {
    const fits = `CASE WHEN o.status IN (${marks(statuses)}) THEN 1 END`;
    clauses.push([`(SELECT ${fits} FROM holdpoint.tasks o WHERE ${same}) IS NOT NULL`, ...statuses]);
  }
  if (walk === 'statuses' && agent !== undefined) clauses.push(['w.agent = ?', agent]);
  clauses.push(['w.created <= ? AND (w.created < ? OR w.id < ?)', after.created, after.created, after.id]);
  return clauses;
}

/** Finds tasks by their columns and their labels, with nothing decoded. */
export class TaskIndex {
  constructor(
    private readonly sql: Sql,
    private readonly namespace: string,
  ) {}

  async placeOf(id: string): Promise<Place | undefined> {
    const text = 'SELECT id, created FROM holdpoint.tasks WHERE namespace = ? AND id = ?';
    return (await this.places([text, this.namespace, id]))[0];
  }

  /** Newest first. Each status or label is walked apart, in its index's own order, so that nothing long is sorted. */
  async newest(query: PlaceQuery): Promise<Place[]> {
    const { walk, statuses, labels, limit } = query;
    const [table, column, values = []] =
      walk === 'labels' ? ['labels', 'label', labels[0]] : ['tasks', 'status', statuses];
    const order = 'ORDER BY created DESC, id DESC LIMIT ?';
    const walks = values.map((value): Clause => {
      const where: Clause[] = [[`w.namespace = ? AND w.${column} = ?`, this.namespace, value], ...conditions(query)];
      const select = `SELECT id, created FROM holdpoint.${table} w WHERE ${textOf(where, ' AND ')} ${order}`;
      return [`SELECT id, created FROM (${select}) walked`, ...paramsOf(where), limit];
    });
    return walks.length === 0 ? [] : this.places([`${textOf(walks, ' UNION ')} ${order}`, ...paramsOf(walks), limit]);
  }

  label(tasks: (Place & { labels: string[] })[]): void {
    const rows = tasks.flatMap(({ id, created, labels }) => labels.map((one) => [this.namespace, one, created, id]));
    while (rows.length > 0) {
      const batch = rows.splice(0, ROWS_PER_INSERT);
      const values = batch.map((row) => `(${marks(row)})`).join(', ');
      this.sql.run(
        `INSERT INTO holdpoint.labels (namespace, label, created, id) VALUES ${values} ON CONFLICT DO NOTHING`,
        batch.flat(),
      );
    }
  }

  /** Takes the label from one task, or from all. */
  unlabel(label: string, task?: Place): void {
    const where: Clause[] = [['namespace = ? AND label = ?', this.namespace, label]];
    if (task) where.push(['created = ? AND id = ?', task.created, task.id]);
    this.sql.run(`DELETE FROM holdpoint.labels WHERE ${textOf(where, ' AND ')}`, paramsOf(where));
  }

  private async places([text, ...params]: Clause): Promise<Place[]> {
    // PostgreSQL's driver gives a BIGINT as text.
    return (await this.sql.all<Place>(text, params)).map(({ id, created }) => ({ id, created: Number(created) }));
  }
}
