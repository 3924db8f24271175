import { randomUUID } from 'node:crypto';
import { HoldpointError } from '../protocol/errors';
import type { Driver, Sql } from './driver';

const table = (name: string, key: string, columns: string) =>
  `CREATE TABLE holdpoint.${name} (namespace TEXT NOT NULL, ${columns}, doc TEXT NOT NULL, PRIMARY KEY (namespace, ${key}))`;

/** Every release refuses a higher version than its own, so raising this would stop its workers during an upgrade. */
const VERSION = 1;

const SCHEMA = [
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
];

/** Statements by name, in the order in which they are applied. */
type Additions = Record<string, string[]>;

/**
 * Later tables and indexes, which older releases must be able to ignore. Never change one that has been released.
 * A client can meet a store that does not have one yet.
 */
const ADDITIONS: Additions = {
  bases: [table('bases', 'task, id', 'task TEXT NOT NULL, id TEXT NOT NULL')],
  events: [
    table('events', 'family, n', 'family TEXT NOT NULL, n INTEGER NOT NULL, task TEXT NOT NULL, reply TEXT NOT NULL'),
  ],
  waiting: [
    table(
      'waiting',
      'task, id',
      'task TEXT NOT NULL, id TEXT NOT NULL, kind TEXT NOT NULL, scope TEXT NOT NULL, topic TEXT NOT NULL, since BIGINT NOT NULL, changed BIGINT NOT NULL',
    ),
    'CREATE INDEX waiting_by_age ON holdpoint.waiting (namespace, since)',
    'CREATE INDEX waiting_by_scope ON holdpoint.waiting (namespace, scope, since)',
    'CREATE INDEX waiting_by_kind ON holdpoint.waiting (namespace, kind, topic, scope, changed)',
    table('memos', 'id', 'id TEXT NOT NULL'),
  ],
  labels: [
    'CREATE TABLE holdpoint.labels (namespace TEXT NOT NULL, label TEXT NOT NULL, created BIGINT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (namespace, label, created, id))',
  ],
};

/** The store's id and the additions that it has, if there is a store. */
async function identify({ probe }: Driver, sql: Sql): Promise<{ id: string; added?: string[] } | undefined> {
  const has = async (name: string) => (await sql.all(probe, [name])).length > 0;
  const [exists, hasAdditions] = await Promise.all([has('store'), has('additions')]);
  const [identity] = exists
    ? await sql.all<{ id: string; version: number }>('SELECT id, version FROM holdpoint.store')
    : [];
  if (!identity) return undefined;
  if (identity.version > VERSION) {
    throw new HoldpointError(
      'store-too-new',
      `The store has schema version ${identity.version}, and this release of holdpoint knows up to ${VERSION}. ` +
        'Nothing was changed. Upgrade holdpoint.',
    );
  }
  const rows = hasAdditions ? await sql.all<{ name: string }>('SELECT name FROM holdpoint.additions') : undefined;
  return { id: identity.id, added: rows?.map(({ name }) => name) };
}

/** Gives the store's id, if there is a store. Only with `create` does it change anything: it then makes what is missing. */
export async function migrateStore(
  driver: Driver,
  create: boolean,
  additions = ADDITIONS,
): Promise<string | undefined> {
  const missing = (added: string[] = []) => Object.entries(additions).filter(([name]) => !added.includes(name));
  const seen = await driver.transaction(undefined, (sql) => identify(driver, sql));
  if (!create || (seen && missing(seen.added).length === 0)) return seen?.id;

  // Several workers may start at once, so look again under the lock.
  return driver.transaction({ gate: 'exclusive' }, async (sql) => {
    const found = await identify(driver, sql);
    const id = found?.id ?? randomUUID();
    if (!found) {
      for (const statement of [...driver.prelude, ...SCHEMA]) sql.run(statement);
      sql.run('INSERT INTO holdpoint.store (id, version) VALUES (?, ?)', [id, VERSION]);
    }
    const due = missing(found?.added);
    if (due.length > 0 && !found?.added) sql.run('CREATE TABLE holdpoint.additions (name TEXT PRIMARY KEY)');
    for (const [name, statements] of due) {
      for (const statement of statements) sql.run(statement);
      sql.run('INSERT INTO holdpoint.additions (name) VALUES (?)', [name]);
    }
    return id;
  });
}
