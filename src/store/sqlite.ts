import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import type { Driver, Sql } from './driver';

const LOCK_WAIT = 8000;

/** Waits for another process's lock between turns of the event loop. SQLite's own wait would stop heartbeats. */
async function whenFree<T>(action: () => T): Promise<T> {
  const giveUp = Date.now() + LOCK_WAIT;
  for (let wait = 1; ; wait = Math.min(wait * 2, 20)) {
    try {
      return action();
    } catch (error) {
      if (!(error as { code?: string }).code?.startsWith('SQLITE_BUSY') || Date.now() > giveUp) throw error;
      await sleep(wait);
    }
  }
}

export async function openSqlite(path: string, create: boolean): Promise<Driver> {
  if (create) mkdirSync(dirname(path), { recursive: true });
  const db = new Database(path, { fileMustExist: !create, timeout: 0 });
  try {
    if (create) await whenFree(() => db.pragma('journal_mode = WAL'));
    // A claim must outlive a power cut, which the default for WAL does not promise.
    await whenFree(() => db.pragma('synchronous = FULL'));
  } catch (error) {
    db.close();
    throw error;
  }

  const statements = new Map<string, Database.Statement>();
  function prepare(text: string): Database.Statement {
    const statement = statements.get(text) ?? db.prepare(text.replaceAll('holdpoint.', ''));
    statements.set(text, statement);
    return statement;
  }

  async function transaction<T>(write: boolean, work: (sql: Sql) => Promise<T>): Promise<T> {
    await whenFree(() => prepare(write ? 'BEGIN IMMEDIATE' : 'BEGIN').run());
    try {
      const result = await work({
        now: Date.now(),
        all: <Row>(text: string, params = []) => whenFree(() => prepare(text).all(...params) as Row[]),
        run: (text, params = []) => void prepare(text).run(...params),
        // There is one writer at a time already.
        lock: () => Promise.resolve(),
      });
      prepare('COMMIT').run();
      return result;
    } finally {
      if (db.inTransaction) prepare('ROLLBACK').run();
    }
  }

  let last: Promise<unknown> = Promise.resolve();
  return {
    probe: "SELECT 1 FROM sqlite_master WHERE name = 'store'",
    prelude: [],
    transaction(locks, work) {
      const result = last.then(() => transaction(locks !== undefined, work));
      last = result.catch(() => undefined);
      return result;
    },
    close: () => last.then(() => void db.close()),
  };
}
