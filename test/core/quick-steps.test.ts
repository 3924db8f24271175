import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import type { Checkpoint } from 'holdpoint';
import { batcher } from '../rules/support/batches';
import { crew } from '../rules/support/crew';
import { eventually, latch, rig, STORES, uniqueId } from '../support/rig';

const historyOf = async (temporal: Client, id: string) =>
  (await temporal.workflow.getHandle(id).fetchHistory()).events ?? [];

/** The steps that have a row in the timeline. */
async function rowsOf(temporal: Client, id: string) {
  return (await historyOf(temporal, id))
    .filter((event) => event.activityTaskScheduledEventAttributes?.activityType?.name === 'holdpointStep')
    .map((event) => defaultPayloadConverter.fromPayload(event.userMetadata!.summary!));
}

test.each(STORES)('quick effects share activities, on %s', async (kind) => {
  const { agent, sent } = crew();
  const { client, temporal } = await rig({ agents: [agent], kind });
  const task = await client.start(agent, { id: uniqueId(), input: { items: 50 } });
  expect(await task.result()).toBe(50);
  expect(sent.map(({ item }) => item)).toEqual([...Array(50).keys()]);
  expect((await rowsOf(temporal, task.id)).length).toBeLessThan(25);
  expect(await client.records.verify(task.id)).toMatchObject({ intact: true });
});

test.each([
  ['slow steps', {}, () => sleep(120)],
  ["every step, with timeline: 'every-step',", { timeline: 'every-step' as const }, undefined],
])('%s have rows of their own', async (_, config, during) => {
  const { agent } = crew({ during });
  const { client, temporal } = await rig({ agents: [agent], ...config });
  const task = await client.start(agent, { id: uniqueId(), input: { items: 4 } });
  await task.result();
  expect(await rowsOf(temporal, task.id)).toEqual(['send-0', 'send-1', 'send-2', 'send-3']);
});

test('a chained step that turns out slow gets its row, and the query catches up', async () => {
  const gate = latch();
  const { agent, sent } = crew({ during: ({ item }) => item === 5 && gate.pass() });
  const { client, temporal } = await rig({ agents: [agent] });
  const task = await client.start(agent, { id: uniqueId(), input: { items: 8 } });
  const query = () => temporal.workflow.getHandle(task.id).query<Checkpoint>('checkpoint');
  const { completed, running } = await eventually(query, ({ running }) => running?.includes('send-5'));
  expect([completed.length, running]).toEqual([5, ['send-5']]);
  gate.open();
  expect(await task.result()).toBe(8);
  expect(await rowsOf(temporal, task.id)).toContain('send-5');
  expect(sent).toHaveLength(8);
});

test('a terminate stops a chain that no heartbeat reaches', async () => {
  const { agent, sent } = crew({ during: () => sleep(10) });
  const { client, temporal, worker } = await rig({ agents: [agent], heartbeatTimeout: '1h' });
  const task = await client.start(agent, { id: uniqueId(), input: { items: 900 } });
  await eventually(() => sent.length > 5);
  await temporal.workflow.getHandle(task.id).terminate();
  const before = sent.length;
  await worker!.shutdown();
  // Fewer than fit into a second.
  expect(sent.length - before).toBeLessThan(100);
});

test.each(STORES)("a pause's deadline needs no heartbeat, on %s", async (kind) => {
  const { agent, sent } = crew({ during: ({ signal }) => once(signal, 'abort').then(() => signal.throwIfAborted()) });
  const { client } = await rig({ agents: [agent], kind, heartbeatTimeout: '1h' });
  const task = await client.start(agent, { id: uniqueId(), input: { items: 1 } });
  await eventually(() => sent.length);
  await task.pause({ deadline: 200 });
  expect((await task.checkpoint()).pending).toMatchObject([{ interrupted: true }]);
});

test.each(STORES)('a wide batch is stored once, and sent whole, on %s', async (kind) => {
  const { agent, received } = batcher();
  const { client, openStore } = await rig({ agents: [agent], kind });
  const task = await client.start(agent, { id: uniqueId(), input: { steps: 20, bytes: 16_000 } });
  await task.result();
  expect(new Set(received).size).toBe(20);
  expect(received.map(({ length }) => length)).toEqual(Array(20).fill(16_000));
  expect(await (await openStore()).read((db) => db.bases.keys())).toHaveLength(1);
});
