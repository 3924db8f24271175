import { randomUUID } from 'node:crypto';
import { HoldpointError } from '../protocol/errors';
import type { Driver, Sql } from './driver';

const table = (name: string, key: string, columns: string) =>
  `CREATE TABLE holdpoint.${name} (namespace TEXT NOT NULL, ${columns}, doc TEXT NOT NULL, PRIMARY KEY (namespace, ${key}))`;

/** Entry n brings a store from version n to n + 1. Add entries; never change one that has been released. */
const MIGRATIONS: string[][] = [
  [
    'CREATE TABLE holdpoint.store (id TEXT NOT NULL, version INTEGER NOT NULL)',
    table('tasks', 'id', 'id TEXT NOT NULL, agent TEXT NOT NULL, status TEXT NOT NULL, created BIGINT NOT NULL'),
    'CREATE INDEX tasks_by_status ON holdpoint.tasks (namespace, status, created)',
    table('changes', 'task, n', 'task TEXT NOT NULL, n INTEGER NOT NULL'),
    table('checkpoints', 'task, sequence', 'task TEXT NOT NULL, sequence INTEGER NOT NULL'),
    table('effects', 'key', 'key TEXT NOT NULL, task TEXT NOT NULL'),
    'CREATE INDEX effects_by_task ON holdpoint.effects (namespace, task)',
    table('audit', 'task, n', 'task TEXT NOT NULL, n INTEGER NOT NULL'),
    table('verdicts', 'task, id', 'task TEXT NOT NULL, id TEXT NOT NULL'),
    table('deposits', 'id', 'id TEXT NOT NULL'),
    table('fleets', 'id', 'id TEXT NOT NULL, name TEXT NOT NULL, state TEXT NOT NULL'),
    'CREATE INDEX fleets_by_state ON holdpoint.fleets (namespace, state)',
    table('members', 'fleet, task', 'fleet TEXT NOT NULL, task TEXT NOT NULL'),
    table('budgets', 'name', 'name TEXT NOT NULL'),
    table('workers', 'id', 'id TEXT NOT NULL'),
  ],
];

interface Identity {
  id: string;
  version: number;
}

async function identify(driver: Driver, sql: Sql): Promise<Identity | undefined> {
  if ((await sql.all(driver.probe)).length === 0) return undefined;
  const [identity] = await sql.all<Identity>('SELECT id, version FROM holdpoint.store');
  if (identity && identity.version > MIGRATIONS.length) {
    throw new HoldpointError(
      'store-too-new',
      `The store has schema version ${identity.version}, and this release of holdpoint knows up to ${MIGRATIONS.length}. ` +
        'Nothing was changed. Upgrade holdpoint.',
    );
  }
  return identity;
}

/** Brings the schema up to date, and gives the store's identity: none, if there is no store and `create` is false. */
export async function migrateStore(driver: Driver, create: boolean): Promise<string | undefined> {
  const found = await driver.transaction(undefined, (sql) => identify(driver, sql));
  if (found ? found.version === MIGRATIONS.length : !create) return found?.id;

  // Several workers may start at once, so look again under the lock.
  return driver.transaction({ gate: 'exclusive' }, async (sql) => {
    const { id, version } = (await identify(driver, sql)) ?? { id: randomUUID(), version: 0 };
    for (const statement of [...driver.prelude, ...MIGRATIONS.slice(version).flat()]) sql.run(statement);
    sql.run('DELETE FROM holdpoint.store');
    sql.run('INSERT INTO holdpoint.store (id, version) VALUES (?, ?)', [id, MIGRATIONS.length]);
    return id;
  });
}
