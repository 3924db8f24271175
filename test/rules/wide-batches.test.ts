import { checkpointSchema } from '../../src/protocol/checkpoint';
import { batcher, noteOf } from './support/batches';
import { scenario } from './support/scenario';

const by = 'reviewer';

async function wide(steps: number, bytes: number, approval = true) {
  const { agent, received } = batcher({ approval });
  const parts = await scenario({ agents: [agent], notifiers: [] });
  await parts.sql('CREATE TABLE written (bytes INTEGER)');
  for (const [table, change] of [
    ['tasks', 'UPDATE'],
    ['bases', 'INSERT'],
  ])
    await parts.sql(
      `CREATE TRIGGER count_${table} AFTER ${change} ON ${table} BEGIN INSERT INTO written VALUES (length(new.doc)); END`,
    );
  const task = await parts.start(agent, { steps, bytes });
  const requests = async () => (await task.checkpoint()).holds.map((hold) => ('request' in hold ? hold.request : ''));
  async function approveAll() {
    for (const request of await requests()) await parts.signal(task, 'approve', { request, by });
    expect(await task.result()).toBe(steps);
  }
  const total = async (query: string) => (await parts.sql(`SELECT (${query}) AS n`))[0].n ?? 0;
  const row = async () => JSON.parse((await parts.sql('SELECT doc FROM tasks'))[0].doc);
  return { ...parts, task, received, requests, approveAll, total, row };
}

test('a batch five times as wide writes no more for each step', async () => {
  const perStep = async (steps: number) => {
    const { task, received, total } = await wide(steps, 2000, false);
    await task.result();
    expect(received.toSorted()).toEqual(Array.from({ length: steps }, (_, n) => noteOf(n, 2000)).sort());
    return (await total('SELECT sum(bytes) FROM written')) / steps;
  };
  const [narrow, broad] = [await perStep(35), await perStep(175)];
  expect(broad).toBeLessThan(1.5 * narrow);
});

test('approvals that are answered singly store no more checkpoint for each in a wider batch', async () => {
  const perApproval = async (steps: number) => {
    const { approveAll, total } = await wide(steps, 10);
    await approveAll();
    const size = (table: string) => total(`SELECT sum(length(doc)) FROM ${table}`);
    return ((await size('checkpoints')) + (await size('bases'))) / steps;
  };
  expect(await perApproval(100)).toBeLessThan(1.5 * (await perApproval(20)));
});

test('a packed task reads as it was sealed, takes an edit, and leaves nothing behind when it is pruned', async () => {
  const { task, client, received, requests, approveAll, total, row, deploy, advance } = await wide(10, 5000);
  expect(await row()).toMatchObject({ packed: {}, head: { format: 2, pending: [] } });
  const checkpoint = checkpointSchema.parse(await task.checkpoint());
  expect(checkpoint.format).toBe(1);
  expect(checkpoint.pending.map(({ input }) => input)).toEqual(
    Array.from({ length: 10 }, (_, n) => ({ note: noteOf(n, 5000) })),
  );
  await task.pause();
  await task.approve((await requests())[3]!, { by, input: { note: 'edited' } });
  await deploy();
  await task.resume({ checkpoint: await task.checkpoint() });
  await task.settled();
  await approveAll();
  expect(received).toEqual(['edited', ...[0, 1, 2, 4, 5, 6, 7, 8, 9].map((n) => noteOf(n, 5000))]);
  expect(await client.records.verify(task.id)).toMatchObject({ intact: true });
  expect(await row()).not.toHaveProperty('packed');

  await advance('2d');
  await client.records.prune({ olderThan: '1d' });
  expect(await total('SELECT count(*) FROM bases')).toBe(0);
});

test('a changed base is damage: nothing runs until it is back', async () => {
  const { task, received, requests, approveAll, sql, signal, advance } = await wide(10, 5000);
  const [request] = await requests();
  await sql("UPDATE bases SET doc = replace(doc, '0 ...', '9 ...')");
  await signal(task, 'approve', { request, by });
  await advance('1m');
  expect(received).toEqual([]);
  expect((await task.checkpoint()).problem).toMatch(/of table bases in the store cannot be read/);

  await sql('UPDATE bases SET doc = replace(doc, \'"send-0",{"note":"9 \', \'"send-0",{"note":"0 \')');
  await advance('1m');
  await approveAll();
  expect(received).toHaveLength(10);
});

test('beside a worker of 0.1.0, rows stay as it reads them', async () => {
  const { agent, received } = batcher({ approval: true });
  const { start, tamper, sql } = await scenario({ agents: [agent] });
  await tamper((db) => db.workers.put({ id: 'old', taskQueue: 'other', agents: [], until: Number.MAX_SAFE_INTEGER }));
  await start(agent, { steps: 10, bytes: 5000 });
  for (const table of ['tasks', 'checkpoints']) {
    const { head } = JSON.parse((await sql(`SELECT doc FROM ${table}`))[0].doc);
    expect([head.format, head.pending.length]).toEqual([1, 10]);
  }
  expect(received).toEqual([]);
});
