import type { PayloadCodec } from '@temporalio/common';
import type { DamagedTask, HoldpointClient, TaskFilter } from 'holdpoint/client';
import { tendLabels } from '../../src/engine/task/labels';
import type { Status } from '../../src/protocol/checkpoint';
import type { Param } from '../../src/store/driver';
import { isLabelled } from '../../src/store/labels';
import { openPostgres } from '../../src/store/postgres';
import { openSqlite } from '../../src/store/sqlite';
import { requireTask } from '../../src/store/tasks';
import { TRIPWIRE } from '../../src/store/workers';
import { crew } from '../rules/support/crew';
import { commandLine } from '../support/cli';
import { encryption } from '../support/codec';
import { eventually, heldFor, onEnd, rig, STORES, uniqueId } from '../support/rig';

const SHARED = { gate: 'shared' } as const;
const COPIES = 1200;
const SECRET = 'a-secret-tag';

const statusOf = (n: number): Status => (n % 40 === 0 ? 'paused' : n % 11 === 0 ? 'failed' : 'completed');

/** The copies, newest first. Seven share each millisecond. */
const copies = Array.from({ length: COPIES }, (_, n) => ({
  task: `t${String(n).padStart(4, '0')}`,
  created: 1 + Math.floor(n / 7),
  agent: n % 3 ? 'sender' : 'other',
  status: statusOf(n),
  tags: [`fifth-${n % 5}`, ...(n % 2 ? [] : [SECRET])],
  scope: n % 4 ? undefined : 'acme',
})).reverse();

const idsWhere = (fits: (copy: (typeof copies)[number]) => unknown) => copies.filter(fits).map(({ task }) => task);
const ids = async (client: HoldpointClient, filter: TaskFilter) => (await client.list(filter)).map(({ task }) => task);

const FILTERS: [TaskFilter, string[]][] = [
  [{}, idsWhere(() => true)],
  [{ status: ['failed', 'paused', 'failed'] }, idsWhere(({ status }) => status !== 'completed')],
  [{ agent: 'other' }, idsWhere(({ agent }) => agent === 'other')],
  [{ hold: 'approval' }, idsWhere(({ status }) => status === 'paused')],
  [{ hold: ['budget', 'approval'], agent: 'other' }, idsWhere((t) => t.status === 'paused' && t.agent === 'other')],
  [{ tags: ['fifth-1', SECRET] }, idsWhere(({ tags }) => tags.join() === `fifth-1,${SECRET}`)],
  [{ scope: 'acme', status: 'completed' }, idsWhere(({ scope, status }) => scope && status === 'completed')],
  [{ scope: 'acme', status: 'failed' }, idsWhere(({ scope, status }) => scope && status === 'failed')],
  [{ tags: ['acme'] }, []],
  [{ hold: 'in-doubt' }, []],
  [{ hold: [] }, []],
  [{ status: [], agent: 'other' }, []],
];

/** A store of tasks with no labels, as 0.1.0 leaves them, behind a codec that counts the task records it decodes. */
async function crowdedStore(kind: (typeof STORES)[number], withCodec = true) {
  let decoded = 0;
  const inner = encryption();
  const counting: PayloadCodec = {
    encode: (payloads) => inner.encode(payloads),
    async decode(payloads) {
      const plain = await inner.decode(payloads);
      decoded += plain.filter(({ data }) => Buffer.from(data ?? []).includes('"flights"')).length;
      return plain;
    },
  };
  const { agent } = crew({ approval: true });
  const made = await rig({ kind, agents: [agent], codecs: withCodec ? [counting] : [] });
  const parked = await made.client.start(agent, { id: uniqueId(), input: { items: 1 } });
  const ended = await made.client.start(agent, { id: uniqueId(), input: { items: 0 } });
  await Promise.all([heldFor(parked, 'approval'), ended.result()]);
  await made.worker!.shutdown();

  const store = await made.openStore();
  await store.write(SHARED, async (db) => {
    const models = { parked: await requireTask(db, parked.id), ended: await requireTask(db, ended.id) };
    db.tasks.delete({});
    db.workers.delete({ id: TRIPWIRE });
    for (const { created, agent: name, ...head } of copies) {
      const model = head.status === 'paused' ? models.parked : models.ended;
      db.tasks.put({ ...model, created, head: { ...model.head, ...head, agent: { name, version: 1 } } });
    }
  });
  const driver = kind === 'sqlite' ? await openSqlite(made.config.store, false) : openPostgres(made.config.store);
  onEnd(() => driver.close());
  const select = <Row>(text: string, ...params: Param[]) =>
    driver.transaction(undefined, (sql) => sql.all<Row>(text, params));
  const run = (text: string, ...params: Param[]) => driver.transaction(SHARED, async (sql) => sql.run(text, params));
  await run('DELETE FROM holdpoint.labels');

  return {
    ...made,
    agent,
    store,
    select,
    /** Gives the way to put the row back. */
    async damage(id: string) {
      const [row] = await select<{ doc: string }>('SELECT doc FROM holdpoint.tasks WHERE id = ?', id);
      const write = (doc: string) => run('UPDATE holdpoint.tasks SET doc = ? WHERE id = ?', doc, id);
      await write('{"cut');
      return () => write(row!.doc);
    },
    async counted(filter: TaskFilter) {
      decoded = 0;
      return { tasks: await ids(made.client, filter), decoded };
    },
  };
}

async function inPages(client: HoldpointClient, filter: TaskFilter, limit: number) {
  const all: string[] = [];
  for (;;) {
    const page = await ids(client, { ...filter, limit, after: all.at(-1) });
    all.push(...page);
    if (page.length < limit) return all;
  }
}

describe.each(STORES)('%s', (kind) => {
  test('a list is the same whole and in pages, with labels and without, and with them reads only what it returns', async () => {
    const { client, store, counted, select } = await crowdedStore(kind);
    for (const [filter, expected] of FILTERS) expect(await inPages(client, filter, 97)).toEqual(expected);
    expect(await counted({ limit: 3 })).toMatchObject({ decoded: 3 });
    expect((await counted({ hold: 'approval', limit: 1 })).decoded).toBeLessThan(100);

    await tendLabels(store);
    for (const [filter, tasks] of FILTERS) {
      expect(await counted(filter)).toEqual({ tasks, decoded: tasks.length });
      expect(await inPages(client, filter, 97)).toEqual(tasks);
      const next = tasks.slice(3, 8);
      expect(await counted({ ...filter, after: tasks[2], limit: 5 })).toEqual({ tasks: next, decoded: next.length });
    }
    expect(await ids(client, { hold: 'approval', after: 't0041', limit: 5 })).toEqual(['t0040', 't0000']);
    expect(await ids(client, { limit: 0 })).toEqual([]);
    await expect(client.list({ after: 'nobody' })).rejects.toMatchObject({ code: 'unknown-task' });
    expect(JSON.stringify(await select('SELECT * FROM holdpoint.labels'))).not.toContain(SECRET);
  });

  test('a worker labels what it finds and what it runs, and the next has nothing to do again', async () => {
    const { client, store, agent, startWorker, counted } = await crowdedStore(kind);
    const [first] = await Promise.all([startWorker([agent]), tendLabels(store)]);
    const task = await client.start(agent, { id: uniqueId(), input: { items: 1 }, tags: ['new'], scope: 'globex' });
    const { request } = await heldFor(task, 'approval');
    await eventually(() => store.read(isLabelled));
    expect(await ids(client, { hold: 'approval' })).toEqual([task.id, ...idsWhere((t) => t.status === 'paused')]);
    await first.shutdown();

    const second = await startWorker([agent]);
    expect(await store.read(isLabelled)).toBe(true);
    await task.approve(request, { by: 'ana' });
    await task.result();
    await second.shutdown();
    expect(await counted({ hold: 'approval', limit: 1 })).toEqual({ tasks: ['t1160'], decoded: 1 });
    expect(await counted({ tags: ['new'], scope: 'globex' })).toEqual({ tasks: [task.id], decoded: 1 });
  });

  test('a damaged task is named once and takes no place on a page, and is found again when it is mended', async () => {
    const { client, store, damage } = await crowdedStore(kind);
    const mend = await damage('t1120');
    await tendLabels(store);
    await Promise.all([damage('t1080'), damage('t1081')]);
    const told: DamagedTask[] = [];
    const parked = idsWhere(({ status }) => status === 'paused');
    const filter = { hold: 'approval', onDamaged: (task: DamagedTask) => told.push(task) } as const;

    expect(await inPages(client, filter, 2)).toEqual(parked.filter((id) => id !== 't1120' && id !== 't1080'));
    expect(told).toMatchObject([{ task: 't1120' }, { task: 't1080' }]);
    await mend();
    expect(await ids(client, { ...filter, scope: 'acme', limit: 2 })).toEqual(['t1160', 't1120']);
    expect(await ids(client, { ...filter, hold: 'budget' })).toEqual([]);
  });
});

test('the command prints a long list whole, and says how to get the page after a short one', async () => {
  const { env, client } = await crowdedStore('sqlite', false);
  const cli = commandLine(env);
  const [json, text, page, next] = await Promise.all([
    cli.text(['list', '--json']),
    cli.text(['list']),
    cli.run(['list', '--hold', 'approval', '--limit', '2']),
    cli.run(['list', '--hold', 'approval', '--limit', '2', '--after', 't0040']),
  ]);
  expect(json).toBe(`${JSON.stringify(await client.list(), null, 2)}\n`);
  expect(text.match(/^\S+/gm)).toEqual(['TASK', ...idsWhere(() => true)]);
  expect(new Set(text.match(/^.*(?=STATUS|paused|failed|completed)/gm)!.map(({ length }) => length)).size).toBe(1);
  expect(page.stderr).toContain('--after t1120');
  expect([next.stdout.match(/^\S+/gm), next.stderr]).toEqual([['TASK', 't0000'], '']);
});
