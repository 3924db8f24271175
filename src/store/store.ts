import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { PayloadCodec } from '@temporalio/common';
import type { AuditEntry } from '../protocol/audit';
import { HoldpointError, Refusal } from '../protocol/errors';
import type { Driver, Locks, Param, Sql, Statement } from './driver';
import { eventPositions, type EventPositions } from './events';
import { guarded, unavailable } from './failures';
import { baseCache, Packer } from './packing';
import type * as Records from './records';
import { migrateStore } from './schema';
import { tallyWaiting, type Tally } from './tally';
import { Table, type Layout } from './table';
import { hasOlderWorker } from './workers';
import { TaskIndex } from './task-index';

const DEFAULT_STORE = '.holdpoint/store.db';
/** How a document starts that went through a codec. Damage does not produce it by chance. */
const ENVELOPE = '~{"metadata":';

const APPEND_ONLY = { appendOnly: true };

function tablesOf(sql: Sql, namespace: string, codecs: readonly PayloadCodec[], packer: Packer) {
  const table = <Doc, Columns extends Record<string, Param>>(
    name: string,
    key: Layout<Doc, NoInfer<Columns>>['key'],
    columns: (doc: Doc) => Columns,
    more?: Pick<Layout<NoInfer<Doc>, NoInfer<Columns>>, 'appendOnly' | 'pack' | 'unpack'>,
  ) => new Table({ name, key, columns, ...more }, sql, namespace, codecs);
  return {
    tasks: table(
      'tasks',
      ['id'],
      ({ head, created }: Records.TaskRecord) => {
        return { id: head.task, agent: head.agent.name, status: head.status, created };
      },
      { pack: (task) => packer.packTask(task), unpack: (row) => packer.unpack(row) },
    ),
    changes: table('changes', ['task', 'n'], ({ task, n }: Records.ChangeRecord) => ({ task, n }), APPEND_ONLY),
    checkpoints: table(
      'checkpoints',
      ['task', 'sequence'],
      ({ head }: Records.CheckpointRecord) => {
        return { task: head.task, sequence: head.sequence };
      },
      { pack: (checkpoint) => packer.packCheckpoint(checkpoint), unpack: (row) => packer.unpack(row) },
    ),
    // After the two tables whose rows are packed as they are written.
    bases: table('bases', ['task', 'id'], ({ task, id }: Records.BaseRecord) => ({ task, id })),
    effects: table('effects', ['key'], ({ key, task }: Records.EffectRecord) => ({ key, task })),
    audit: table('audit', ['task', 'n'], ({ task, n }: AuditEntry) => ({ task, n }), APPEND_ONLY),
    verdicts: table('verdicts', ['task', 'id'], ({ task, id }: Records.VerdictRecord) => ({ task, id })),
    deposits: table('deposits', ['id'], ({ id }: Records.Attachment) => ({ id })),
    fleets: table('fleets', ['id'], ({ id, name, state }: Records.FleetRecord) => ({ id, name, state })),
    members: table('members', ['fleet', 'task'], ({ fleet, task }: Records.MemberRecord) => ({ fleet, task })),
    budgets: table('budgets', ['name'], ({ name }: Records.BudgetRecord) => ({ name })),
    events: table(
      'events',
      ['family', 'n'],
      ({ family, n, task, reply = '' }: Records.EventsRecord) => ({ family, n, task, reply }),
      APPEND_ONLY,
    ),
    waiting: table(
      'waiting',
      ['task', 'id'],
      ({ task, id, kind, scope, topic, since, changed }: Records.WaitingRecord) => ({
        task,
        id,
        kind,
        scope,
        topic,
        since,
        changed,
      }),
    ),
    memos: table('memos', ['id'], ({ id }: Records.MemoRecord) => ({ id })),
    workers: table('workers', ['id'], ({ id }: Records.WorkerRecord) => ({ id })),
  };
}

async function isEncoded(sql: Sql, table: string, key: Record<string, Param>): Promise<boolean> {
  const where = Object.keys(key)
    .map((column) => `${column} = ?`)
    .join(' AND ');
  const [row] = await sql.all<{ start: string }>(
    `SELECT substr(doc, 1, ${ENVELOPE.length}) AS start FROM holdpoint.${table} WHERE ${where}`,
    Object.values(key),
  );
  return row?.start === ENVELOPE;
}

export type Tables = ReturnType<typeof tablesOf>;

/** One transaction's view of one namespace. */
export type Db = Tables &
  Pick<Sql, 'lock'> & {
    now: number;
    positions: EventPositions;
    index: TaskIndex;
    tally(scopes?: readonly string[]): Promise<Tally[]>;
    /** A client can meet a store that no worker has added a table to yet. */
    has(table: keyof Tables): Promise<boolean>;
    /** Whether the row with this key went through a codec, be it this store's or not. */
    isEncoded(table: keyof Tables, key: Partial<Record<string, Param>>): Promise<boolean>;
  };

export interface WriteOptions extends Locks {
  /** Names reads that the work will make, so that they cost no round trip of their own. */
  readAhead?: (tables: Tables, positions: EventPositions) => void;
}

export interface Store {
  /** Made when the store was created. Tasks remember it. */
  id: string;
  namespace: string;
  /** Where it is, with no password. */
  location: string;
  read<T>(work: (db: Db) => Promise<T>): Promise<T>;
  /** `work` may be called again after a deadlock or a failover, so it must change nothing but `db`. */
  write<T>(options: WriteOptions, work: (db: Db) => T | Promise<T>): Promise<T>;
  close(): Promise<void>;
}

export interface StoreOptions {
  /** A SQLite path or a PostgreSQL URL. */
  store?: string;
  namespace: string;
  codecs?: readonly PayloadCodec[];
  /** Creates the store, or migrates it. Only a worker and `holdpoint setup` may. */
  create?: boolean;
  /** The clock of a SQLite store, for simulation. PostgreSQL has its own. */
  now?: () => number;
}

export async function openStore({ store, namespace, codecs = [], create = false, now }: StoreOptions): Promise<Store> {
  const url = [store, process.env.HOLDPOINT_STORE].find(Boolean) ?? DEFAULT_STORE;
  const postgres = /^postgres(ql)?:\/\//i.test(url);
  const remote = /^[a-z][\w+.-]+:\/\//i.test(url);
  const location = remote ? url.replace(/\/\/.*@/, '//').replace(/\?.*/, '') : url === ':memory:' ? url : resolve(url);
  const missing = (problem = `There is no holdpoint store at ${location}`) =>
    new Refusal(
      'no-store',
      `${problem}. Set HOLDPOINT_STORE to the SQLite path or PostgreSQL URL that the workers use, ` +
        'or run `holdpoint setup` to create a store.',
    );
  if (remote && !postgres) throw missing(`${location} is not a kind of store that holdpoint knows`);
  if (!postgres && !create && !existsSync(location)) throw missing();

  let driver: Driver | undefined;
  try {
    // Loaded only now, so that a client that never needs the store needs neither driver.
    /* eslint-disable @typescript-eslint/no-require-imports -- import() does not work under jest */
    driver = postgres
      ? (require('./postgres') as typeof import('./postgres')).openPostgres(url)
      : await (require('./sqlite') as typeof import('./sqlite')).openSqlite(location, create, now);
    /* eslint-enable @typescript-eslint/no-require-imports */
    const id = await migrateStore(driver, create);
    if (!id) throw missing();
    return storeOn(driver, { id, namespace, location }, codecs);
  } catch (error) {
    await driver?.close();
    throw error instanceof HoldpointError ? error : unavailable(`The store at ${location} cannot be opened`, error);
  }
}

/** The store on a driver whose schema `migrateStore` has checked. */
export function storeOn(
  driver: Driver,
  about: Pick<Store, 'id' | 'namespace' | 'location'>,
  codecs: readonly PayloadCodec[],
): Store {
  const cache = baseCache();
  const transaction = <T>(options: WriteOptions | undefined, work: (db: Db) => T | Promise<T>) =>
    guarded(driver, about.location, options, async (sql) => {
      const packer: Packer = new Packer({
        cache,
        read: async (task, id) => (await tables.bases.scan({ task, id }))[0],
        write: (base) => tables.bases.put(base),
        hasOlderWorker: async () => hasOlderWorker({ workers: tables.workers, now: await sql.now }),
      });
      const tables = tablesOf(sql, about.namespace, codecs, packer);
      const positions = eventPositions(sql, about.namespace);
      sql.together(() => options?.readAhead?.(tables, positions));
      const result = await work({
        ...tables,
        now: await sql.now,
        positions,
        index: new TaskIndex(sql, about.namespace),
        tally: (scopes) => tallyWaiting(sql, about.namespace, scopes),
        has: async (table) => (await sql.all(driver.probe, [table])).length > 0,
        lock: (name) => sql.lock(name),
        isEncoded: (table, key) => isEncoded(sql, table, { namespace: about.namespace, ...key }),
      });
      const inserts: Statement[] = [];
      if (options)
        for (const table of Object.values(tables)) if (table.isChanged) inserts.push(...(await table.inserts()));
      sql.together(() => inserts.forEach(({ text, params }) => sql.run(text, params)));
      return result;
    });
  return { ...about, read: (work) => transaction(undefined, work), write: transaction, close: () => driver.close() };
}
