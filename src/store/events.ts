import type { Sql } from './driver';

// Reads of the events table that decode nothing.

const last = (family: string) => `(SELECT max(n) FROM holdpoint.events WHERE namespace = ? AND family = ${family})`;

export interface EventPositions {
  /** The number of the family's last row as the transaction first found it, or 0. */
  last(family: string): Promise<number>;
  /** The families that have a row after the one given, or whose root task has ended. It is one statement, however many. */
  moved(seen: Record<string, number>): Promise<string[]>;
}

export function eventPositions(sql: Sql, namespace: string): EventPositions {
  const found = new Map<string, Promise<number>>();
  return {
    last(family) {
      const reading =
        found.get(family) ??
        sql.all<{ n: number | null }>(`SELECT ${last('?')} AS n`, [namespace, family]).then(([row]) => row?.n ?? 0);
      found.set(family, reading);
      // It may be read ahead, and never awaited.
      reading.catch(() => undefined);
      return reading;
    },
    async moved(seen) {
      const rows = await sql.all<{ key: string }>(
        `SELECT seen.key FROM json_each(?) AS seen WHERE ${last('seen.key')} > CAST(CAST(seen.value AS TEXT) AS INTEGER) ` +
          "OR (SELECT status FROM holdpoint.tasks WHERE namespace = ? AND id = seen.key) IN ('completed', 'failed', 'cancelled')",
        [JSON.stringify(seen), namespace, namespace],
      );
      return rows.map(({ key }) => key);
    },
  };
}
