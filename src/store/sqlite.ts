import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { UnconfirmedCommit, type Driver, type Locks, type Sql } from './driver';

const LOCK_WAIT = 8000;
/** How long, in milliseconds, a commit goes on taking in more transactions. */
const GROUP_TIME = 10;

interface Queued {
  write: boolean;
  work: (sql: Sql) => Promise<unknown>;
  resolve: (result: unknown) => void;
  reject: (error: unknown) => void;
}

/** Waits for another process's lock between turns of the event loop. SQLite's own wait would stop heartbeats. */
async function whenFree<T>(action: () => T): Promise<T> {
  for (let wait = 1, waited = 0; ; waited += wait, wait = Math.min(wait * 2, 20)) {
    try {
      return action();
    } catch (error) {
      if (!(error as { code?: string }).code?.startsWith('SQLITE_BUSY') || waited > LOCK_WAIT) throw error;
      await sleep(wait);
    }
  }
}

/** `now` is the only clock that it reads, so with a simulated one the same calls give the same commits. */
export async function openSqlite(path: string, create: boolean, now = () => Date.now()): Promise<Driver> {
  if (create) mkdirSync(dirname(path), { recursive: true });
  const db = new Database(path, { fileMustExist: !create, timeout: 0 });
  try {
    if (create) await whenFree(() => db.pragma('journal_mode = WAL'));
    // A claim must outlive a power cut, which the default for WAL does not promise.
    await whenFree(() => db.pragma('synchronous = FULL'));
    // On macOS, a plain fsync leaves the data in the drive's cache.
    db.pragma('fullfsync = ON');
    db.pragma('checkpoint_fullfsync = ON');
    // Steps rewrite the same pages over and over, so a longer log has far fewer to copy back for each.
    db.pragma('wal_autocheckpoint = 8000');
    // Each savepoint would otherwise spill to a file.
    db.pragma('temp_store = MEMORY');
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

  const sql = (): Sql => ({
    now: Promise.resolve(now()),
    all: <Row>(text: string, params = []) => whenFree(() => prepare(text).all(...params) as Row[]),
    run: (text, params = []) => void prepare(text).run(...params),
    together: (send) => send(),
    // There is one writer at a time already.
    lock: () => Promise.resolve(),
  });

  const queue: Queued[] = [];
  let draining: Promise<void> | undefined;

  /** Runs the queued writes, or the queued reads, each under a savepoint and all under one commit. None is answered before it. */
  async function commitGroup(first: Queued): Promise<void> {
    const group = [first];
    const answers: (() => void)[] = [];
    let committing = false;
    try {
      await whenFree(() => prepare(first.write ? 'BEGIN IMMEDIATE' : 'BEGIN').run());
      const full = now() + GROUP_TIME;
      for (const { work, resolve, reject } of group) {
        prepare('SAVEPOINT member').run();
        try {
          const result = await work(sql());
          answers.push(() => resolve(result));
        } catch (error) {
          // Some errors, such as a full disk, undo the whole group.
          if (!db.inTransaction) throw error;
          prepare('ROLLBACK TO member').run();
          answers.push(() => reject(error));
        }
        prepare('RELEASE member').run();
        if (queue[0]?.write === first.write && now() < full) group.push(...queue.splice(0, 1));
      }
      committing = first.write;
      prepare('COMMIT').run();
      for (const answer of answers) answer();
    } catch (error) {
      // A commit whose sync failed may still be in the log, and come back when that is next recovered.
      for (const { reject } of group) reject(committing ? new UnconfirmedCommit(error) : error);
      try {
        if (db.inTransaction) prepare('ROLLBACK').run();
      } catch {
        // The next group then fails to begin, says so, and tries this again.
      }
    }
  }

  async function drain(): Promise<void> {
    try {
      while (queue.length > 0) {
        // Whatever else is ready in this turn of the event loop can then share the write to disk.
        await nextTurn();
        for (const first of queue.splice(0, 1)) await commitGroup(first);
      }
    } finally {
      draining = undefined;
    }
  }

  return {
    probe: 'SELECT 1 FROM sqlite_master WHERE name = ?',
    prelude: [],
    transaction: <T>(locks: Locks | undefined, work: (sql: Sql) => Promise<T>) =>
      new Promise<T>((resolve, reject) => {
        queue.push({ write: locks !== undefined, work, resolve: resolve as Queued['resolve'], reject });
        draining ??= drain();
      }),
    async close() {
      await draining;
      db.close();
    },
  };
}
