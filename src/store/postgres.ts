import { Pool, type PoolClient, type PoolConfig } from 'pg';
import type { Driver, Locks, Param, Sql } from './driver';

const DEADLOCK = '40P01';
const CLOCK = 'floor(extract(epoch FROM clock_timestamp()) * 1000)::float8 AS now';
const lockOn = (mode: '' | '_shared') => `pg_advisory_xact_lock${mode}(hashtextextended('holdpoint:' || ?, 0))`;

// A frozen worker must not keep the gate, and a commit must be on disk whatever the server's default.
const SETTINGS =
  "set_config('idle_in_transaction_session_timeout', '10000', true), " +
  "set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)";
const BEGIN_WRITE = 'BEGIN ISOLATION LEVEL READ COMMITTED';
const BEGIN_READ = 'BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY';

const statements = new Map<string, { name: string; text: string }>();

function prepared(text: string): { name: string; text: string } {
  let n = 0;
  const statement = statements.get(text) ?? {
    name: `holdpoint${statements.size}`,
    text: text.replace(/\?/g, () => `$${++n}`),
  };
  statements.set(text, statement);
  return statement;
}

/** Statements are pipelined, so a transaction costs a round trip for each read that it must wait for, and one to commit. */
async function transact<T>(client: PoolClient, locks: Locks | undefined, work: (sql: Sql) => Promise<T>): Promise<T> {
  let failure: { error: unknown } | undefined;
  async function all<Row>(text: string, values?: Param[]): Promise<Row[]> {
    // Statements that are sent together then leave in one packet.
    const { stream } = client.connection;
    stream.cork();
    process.nextTick(() => stream.uncork());
    try {
      return (await client.query(values ? { ...prepared(text), values } : { text })).rows as Row[];
    } catch (error) {
      // Once one statement fails, the rest only say that the transaction is aborted.
      failure ??= { error };
      throw failure.error;
    }
  }
  const run = (text: string, params?: Param[]) => void all(text, params).catch(() => undefined);

  run(locks ? BEGIN_WRITE : BEGIN_READ);
  // The select list is worked out in order: the gate, then the named lock, then the clock.
  const first = locks
    ? [SETTINGS, lockOn(locks.gate === 'shared' ? '_shared' : ''), ...(locks.name ? [lockOn('')] : [])]
    : [];
  const names = locks ? ['gate', ...(locks.name ? [locks.name] : [])] : [];
  const now = all<{ now: number }>(`SELECT ${[...first, CLOCK].join(', ')}`, names).then(([row]) => Number(row?.now));
  // Work that never asks the time meets the same failure in its next statement.
  now.catch(() => undefined);
  const result = await work({ now, all, run, lock: async (name) => void (await all(`SELECT ${lockOn('')}`, [name])) });
  await all('COMMIT');
  if (failure) throw failure.error;
  return result;
}

export function openPostgres(url: string): Driver {
  const config: PoolConfig & { pipeline: boolean } = {
    connectionString: url,
    application_name: 'holdpoint',
    pipeline: true,
    keepAlive: true,
    connectionTimeoutMillis: 8000,
    query_timeout: 60_000,
    allowExitOnIdle: true,
  };
  const pool = new Pool(config);
  // A dropped connection fails the statement that meets it. Unheard, the event would end the process.
  pool.on('error', () => undefined);
  pool.on('connect', (client) => client.on('error', () => undefined));

  return {
    probe: "SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = 'holdpoint' AND tablename = 'store'",
    // CREATE SCHEMA IF NOT EXISTS needs the right to create one even when an administrator already has.
    prelude: ["DO $$ BEGIN IF to_regnamespace('holdpoint') IS NULL THEN CREATE SCHEMA holdpoint; END IF; END $$"],
    async transaction(locks, work) {
      for (let attempt = 1; ; attempt++) {
        const client = await pool.connect();
        let broken = false;
        try {
          return await transact(client, locks, work);
        } catch (error) {
          await client.query('ROLLBACK').catch(() => (broken = true));
          if ((error as { code?: unknown }).code !== DEADLOCK || attempt === 3) throw error;
        } finally {
          client.release(broken);
        }
      }
    },
    close: () => pool.end(),
  };
}
