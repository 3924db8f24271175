import type { PayloadCodec } from '@temporalio/common';
import type { TaskFilter } from 'holdpoint/client';
import { linkOf } from '../../src/client/link';
import { tendLabels } from '../../src/engine/task/labels';
import { HOLD_KINDS } from '../../src/protocol/status';
import { iso } from '../../src/protocol/time';
import { isLabelled, LABELLED } from '../../src/store/labels';
import { crew } from './support/crew';
import { lineage } from './support/family';
import { scenario, type ScenarioOptions } from './support/scenario';

async function labelled(options: ScenarioOptions) {
  const on = await scenario(options);
  const tend = async () => tendLabels(await linkOf(on.client).store());
  await tend();
  expect(await on.read(isLabelled)).toBe(true);
  const ids = async (filter: TaskFilter) => (await on.client.list(filter)).map(({ task }) => task);

  /** How many tasks have each kind of hold, once the labels have been checked against the records. */
  async function held() {
    const all = await on.client.list();
    const counts: Record<string, number> = {};
    for (const hold of HOLD_KINDS) {
      const tasks = all.filter(({ holds }) => holds.some(({ kind }) => kind === hold)).map(({ task }) => task);
      expect(await ids({ hold })).toEqual(tasks);
      if (tasks.length > 0) counts[hold] = tasks.length;
    }
    return counts;
  }
  return { ...on, tend, ids, held };
}

test("lists follow a family's holds as they come and go, and leave no label of one behind", async () => {
  const { parent } = lineage({ depth: 2, approval: true });
  const { client, start, heldFor, ids, held, idle, sql } = await labelled({ agents: [parent] });
  const task = await start(parent, { sku: 'tea', cents: 2_00 }, { tags: ['gold'], scope: 'acme' });
  const { request, task: child } = await heldFor(task, 'approval');
  expect(await ids({ agent: 'child', tags: ['gold'], scope: 'acme', hold: 'approval' })).toEqual([child]);
  await task.pause();
  await client.fleet.pause('deploy');
  expect(await held()).toEqual({ approval: 3, operator: 3, fleet: 3 });
  await task.approve(request, { by: 'ana' });
  await client.fleet.resume('deploy');
  await idle();
  expect(await held()).toEqual({ operator: 3 });
  await task.resume();
  await task.result();
  // An agent, a tag, a scope and a day of ending each.
  expect(await sql('SELECT * FROM labels')).toHaveLength(12);
});

test('a task that ended in doubt is listed by that hold, and a pruned one by its tag, also after a rebuild', async () => {
  const { agent } = crew();
  const { client, start, at, heldFor, ids, tend, tamper } = await labelled({ agents: [agent] });
  const done = await start(agent, { items: 1 }, { tags: ['gold'] });
  void at('before record', { step: 'send-0' }).kill();
  const doubtful = await start(agent, { items: 1 });
  await heldFor(doubtful, 'in-doubt');
  await doubtful.cancel();
  expect((await client.records.prune({ olderThan: 0 })).pruned).toMatchObject([{ task: done.id }]);

  const lists = () => Promise.all([ids({ hold: 'in-doubt', status: 'cancelled' }), ids({ tags: ['gold'] })]);
  expect(await lists()).toEqual([[doubtful.id], [done.id]]);
  await tamper((db) => db.memos.delete({ id: LABELLED }));
  await tend();
  expect(await lists()).toEqual([[doubtful.id], [done.id]]);
});

test('steps write no labels', async () => {
  const { agent } = crew();
  const { start, sql } = await labelled({ agents: [agent] });
  await sql('CREATE TABLE writes (n INTEGER)');
  for (const change of ['INSERT', 'DELETE'])
    await sql(`CREATE TRIGGER on_${change} BEFORE ${change} ON labels BEGIN INSERT INTO writes VALUES (1); END`);
  await (await start(agent, { items: 20 })).result();
  // One as it starts, and one as it ends.
  expect(await sql('SELECT * FROM writes')).toHaveLength(2);
});

test('labels are not trusted while a worker of 0.1.0 runs, nor afterwards until they are rebuilt', async () => {
  const { agent } = crew({ approval: true });
  const { start, heldFor, ids, tend, tamper, sql, now, advance, read } = await labelled({ agents: [agent] });
  const task = await start(agent, { items: 1 });
  await heldFor(task, 'approval');
  await tamper((db) => db.workers.put({ id: 'old', taskQueue: 'another', agents: [], until: now() + 1000 }));
  await sql('DELETE FROM labels');
  for (const next of [tend, () => advance('2s'), tend]) {
    expect(await read(isLabelled)).toBe(false);
    await next();
    expect(await ids({ hold: 'approval' })).toEqual([task.id]);
  }
  expect(await read(isLabelled)).toBe(true);
});

test("a fleet's report finds a task that the gate missed and that ended days later, and reads none that ended before", async () => {
  let read = '';
  const spy: PayloadCodec = {
    encode: async (payloads) => payloads,
    decode: async (payloads) => ((read += Buffer.from(payloads[0]!.data!).toString()), payloads),
  };
  const { agent } = crew({ approval: true });
  const { client, start, heldFor, advance, tamper } = await labelled({ agents: [agent], codecs: [spy] });
  const earlier = await start(agent, { items: 0 });
  await advance('25h');
  const task = await start(agent, { items: 1 });
  const { request } = await heldFor(task, 'approval');
  const hold = await client.fleet.pause('deploy');
  await advance('1m');
  await client.fleet.resume('deploy');
  await advance('2d');
  await task.approve(request, { by: 'ana' });
  await task.result();
  await tamper(async (db) => {
    const trail = await db.audit.find({ task: task.id });
    const at = iso(Date.parse(hold.closedAt) + 1);
    db.audit.put({ ...trail.find(({ type }) => type === 'claimed')!, n: trail.length + 1, at });
    db.members.delete({ fleet: hold.id });
  });

  read = '';
  const { checks } = await client.fleet.report('deploy');
  expect(checks.stepsAdmitted.failures).toMatchObject([{ task: task.id, step: 'send-0' }]);
  expect([read.includes(task.id), read.includes(earlier.id)]).toEqual([true, false]);
});
