import { AttemptError, tool, type Notifier } from 'holdpoint';
import { z } from 'zod';
import { startDevServer } from '../../src/dev-server';
import { buy, calls, openShop, purchaseAt, scripted } from '../budgets/agents';
import { encryption } from '../support/codec';
import { heldFor, latch, logged, onEnd, rig, takeLogs, uniqueId, type RigOptions } from '../support/rig';
import { listener } from './listener';

/** Starts a task that asks to buy. */
async function request(notifiers: Notifier[], options: RigOptions = {}) {
  const shop = await openShop();
  const agent = scripted({ purchase: purchaseAt(shop, true) });
  const parts = await rig({ agents: [agent], notifiers, ...options });
  const task = await parts.client.start(agent, { id: uniqueId(), input: [[buy(20_00)]] });
  const approve = async () => task.approve((await heldFor(task, 'approval')).request, { by: 'reviewer' });
  const delivery = (subject: string) => parts.temporal.workflow.getHandle(`holdpoint-notice/${subject}`);
  return { ...parts, agent, shop, task, approve, delivery };
}

/** Sends notices straight to a subject's workflow, as a task's outbox does. */
function sender({ temporal, config }: Awaited<ReturnType<typeof rig>>) {
  return (subject: string, id: string) =>
    temporal.workflow.signalWithStart('holdpointNotice', {
      workflowId: `holdpoint-notice/${subject}`,
      taskQueue: config.taskQueue,
      signal: 'notice',
      signalArgs: [{ id, subject, type: 'reminder' }],
    });
}

test('an approval sent from inside the notification, before that call returns, takes effect', async () => {
  const results: unknown[] = [];
  const ear = listener(async (notice) => {
    if (notice.type !== 'held' || notice.hold.kind !== 'approval') return;
    const task = (await started).client.task(notice.task);
    await task.approve(notice.hold.request, { by: 'reviewer' });
    results.push(await task.result());
  });
  const started = request([ear.notify]);
  await ear.heard('lifted');
  expect(results).toEqual([1]);
  expect((await started).shop.charges()).toHaveLength(1);
  expect(ear.notices[0]).toMatchObject({ input: { sku: 'tea', cents: 20_00 }, subject: ear.notices[1]!.subject });
});

test('a notifier that hangs and one that throws delay neither the task nor a third, which hears each notice once', async () => {
  const hang = latch();
  let down = true;
  const hanging = listener(hang.pass);
  const failing = listener(() => (down ? Promise.reject(new Error('Down.')) : undefined));
  const sound = listener();
  const { task, approve, delivery } = await request([hanging.notify, failing.notify, sound.notify]);
  await Promise.all([hang.reached, failing.heard('held')]);
  await approve();
  expect(await task.result()).toBe(1);
  const { subject } = await sound.heard('lifted');
  expect([...hanging.of('lifted'), ...failing.of('lifted')]).toEqual([]);

  down = false;
  hang.open();
  await delivery(subject).result();
  expect(sound.notices.map(({ type }) => type)).toEqual(['held', 'lifted']);
  expect(hanging.notices).toEqual(sound.notices);
  expect(failing.notices.length).toBeGreaterThan(2);
  expect(failing.notices).toEqual([...failing.notices.slice(1).fill(sound.notices[0]!), sound.notices[1]]);
});

test('a notifier that hangs on many notices leaves slots for steps', async () => {
  const hang = latch();
  const ear = listener(hang.pass);
  const agent = scripted({ work: tool({ input: z.unknown(), run: () => null }) });
  const parts = await rig({ notifiers: [ear.notify] });
  await parts.startWorker([agent], { temporal: { maxConcurrentActivityTaskExecutions: 12 } });
  const send = sender(parts);
  const deliveries = await Promise.all(Array.from({ length: 14 }, () => send(uniqueId('subject'), uniqueId())));
  await ear.heard('reminder', 10);
  const task = await parts.client.start(agent, { id: uniqueId(), input: [calls('work', 1)] });
  expect(await task.result()).toBe(1);
  expect(ear.notices).toHaveLength(10);
  hang.open();
  await Promise.all(deliveries.map((delivery) => delivery.result()));
  expect(ear.notices).toHaveLength(14);
});

test('a notice waits for as long as its notifier asks, and outlives the worker', async () => {
  const times: number[] = [];
  const ear = listener(() => {
    if (times.push(Date.now()) === 1) throw new AttemptError('Slow down.', { retryAfter: 1500 });
  });
  const { worker, startWorker, agent } = await request([ear.notify]);
  const first = await ear.heard('held');
  await worker!.shutdown();
  const added = listener();
  await startWorker([agent], { notifiers: [(...args) => added.notify(...args), ear.notify] });
  expect(await ear.heard('held', 2)).toEqual(first);
  expect(times[1]! - times[0]!).toBeGreaterThanOrEqual(1500);
  expect(added.notices).toEqual([]);
});

test("a permanent error is given up with ids in the log, and the error's text stays behind the codec", async () => {
  const codec = encryption();
  const marker = uniqueId('secret');
  const ear = listener(({ type }) => {
    if (type === 'held') throw new AttemptError(marker, { retry: ear.notices.length === 1 });
  });
  const { task, approve, delivery } = await request([ear.notify], { codecs: [codec] });
  const { id, subject } = await ear.heard('held', 2);
  await delivery(subject).result();

  expect(await logged('given up', id)).toContain(task.id);

  const history = await delivery(subject).fetchHistory();
  const text = JSON.stringify(history);
  const payloads = history.events!.flatMap(
    (event) => event.activityTaskCompletedEventAttributes?.result?.payloads ?? [],
  );
  const read = (list: typeof payloads) => list.map(({ data }) => Buffer.from(data!).toString()).join();
  expect(read(await codec.decode(payloads))).toContain(marker);
  expect(text + read(payloads) + (await takeLogs())).not.toContain(marker);

  await approve();
  await ear.heard('lifted');
  expect(ear.of('held')).toHaveLength(2);
});

test('a long outage keeps the order across a continue-as-new, and drops only from the middle of a backlog', async () => {
  const server = await startDevServer({ dynamicConfig: { 'limit.historyCount.suggestContinueAsNew': 20 } });
  onEnd(() => server.stop());
  const hang = latch();
  const ear = listener(hang.pass);
  const parts = await rig({ agents: [scripted({})], notifiers: [ear.notify], address: server.address });
  const send = sender(parts);
  const delivery = await send('subject', '0');
  await hang.reached;
  await delivery.signal('notice', 'not a notice');
  for (let n = 1; n < 25; n++) await send('subject', String(n));
  hang.open();
  await delivery.result();
  const ids = ear.notices.map(({ id }) => Number(id));
  expect(ids[0]).toBe(0);
  // The head of a backlog is never dropped, and which notice is there depends on when the run hands over.
  expect(ids.length).toBeLessThan(25);
  expect(ids).toEqual(ids.toSorted((a, b) => a - b));
  expect(ids.slice(-19)).toEqual(Array.from({ length: 19 }, (_, n) => n + 6));
  expect((await delivery.describe()).runId).not.toBe(delivery.signaledRunId);
});
