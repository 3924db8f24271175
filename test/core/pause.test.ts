import Database from 'better-sqlite3';
import { defineAgent, tool } from 'holdpoint';
import { z } from 'zod';
import { heldFor, latch, onEnd, rig, uniqueId, until } from '../support/rig';
import { buyerAtShop, pausedBuyer, TEA } from './buyer';

async function busyBuyer() {
  const { shop, buyer } = await buyerAtShop();
  const made = await rig({ agents: [buyer] });
  const quoting = shop.hooks.hold('before', { kind: 'quote' });
  const task = await made.client.start(buyer, { id: uniqueId(), input: TEA.input });
  await quoting.reached;
  return { ...made, shop, task, quoting, raw: made.temporal.workflow.getHandle(task.id) };
}

test('a task paused in the middle of every step ends as the uninterrupted one does, with the same calls', async () => {
  const { shop, buyer } = await buyerAtShop();
  const { client, temporal } = await rig({ agents: [buyer] });
  const input = { skus: ['tea', 'milk'] };
  const callsSince = (first: number) =>
    shop
      .calls()
      .slice(first)
      .map(({ key, ...call }) => call);
  const plain = await (await client.start(buyer, { id: uniqueId(), input })).result();
  const plainCalls = callsSince(0);

  let inStep = shop.hooks.hold('after');
  const task = await client.start(buyer, { id: uniqueId(), input });
  const names = ['price tea', 'buy tea', 'price milk', 'buy milk'];
  for (const index of names.keys()) {
    await inStep.reached;
    await task.pause({ wait: false });
    expect(await task.checkpoint()).toMatchObject({ status: 'draining', running: [names[index]] });
    inStep.release();
    const checkpoint = await task.settled();
    expect(checkpoint).toMatchObject({ status: 'paused', sequence: index + 1, pending: [] });
    expect(checkpoint.completed.map(({ name }) => name)).toEqual(names.slice(0, index + 1));
    expect(callsSince(plainCalls.length)).toHaveLength(index + 1);
    if (index < 3) inStep = shop.hooks.hold('after');
    await task.resume({ checkpoint: await temporal.workflow.getHandle(task.id).query<any>('checkpoint') });
  }

  expect(await task.result()).toEqual(plain);
  expect(callsSince(plainCalls.length)).toEqual(plainCalls);
  expect(await task.checkpoint()).toMatchObject({
    status: 'completed',
    seal: { sequence: 5 },
    state: { total: 240_00 },
    queues: { skus: 2 },
    artifacts: { milk: { cents: 120_00 } },
    conversation: ['buying tea', 'buying milk'],
  });
});

test('a pause lets the running steps of a batch finish, and keeps the rest pending with their inputs', async () => {
  const gate = latch();
  const ran: number[] = [];
  const work = tool({ input: z.int(), run: (n) => (ran.push(n), gate.pass()) });
  const batch = Array.from({ length: 40 }, (_, n) => ({ name: `step ${n}`, tool: 'work' as const, input: n }));
  const agent = defineAgent({
    name: 'batch',
    version: 1,
    input: z.null(),
    tools: { work },
    plan: ({ completed }) => (completed['step 0'] ? { done: Object.keys(completed).length } : { steps: batch }),
  });
  const { client } = await rig({ agents: [agent] });
  const task = await client.start(agent, { id: uniqueId(), input: null });
  await until(task, () => ran.length === 32);
  await task.pause({ wait: false });
  gate.open();

  const { pending, completed } = await task.settled();
  expect(completed).toHaveLength(32);
  expect(pending).toMatchObject(batch.slice(32));
  await task.resume();
  expect(await task.result()).toBe(40);
  expect(ran.toSorted((a, b) => a - b)).toEqual([...batch.keys()]);
});

test('pause, resume and pause, sent while no worker runs, leave the task paused', async () => {
  const { shop, buyer } = await buyerAtShop();
  const { client, temporal, startWorker } = await rig();
  const task = await client.start(buyer, { id: uniqueId(), input: TEA.input });
  for (const name of ['pause', 'resume']) await temporal.workflow.getHandle(task.id).signal(name);
  await expect(task.pause()).rejects.toMatchObject({
    code: 'no-worker',
    message: expect.stringContaining('pause is queued'),
  });
  await startWorker([buyer]);

  const { verdicts, status } = await task.settled();
  expect(verdicts?.map(({ command, outcome }) => `${command} ${outcome}`)).toEqual([
    'pause accepted',
    'resume accepted',
    'pause accepted',
  ]);
  expect([status, shop.calls()]).toEqual(['paused', []]);
  await task.resume();
  expect(await task.result()).toEqual(TEA.result);
});

test('a resume sent during the drain waits for the seal', async () => {
  const { task, quoting, raw } = await busyBuyer();
  await task.pause({ wait: false });
  await raw.signal('resume');
  await task.message('processed after the resume');
  expect((await task.checkpoint()).status).toBe('draining');
  quoting.release();
  expect(await task.result()).toEqual(TEA.result);
  expect((await task.checkpoint()).sequence).toBe(2);
});

test('a later pause voids a resume that is waiting', async () => {
  const { task, quoting, raw } = await busyBuyer();
  for (const name of ['pause', 'resume']) await raw.signal(name);
  await task.pause({ wait: false });
  quoting.release();
  const { status, verdicts } = await task.settled();
  expect(status).toBe('paused');
  expect(verdicts).toContainEqual(expect.objectContaining({ command: 'resume', code: 'superseded' }));
  await task.resume();
  expect(await task.result()).toEqual(TEA.result);
});

test('a resume with nothing to lift is refused, and does not undo a later pause', async () => {
  const { task, quoting } = await busyBuyer();
  await expect(task.resume()).rejects.toMatchObject({ code: 'nothing-to-lift' });
  await task.pause({ wait: false });
  quoting.release();
  expect((await task.settled()).status).toBe('paused');
  expect(await task.pause()).toMatchObject({ outcome: 'duplicate' });
  expect((await task.checkpoint()).sequence).toBe(1);
  await task.resume();
  expect(await task.result()).toEqual(TEA.result);
  await expect(task.pause()).rejects.toMatchObject({ code: 'task-ended' });
});

test('a task whose checkpoint the store refuses is never shown as paused, and seals when the store takes it', async () => {
  const { task, quoting, config, shop } = await busyBuyer();
  const db = new Database(config.store);
  onEnd(() => db.close());
  const exec = (sql: string) =>
    until(task, () => {
      try {
        return db.exec(sql);
      } catch {
        return false;
      }
    });
  db.pragma('busy_timeout = 0');
  await exec("CREATE TRIGGER full BEFORE INSERT ON checkpoints BEGIN SELECT RAISE(ABORT, 'disk is full'); END");
  await task.pause({ wait: false });
  quoting.release();

  const stuck = await until(task, ({ problem }) => problem);
  expect(stuck).toMatchObject({
    status: 'draining',
    problem: expect.stringContaining('disk is full'),
    completed: [{ name: 'price tea' }],
  });
  await exec('DROP TRIGGER full');
  expect(await task.settled()).toMatchObject({ status: 'paused', sequence: 1 });
  await task.resume();
  expect(await task.result()).toEqual(TEA.result);
  expect(shop.calls()).toHaveLength(2);
});

test('no signal wedges a task, and each bad one gets a verdict', async () => {
  const { task, temporal } = await pausedBuyer();
  const raw = temporal.workflow.getHandle(task.id);
  const sendBytes = (signalName: string, encoding: string, data: string) =>
    temporal.workflowService.signalWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: task.id },
      signalName,
      input: { payloads: [{ metadata: { encoding: Buffer.from(encoding) }, data: Buffer.from(data) }] },
    });
  await raw.signal('approve');
  await raw.signal('approve', { request: 'req-never', by: 'reviewer' });
  await raw.signal('reject', [1, 2]);
  await raw.signal('resume', { chekpoint: {} });
  await raw.signal('budget', { steps: 1.5 });
  await raw.signal('unpause');
  await raw.signal('message', 'x'.repeat(1_500_000));
  await sendBytes('resume', 'json/plain', '{"by": ');
  await sendBytes('resume', 'made/up', 'x');
  await sendBytes('resume', 'json/plain', `${'['.repeat(50_000)}${']'.repeat(50_000)}`);
  await sendBytes('message', 'json/plain', `${'['.repeat(8000)}${']'.repeat(8000)}`);
  await sendBytes('pause', 'json/plain', '{');

  const { verdicts = [], sequence } = await task.settled();
  const codes = verdicts.slice(1).map(({ command, code, outcome }) => `${command} ${code ?? outcome}`);
  expect(codes.toSorted()).toEqual([
    'approve invalid-command',
    'approve unknown-request',
    'budget invalid-command',
    ...Array(2).fill('message invalid-command'),
    'pause duplicate',
    'reject invalid-command',
    ...Array(4).fill('resume invalid-command'),
    'unpause invalid-command',
  ]);
  expect(verdicts.map(({ message }) => message).join()).toContain('chekpoint');
  expect(sequence).toBe(1);
  await task.resume();
  expect(await task.result()).toEqual(TEA.result);
});

test.each(['the client', 'Temporal'])('a cancel from %s lets the effect finish, and seals', async (source) => {
  const { shop, buyer } = await buyerAtShop();
  const { client, temporal } = await rig({ agents: [buyer] });
  const charging = shop.hooks.hold('after', { kind: 'charge' });
  const task = await client.start(buyer, { id: uniqueId(), input: { skus: ['tea', 'milk'] } });
  const raw = temporal.workflow.getHandle(task.id);
  await charging.reached;
  await (source === 'Temporal' ? raw.cancel() : task.cancel({ by: 'operator', wait: false }));
  await until(task, ({ verdicts }) => verdicts?.length);
  charging.release();

  await expect(task.result()).rejects.toMatchObject({ code: 'task-cancelled' });
  expect(await task.checkpoint()).toMatchObject({
    status: 'cancelled',
    seal: { sequence: 1 },
    completed: [{}, { name: 'buy tea' }],
  });
  expect((await raw.describe()).status.name).toBe('CANCELLED');
  expect(shop.charges()).toHaveLength(1);
});

test('a resume does not stand in for an approval', async () => {
  const { shop, buyer } = await buyerAtShop({ approval: true });
  const { client } = await rig({ agents: [buyer] });
  const task = await client.start(buyer, { id: uniqueId(), input: TEA.input });
  const { request } = await heldFor(task, 'approval');
  await expect(task.resume()).rejects.toMatchObject({ code: 'still-held', message: expect.stringContaining(request) });
  await task.pause();
  await task.approve(request, { by: 'reviewer' });
  expect(await task.settled()).toMatchObject({ status: 'paused', sequence: 3, holds: [{ kind: 'operator' }] });
  expect(shop.charges()).toHaveLength(0);
  await task.resume();
  expect(await task.result()).toEqual(TEA.result);
});
