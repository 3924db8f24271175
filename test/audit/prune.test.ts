import { defineAgent } from 'holdpoint';
import { z } from 'zod';
import { startDevServer } from '../../src/dev-server';
import { heldFor, onEnd, rig, STORES, uniqueId, until } from '../support/rig';
import { ordering } from './setting';

test.each(STORES)(
  'a pruned task keeps its id, its result and its effect, after its workflow is gone (%s)',
  async (kind) => {
    const { finish, start, records, config, agent, shop, dump } = await ordering({ kind });
    const { task, result } = await finish();
    const { id } = task;
    const waiting = await start();
    const { request } = await heldFor(waiting, 'approval');
    const [before, copy] = [await dump(), await records.checkpoint(id)];

    expect(await records.prune({ olderThan: '1h' })).toEqual({ dryRun: false, pruned: [], kept: [] });
    expect((await records.prune({ olderThan: 0, agent: 'another' })).pruned).toEqual([]);
    const { pruned } = await records.prune({ olderThan: 0, dryRun: true });
    expect(pruned).toMatchObject([{ task: id, status: 'completed', checkpoints: 2 }]);
    expect(await dump()).toEqual(before);

    expect(await records.prune({ olderThan: 0, by: 'operator' })).toEqual({ dryRun: false, pruned, kept: [] });
    expect((await records.prune({ olderThan: 0 })).pruned).toEqual([]);
    expect(await records.trail(id)).toMatchObject([{ type: 'pruned', by: 'operator', previous: copy.audit.hash }]);
    expect(await records.verify(id, { checkpoint: copy })).toMatchObject({ intact: true, pruned: true });
    expect(await records.checkpoints(id)).toEqual([]);
    await expect(records.postmortem(id)).rejects.toMatchObject({ code: 'checkpoint-missing' });

    await waiting.reject(request, { by: 'reviewer' });
    await waiting.result();

    // A server that never had the workflow is one whose retention has passed.
    const server = await startDevServer();
    onEnd(server.stop);
    const { client } = await rig({ address: server.address, store: config.store, agents: [agent] });
    const order = async (task: string, cents: number) =>
      (await client.start(agent, { id: task, input: { sku: id, cents } })).result();
    expect(await client.task(id).result()).toEqual(result);
    await expect(order(id, 30_00)).rejects.toMatchObject({ code: 'task-conflict' });
    expect(await order(id, 20_00)).toEqual(result);
    expect(await order(uniqueId(), 20_00)).toEqual(result);
    expect(shop.charges()).toHaveLength(1);
  },
);

test('a task in doubt is kept, and so is a child until its parent has ended', async () => {
  const { start, records, client, agent, shop, startWorker } = await ordering({ agents: undefined });
  const manager = defineAgent({
    name: 'manager',
    version: 1,
    input: z.null(),
    tools: { agent },
    plan({ results, messages }) {
      if (!results.job) return { steps: [{ name: 'job', tool: 'agent', input: { sku: 'tea', cents: 1 } }] };
      return messages.length > 0 ? { done: results.job } : { wait: { message: true } };
    },
  });
  await startWorker([manager]);
  const parent = await client.start(manager, { id: uniqueId(), input: null });
  const { request, task: child } = await heldFor(parent, 'approval');
  await parent.approve(request, { by: 'reviewer' });
  await Promise.all([until(parent, ({ wait }) => wait), client.task(child!).result()]);

  const doubted = await start();
  shop.hooks.dropReply({ kind: 'charge' });
  await doubted.approve((await heldFor(doubted, 'approval')).request, { by: 'reviewer' });
  await heldFor(doubted, 'in-doubt');
  await doubted.cancel();

  const doubt = { task: doubted.id, reason: 'The outcome of step buy is in doubt.' };
  expect(await records.prune({ olderThan: 0 })).toMatchObject({
    pruned: [],
    kept: [{ task: child, reason: `Its parent task ${parent.id} has not ended.` }, doubt],
  });
  await parent.message('Go on.');
  await parent.result();
  expect(await records.prune({ olderThan: 0 })).toMatchObject({
    pruned: [{ task: parent.id }, { task: child }],
    kept: [doubt],
  });
  await expect(records.prune({ olderThan: '30' as '30d' })).rejects.toMatchObject({ code: 'invalid-command' });
});

test('prune meets every task once, however many were made in the same millisecond', async () => {
  const { finish, records, tamper } = await ordering();
  const { task } = await finish();
  await tamper(async (db) => {
    const record = (await db.tasks.get(task.id))!;
    for (let n = 0; n < 1100; n++) {
      db.tasks.put({
        ...record,
        head: { ...record.head, task: `copy-${n}` },
        changes: 0,
        created: Math.floor(n / 300),
      });
    }
  });
  const { pruned } = await records.prune({ olderThan: 0, dryRun: true });
  expect(new Set(pruned.map(({ task }) => task)).size).toBe(1101);
  expect(pruned).toHaveLength(1101);
});
