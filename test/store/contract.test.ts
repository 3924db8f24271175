import { AsyncLocalStorage } from 'node:async_hooks';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { Client } from 'pg';
import { openPostgres } from '../../src/store/postgres';
import { migrateStore } from '../../src/store/schema';
import { openSqlite } from '../../src/store/sqlite';
import { openStore, type Db, type StoreOptions, type Tables } from '../../src/store/store';
import { encryption } from '../support/codec';
import { freshDatabase } from '../support/postgres';
import { onEnd, scratchFolder, STORES } from '../support/rig';

const SHARED = { gate: 'shared' } as const;

async function open(store: string, options: Partial<StoreOptions> = {}) {
  const opened = await openStore({ store, namespace: 'default', create: true, ...options });
  onEnd(() => opened.close());
  return opened;
}

async function sql(store: string, text: string) {
  if (!store.startsWith('postgres')) return void new Database(store).exec(text.replace('holdpoint.', '')).close();
  const client = new Client(store);
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

describe.each(STORES)('%s', (kind) => {
  const location = async () => (kind === 'sqlite' ? join(scratchFolder(), 'deep', 'store.db') : freshDatabase());
  const change = (n: number, state: any = n) => ({ task: 'task', n, change: { state } });

  test('a store is created only when that is asked for', async () => {
    const store = await location();
    await expect(open(store, { create: false })).rejects.toMatchObject({ code: 'no-store' });
    expect(existsSync(store)).toBe(false);
    expect((await open(store)).id).toBe((await open(store, { create: false })).id);
  });

  test('workers that start at once make one store between them', async () => {
    const store = await location();
    const opened = await Promise.all(Array.from({ length: 8 }, () => open(store)));
    expect(new Set(opened.map(({ id }) => id)).size).toBe(1);
  });

  test('a newer schema is refused', async () => {
    const store = await location();
    await open(store);
    await sql(store, 'UPDATE holdpoint.store SET version = version + 1');
    await expect(open(store)).rejects.toMatchObject({ code: 'store-too-new' });
  });

  test('only a worker or setup migrates an older store, once, and leaves it at version 1', async () => {
    const url = await location();
    const { id } = await open(url);
    const connect = async () => {
      const driver = kind === 'sqlite' ? await openSqlite(url, false) : openPostgres(url);
      onEnd(() => driver.close());
      return driver;
    };
    const driver = await connect();
    const rows = (text: string, ...params: string[]) => driver.transaction(undefined, (sql) => sql.all(text, params));
    const notes = ['CREATE TABLE holdpoint.notes (n INTEGER)', 'INSERT INTO holdpoint.notes VALUES (1)'];

    expect(await migrateStore(driver, false, { notes })).toBe(id);
    expect(await rows(driver.probe, 'notes')).toEqual([]);

    for (const additions of [{ notes }, { notes, more: ['INSERT INTO holdpoint.notes VALUES (2)'] }] as object[])
      await Promise.all([1, 2, 3].map(async () => migrateStore(await connect(), true, { ...additions })));
    expect(await rows('SELECT n FROM holdpoint.notes ORDER BY n')).toEqual([{ n: 1 }, { n: 2 }]);
    expect(await rows('SELECT id, version FROM holdpoint.store')).toEqual([{ id, version: 1 }]);
    expect((await open(url)).id).toBe(id);
  });

  test('the database’s errors are store-unavailable, and the work’s own pass through', async () => {
    const url = await location();
    const store = await open(url);
    const own = Object.assign(new Error('my own connection'), { code: 'ECONNREFUSED' });
    await expect(store.write(SHARED, () => Promise.reject(own))).rejects.toBe(own);
    await expect(store.read(() => Promise.reject(own))).rejects.toBe(own);

    await sql(url, 'DROP TABLE holdpoint.changes');
    for (const call of [
      () => store.read((db) => db.changes.find()),
      () => store.write(SHARED, (db) => db.changes.put(change(1))),
      () => store.write(SHARED, (db) => db.changes.delete({ n: 1 })),
    ]) {
      await expect(call()).rejects.toMatchObject({
        code: 'store-unavailable',
        message: expect.stringMatching(/failed: [^.]*(\.)?changes[^.]*\. Check that it is up/),
      });
    }
  });

  test('work that goes on after its transaction has ended changes nothing', async () => {
    const store = await open(await location());
    await store.write(SHARED, (db) => db.changes.put(change(0)));
    let late!: Db;
    await expect(store.write(SHARED, (db) => ((late = db), Promise.reject(new Error('no'))))).rejects.toThrow('no');
    expect(() => late.changes.delete({ n: 0 })).toThrow('ended');
    expect(await store.read((db) => db.changes.find())).toEqual([change(0)]);
  });

  test('any text survives, in order, within its namespace, with or without a codec', async () => {
    const url = await location();
    const texts = ['nul \0', 'half \ud800', "'; DROP TABLE tasks; -- ? $1", '😀'.repeat(100_000)];
    for (const [namespace, codecs] of [
      ['plain', []],
      ['secret', [encryption()]],
    ] as const) {
      const store = await open(url, { namespace, codecs });
      await store.write(SHARED, (db) => texts.forEach((text, n) => db.changes.put(change(10 - n, text))));
      const found = await store.read((db) =>
        db.changes.find({ task: 'task', n: { from: 7, to: 11 } }, { descending: true }),
      );
      expect(found.map(({ change }) => change.state)).toEqual(texts);
    }
    expect(await (await open(url)).read((db) => db.changes.find())).toEqual([]);
    for (const codecs of [[], [encryption(Buffer.alloc(32))]]) {
      const wrong = await open(url, { namespace: 'secret', codecs });
      await expect(wrong.read((db) => db.changes.find())).rejects.toMatchObject({
        code: 'store-damaged',
        message: expect.stringContaining('codec'),
      });
    }
  });

  test('a transaction commits whole or not at all, whatever its neighbours do', async () => {
    const store = await open(await location());
    await store.write(SHARED, (db) => db.changes.put(change(0)));
    const outcomes = await Promise.allSettled([
      store.write(SHARED, (db) => db.changes.put(change(1))),
      store.write(SHARED, (db) => [2, 0].forEach((n) => db.changes.put(change(n)))),
      store.write(SHARED, (db) => (db.changes.delete({ n: 0 }), Promise.reject(new Error('changed its mind')))),
      store.write(SHARED, (db) => db.changes.put(change(3))),
    ]);
    expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'rejected', 'fulfilled']);
    expect(await store.read((db) => db.changes.find())).toEqual([0, 1, 3].map((n) => change(n)));
  });

  test('a lock keeps two connections from losing each other’s updates', async () => {
    const url = await location();
    const stores = [await open(url), await open(url)];
    async function increment(db: Db) {
      const count = Number((await db.deposits.get('count'))?.checkpoint ?? 0);
      db.deposits.put({ id: 'count', checkpoint: String(count + 1) });
    }
    const ways = [
      (n: number) => stores[n % 2]!.write({ gate: 'shared', name: 'count' }, increment),
      (n: number) => stores[n % 2]!.write(SHARED, (db) => db.lock('count').then(() => increment(db))),
      (n: number) => stores[n % 2]!.write({ gate: 'exclusive' }, increment),
    ];
    await Promise.all(Array.from({ length: 60 }, (_, n) => ways[n % 3]!(n)));
    expect(await stores[0]!.read((db) => db.deposits.get('count'))).toMatchObject({ checkpoint: '60' });

    const readAhead = ({ deposits }: Tables) => deposits.readAhead({ id: 'count' });
    const early = (n: number) => stores[n % 2]!.write({ gate: 'shared', name: 'count', readAhead }, increment);
    await Promise.all(Array.from({ length: 40 }, (_, n) => early(n)));
    expect(await stores[0]!.read((db) => db.deposits.get('count'))).toMatchObject({ checkpoint: '100' });
  });
});

test.each([
  ['effects_by_task', (db: Db) => db.effects.find({ task: 'task' })],
  ['fleets_by_state', (db: Db) => db.fleets.find({ state: ['closed', 'releasing'] })],
  ['tasks_by_status', (db: Db) => db.tasks.find({ status: ['running', 'paused'] })],
  ['tasks_by_status', (db: Db) => db.tasks.find({ status: ['running', 'paused'], created: 7 })],
  ['tasks_by_status', (db: Db) => db.tasks.find({ status: 'paused' }, { by: 'created', limit: 1 })],
])('on SQLite a search uses %s, and does not walk its whole table', async (index, search) => {
  const path = join(scratchFolder(), 'store.db');
  const store = await open(path);
  const prepare = jest.spyOn(Database.prototype, 'prepare');
  await store.read<unknown>(search);
  const text = prepare.mock.calls.map(([text]) => text).findLast((text) => text.startsWith('SELECT'))!;
  prepare.mockRestore();

  const db = new Database(path);
  onEnd(() => db.close());
  const plan = db.prepare(`EXPLAIN QUERY PLAN ${text}`).all(...text.match(/\?/g)!);
  expect(plan[0]).toMatchObject({ detail: expect.stringContaining(`USING INDEX ${index}`) });
});

test('a SQLite store given a clock reads no other', async () => {
  let time = 5;
  let readings = 0;
  // Temporal's runtime reads the clock too, on a timer of its own.
  const inStore = new AsyncLocalStorage<true>();
  const times = await inStore.run(true, async () => {
    const store = await open(':memory:', { now: () => time });
    const { now } = Date;
    const real = jest.spyOn(Date, 'now').mockImplementation(() => (inStore.getStore() && readings++, now()));
    onEnd(() => real.mockRestore());
    const first = await store.read(async (db) => db.now);
    time = 7;
    return [first, ...(await Promise.all([1, 2].map(() => store.write(SHARED, (db) => db.now))))];
  });
  expect({ times, readings }).toEqual({ times: [5, 7, 7], readings: 0 });
});

test.each([true, false])('SQLite syncs through to the drive (create: %s)', async (create) => {
  const path = join(scratchFolder(), 'store.db');
  await open(path);
  const driver = await openSqlite(path, create);
  onEnd(() => driver.close());
  const settings = await driver.transaction(undefined, (sql) =>
    Promise.all(['synchronous', 'fullfsync', 'checkpoint_fullfsync'].map((name) => sql.all(`PRAGMA ${name}`))),
  );
  expect(settings.flat()).toEqual([{ synchronous: 2 }, { fullfsync: 1 }, { checkpoint_fullfsync: 1 }]);
});

test('on PostgreSQL it keeps to its own schema', async () => {
  const url = await freshDatabase();
  await open(url);
  const schemas = await sql(url, "SELECT DISTINCT schemaname FROM pg_tables WHERE schemaname !~ '^(pg_|information)'");
  expect(schemas).toEqual([{ schemaname: 'holdpoint' }]);
});

test('a store that cannot be opened is named, without its password', async () => {
  const url = new URL(await freshDatabase());
  Object.assign(url, { password: 'hunter2', pathname: '/absent' });
  const notes = join(scratchFolder(), 'notes.txt');
  writeFileSync(notes, 'This is not a database, and it is long enough for SQLite to see that.');
  for (const [store, code] of [
    [url.href, 'store-unavailable'],
    [notes, 'store-unavailable'],
    ['mysql://me:hunter2@127.0.0.1/db', 'no-store'],
  ]) {
    const error = await open(store!).catch((error) => error);
    expect(error).toMatchObject({ code, message: expect.not.stringContaining('hunter2') });
  }
});
