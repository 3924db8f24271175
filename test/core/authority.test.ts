import { join } from 'node:path';
import type { Client } from '@temporalio/client';
import Database from 'better-sqlite3';
import { startDevServer } from '../../src/dev-server';
import { startPostgres } from '../support/postgres';
import { heldFor, onEnd, rig, scratchFolder, uniqueId, until } from '../support/rig';
import { buyerAtShop, pausedBuyer, TEA } from './buyer';

async function reset(temporal: Client, workflowId: string, to: 'find' | 'findLast' = 'find') {
  const { events } = await temporal.workflow.getHandle(workflowId).fetchHistory();
  await temporal.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId },
    workflowTaskFinishEventId: events![to]((event) => event.workflowTaskCompletedEventAttributes)!.eventId,
    requestId: uniqueId(),
  });
}

test('a reset task is rebuilt from the store and held, and the signals that come again do nothing', async () => {
  const { shop, buyer } = await buyerAtShop({ approval: true });
  const { client, temporal } = await rig({ agents: [buyer] });
  const task = await client.start(buyer, { id: uniqueId(), input: { skus: ['tea', 'milk'] } });
  const raw = temporal.workflow.getHandle(task.id);
  const first = await heldFor(task, 'approval');
  for (const name of ['pause', 'resume']) await raw.signal(name);
  await raw.signal('message', 'only once');
  await raw.signal('approve', { request: first.request, by: 'reviewer' });
  const second = await heldFor(task, 'approval', 'buy milk');

  await reset(temporal, task.id);
  await until(task, ({ epoch }) => epoch === 2);
  const rebuilt = await task.settled();
  expect(rebuilt).toMatchObject({
    holds: [second, { kind: 'operator', restored: true }],
    messages: [{ body: 'only once' }],
  });
  expect(rebuilt.completed).toHaveLength(3);
  await raw.signal('resume');
  expect((await task.settled()).verdicts?.at(-1)).toMatchObject({ code: 'seal-required' });

  await raw.signal('resume', { checkpoint: rebuilt.seal });
  await task.approve(second.request, { by: 'reviewer' });
  expect(await task.result()).toMatchObject({ ordered: ['tea', 'milk'] });
  await reset(temporal, task.id);
  expect(await task.result()).toMatchObject({ ordered: ['tea', 'milk'] });
  expect(shop.charges()).toHaveLength(2);
});

test('a task that was reset while parked finds out when it is woken', async () => {
  const { shop, buyer } = await buyerAtShop({ approval: true });
  const { client, temporal } = await rig({ agents: [buyer] });
  const task = await client.start(buyer, { id: uniqueId(), input: TEA.input });
  const { request } = await heldFor(task, 'approval');
  await reset(temporal, task.id, 'findLast');
  await temporal.workflow.getHandle(task.id).signal('wake');
  await heldFor(task, 'operator');
  await task.resume();
  await task.approve(request, { by: 'reviewer' });
  expect(await task.result()).toEqual(TEA.result);
  expect(shop.charges()).toHaveLength(1);
});

test('a task terminated during its charge is restored, and the old run’s late result settles the doubt', async () => {
  const { shop, buyer } = await buyerAtShop();
  const { client, temporal } = await rig({ agents: [buyer] });
  const charging = shop.hooks.hold('after', { kind: 'charge' });
  const task = await client.start(buyer, { id: uniqueId(), input: TEA.input });
  await charging.reached;
  await expect(client.restore(task.id)).rejects.toMatchObject({ code: 'task-open' });
  await temporal.workflow.getHandle(task.id).terminate();
  await expect(task.result()).rejects.toMatchObject({
    code: 'task-closed',
    message: expect.stringContaining('holdpoint restore'),
  });

  await client.restore(task.id, { by: 'operator' });
  await heldFor(task, 'in-doubt');
  charging.release();
  await until(task, ({ holds }) => holds.length === 1);
  await task.resume();
  expect(await task.result()).toEqual(TEA.result);
  expect(shop.charges()).toHaveLength(1);
  await expect(client.restore(task.id)).rejects.toMatchObject({ code: 'task-ended' });
});

test('a task is restored onto a new Temporal server, where a good copy repairs its checkpoint', async () => {
  const { shop, buyer, task: old, checkpoint, config, worker, openStore } = await pausedBuyer();
  await worker!.shutdown();
  await (await openStore()).write({ gate: 'exclusive' }, (db) => db.checkpoints.delete({ task: old.id }));
  const server = await startDevServer();
  onEnd(() => server.stop());
  const { client } = await rig({ ...config, address: server.address, agents: [buyer] });

  await expect(client.restore(old.id, { checkpoint: { ...checkpoint, state: null } })).rejects.toMatchObject({
    code: 'checkpoint-corrupt',
  });
  const task = await client.restore(old.id, { checkpoint });
  expect(await task.settled()).toMatchObject({ epoch: 2, sequence: 2, completed: checkpoint.completed });
  await task.resume();
  expect(await task.result()).toEqual(TEA.result);
  expect(shop.charges()).toHaveLength(1);
});

test('a worker on another store, or on one rolled back, runs nothing for the task and says why', async () => {
  const { shop, buyer } = await buyerAtShop({ approval: true });
  const { client, temporal, config, worker, startWorker } = await rig({ agents: [buyer] });
  const task = await client.start(buyer, { id: uniqueId(), input: { skus: ['tea', 'milk'] } });
  const raw = temporal.workflow.getHandle(task.id);
  const first = await heldFor(task, 'approval');
  const [backup, other] = ['backup.db', 'other.db'].map((name) => join(scratchFolder(), name));
  const db = new Database(config.store);
  await db.backup(backup!);
  db.close();
  await task.approve(first.request, { by: 'reviewer' });
  const second = await heldFor(task, 'approval', 'buy milk');
  await worker!.shutdown();

  await raw.signal('approve', { request: second.request, by: 'reviewer' });
  for (const [store, why] of [
    [other, "is not this task's"],
    [backup, 'was rolled back'],
  ] as const) {
    const wrong = await startWorker([buyer], { store });
    await until(task, ({ problem }) => problem?.includes(why));
    await wrong.shutdown();
  }
  expect(shop.charges()).toHaveLength(1);
  await startWorker([buyer]);
  expect(await task.result()).toMatchObject({ ordered: ['tea', 'milk'] });
  expect(shop.charges()).toHaveLength(2);
});

test('a store outage is waited out visibly, and the effect that finished in it is recorded, at no cost', async () => {
  const postgres = await startPostgres();
  onEnd(() => postgres.stop());
  const { shop, buyer } = await buyerAtShop();
  const { client } = await rig({ agents: [buyer], store: postgres.url });
  const charging = shop.hooks.hold('after', { kind: 'charge' });
  const task = await client.start(buyer, { id: uniqueId(), input: TEA.input });
  await charging.reached;
  await postgres.interrupt({ crash: true });
  charging.release();

  expect((await until(task, ({ problem }) => problem?.includes('keeps trying'))).status).toBe('running');
  await postgres.restart();
  expect(await task.result()).toEqual(TEA.result);
  expect(shop.charges()).toHaveLength(1);
  expect((await task.checkpoint()).spend.steps).toBe(5);
});
