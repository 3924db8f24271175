import { createHash } from 'node:crypto';
import { Pool, type PoolClient, type PoolConfig } from 'pg';
import { combining } from './combine';
import { UnconfirmedCommit, type Driver, type Locks, type Param, type Sql } from './driver';

const DEADLOCK = '40P01';
const READ_ONLY = '25006';
const POOL_SIZE = 10;
const FACTS =
  'floor(extract(epoch FROM clock_timestamp()) * 1000)::float8 AS now, pg_backend_pid() AS backend, ' +
  "(pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean) AS standby";
const lockOn = (mode: '' | '_shared') => `pg_advisory_xact_lock${mode}(hashtextextended('holdpoint:' || ?, 0))`;

// A frozen worker must not keep the gate, and a commit must be on disk whatever the server's default.
// Like the locks, these end with the transaction, after which a pooler may lend the session to someone else.
const SETTINGS =
  "set_config('idle_in_transaction_session_timeout', '10000', true), " +
  "set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)";
const BEGIN_WRITE = 'BEGIN ISOLATION LEVEL READ COMMITTED';
const BEGIN_READ = 'BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY';

const statements = new Map<string, { name: string; text: string }>();

function prepared(text: string): { name: string; text: string } {
  let n = 0;
  const statement = statements.get(text) ?? {
    // Whichever process prepared it, a name means one statement.
    name: `holdpoint_${createHash('sha256').update(text).digest('hex').slice(0, 32)}`,
    text: text.replace(/\?/g, () => `$${++n}`),
  };
  statements.set(text, statement);
  return statement;
}

interface Facts {
  now: number;
  backend: number;
  standby: boolean;
}

/** What a connection's latest transaction found at its other end. */
const peers = new WeakMap<PoolClient, Facts>();

/** A pooler makes up the process id that it greets a client with. Only a session of our own keeps prepared statements. */
function ownsSession(client: PoolClient & { processID?: number }): boolean {
  const peer = peers.get(client);
  return peer !== undefined && peer.backend === client.processID;
}

/**
 * Statements are pipelined, so a transaction costs a round trip for each read that it must wait for, and one to commit.
 * A pipeline never runs past the end of its transaction, which is where a pooler changes sessions.
 */
async function transact<T>(client: PoolClient, locks: Locks | undefined, work: (sql: Sql) => Promise<T>): Promise<T> {
  // Once one statement fails, the rest only say that the transaction is aborted.
  let failure: { error: unknown } | undefined;
  function checkSound(): void {
    if (failure) throw failure.error;
  }
  function send(text: string, values?: Param[]) {
    // Statements that are sent together then leave in one packet.
    const { stream } = client.connection;
    stream.cork();
    process.nextTick(() => stream.uncork());
    if (!values) return client.query(text);
    const statement = prepared(text);
    return client.query(ownsSession(client) ? { ...statement, values } : { text: statement.text, values });
  }
  async function alone<Row>(text: string, values?: Param[]): Promise<Row[]> {
    try {
      // If it was BEGIN that failed, a statement would commit by itself.
      checkSound();
      const { rows } = await send(text, values);
      checkSound();
      return rows as Row[];
    } catch (error) {
      failure ??= { error };
      throw failure.error;
    }
  }
  const { all, together } = combining(alone);
  const run = (text: string, params?: Param[]) => void all(text, params).catch(() => undefined);

  run(locks ? BEGIN_WRITE : BEGIN_READ);
  // The select list is worked out in order: the gate, then the named lock, then the clock.
  const first = locks
    ? [SETTINGS, lockOn(locks.gate === 'shared' ? '_shared' : ''), ...(locks.name ? [lockOn('')] : [])]
    : [];
  const names = locks ? ['gate', ...(locks.name ? [locks.name] : [])] : [];
  const now = all<Facts>(`SELECT ${[...first, FACTS].join(', ')}`, names).then(([facts]) => {
    if (facts) peers.set(client, facts);
    // A standby's locks exclude nobody and its rows may be old, so nothing may be decided from them, not even a refusal.
    if (locks && facts?.standby)
      failure ??= { error: Object.assign(new Error('the server is read-only'), { code: READ_ONLY }) };
    checkSound();
    return Number(facts?.now);
  });
  // Work that never asks the time meets the same failure in its next statement.
  now.catch(() => undefined);
  const result = await work({
    now,
    all,
    run,
    together,
    lock: async (name) => void (await all(`SELECT ${lockOn('')}`, [name])),
  });
  checkSound();
  await send('COMMIT').catch((error: unknown) => {
    const cause = failure?.error ?? error;
    throw locks ? new UnconfirmedCommit(cause) : cause;
  });
  // The server answers COMMIT with a rollback if a statement before it failed.
  checkSound();
  return result;
}

export function openPostgres(url: string): Driver {
  const config: PoolConfig & { pipeline: boolean } = {
    connectionString: url,
    application_name: 'holdpoint',
    max: POOL_SIZE,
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
    probe: "SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = 'holdpoint' AND tablename = ?",
    // CREATE SCHEMA IF NOT EXISTS needs the right to create one even when an administrator already has.
    prelude: ["DO $$ BEGIN IF to_regnamespace('holdpoint') IS NULL THEN CREATE SCHEMA holdpoint; END IF; END $$"],
    async transaction(locks, work) {
      for (let attempt = 1; ; attempt++) {
        const client = await pool.connect();
        const reused = peers.has(client);
        let drop = false;
        try {
          return await transact(client, locks, work);
        } catch (error) {
          const { code } = Object(error) as { code?: unknown };
          // Hanging up inside the transaction makes a pooler drop its own connection to that server too.
          drop = code === READ_ONLY;
          if (!drop) await client.query('ROLLBACK').catch(() => (drop = true));
          // After a failover, a new connection may find the new primary.
          const again = code === READ_ONLY ? reused && attempt <= POOL_SIZE : code === DEADLOCK && attempt < 3;
          if (!again) throw error;
        } finally {
          client.release(drop || peers.get(client)?.standby);
        }
      }
    },
    close: () => pool.end(),
  };
}
