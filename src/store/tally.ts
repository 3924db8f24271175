import type { Hold } from '../protocol/checkpoint';
import type { Sql } from './driver';

export interface Tally {
  kind: Hold['kind'];
  topic: string;
  count: number;
  /** When one of them last changed. */
  changed: number;
}

/** How many wait, of each kind and topic. It reads only an index. */
export async function tallyWaiting(sql: Sql, namespace: string, scopes?: readonly string[]): Promise<Tally[]> {
  const within = scopes ? ` AND scope IN (${scopes.map(() => '?').join(', ') || 'NULL'})` : '';
  const rows = await sql.all<Tally>(
    `SELECT kind, topic, count(*) AS count, max(changed) AS changed FROM holdpoint.waiting WHERE namespace = ?${within} GROUP BY kind, topic`,
    [namespace, ...(scopes ?? [])],
  );
  return rows.map((row) => ({ ...row, count: Number(row.count), changed: Number(row.changed) }));
}
