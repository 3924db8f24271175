import { once } from 'node:events';
import { defineAgent, NotApplied, type Notice } from 'holdpoint';
import { createClient } from 'holdpoint/client';
import { z } from 'zod';
import { startDevServer } from '../../src/dev-server';
import { eventually, heldFor, onEnd, rig, uniqueId, until } from '../support/rig';
import { busyCrew, crew, startMany } from './crew';

test.each([
  ['sqlite', 200, 10],
  ['postgres', 5, 2],
] as const)(
  'a fleet drains, holds later tasks, and resumes all but the one paused by hand (%s, %i tasks)',
  async (kind, size, more) => {
    const { agent, sent, busy, open, itemsOf } = busyCrew(size);
    const all = size + more;
    const notices: Notice[] = [];
    const { client } = await rig({ kind, agents: [agent], notifiers: [(notice) => void notices.push(notice)] });
    const first = await startMany(client, agent, size);
    await busy;
    const [byHand, ...rest] = first;
    const handPause = byHand!.pause({ by: 'reviewer' });

    const gate = await client.fleet.pause('deploy', { by: 'operator', reason: 'release 7', wait: false });
    expect(gate).toMatchObject({ name: 'deploy', matches: true });
    const draining = await client.fleet.status('deploy');
    expect(draining).toMatchObject({ state: 'draining', tasks: size, sealed: 0, inFlight: size });
    expect(draining.stragglers[0]).toMatchObject({ needs: 'steps', running: [{ step: 'send-0', tool: 'send' }] });
    await until(rest[0]!, ({ status }) => status === 'draining');
    const later = await startMany(client, agent, more);
    await Promise.all(later.map((task) => heldFor(task, 'fleet')));
    const paused = await client.fleet.pause('deploy', { onProgress: open });
    await handPause;

    expect(paused).toMatchObject({
      id: draining.id,
      state: 'paused',
      by: 'operator',
      tasks: all,
      sealed: all,
      inFlight: 0,
    });
    expect(sent).toHaveLength(size);
    await expect(rest[0]!.resume()).rejects.toMatchObject({ code: 'still-held' });
    expect((await client.fleet.list()).map(({ name }) => name)).toEqual(['deploy']);

    const resumed = await client.fleet.resume('deploy', { by: 'operator' });
    expect(resumed).toMatchObject({ state: 'released', tasks: all, resumed: all, refused: [], stragglers: [] });
    await Promise.all([...rest, ...later].map((task) => task.result()));
    expect(await until(byHand!, ({ holds }) => holds.length < 2)).toMatchObject({
      status: 'paused',
      holds: [{ kind: 'operator', by: 'reviewer' }],
    });
    await byHand!.resume();
    await byHand!.result();
    for (const { id } of [...first, ...later]) expect(itemsOf(id)).toEqual([0, 1]);

    const report = await client.fleet.report('deploy');
    expect(report).toMatchObject({ ok: true, reason: 'release 7', tasks: { held: all, resumed: all } });
    expect(report.checks.checkpointsValidated.checked).toBe(all);
    expect(report.slowest).toHaveLength(Math.min(size, 10));
    expect(report.times.total).toBeGreaterThan(report.times.drain!);
    expect(await client.fleet.list()).toEqual([]);
    expect(await client.fleet.list({ released: 1 })).toMatchObject([{ name: 'deploy', state: 'released' }]);

    await eventually(
      async () => notices,
      () => notices.some(({ type }) => type === 'fleet-resumed'),
    );
    expect(notices.filter(({ type }) => type !== 'refused')).toMatchObject([
      { type: 'fleet-paused', name: 'deploy', by: 'operator', reason: 'release 7' },
      { type: 'fleet-resumed', name: 'deploy', tasks: all, subject: notices[0]!.subject },
    ]);
  },
);

test('with no worker the gate closes at once, stops a task in a retry loop, and the wait says why it cannot end', async () => {
  let down = true;
  const { agent, sent } = crew({
    retry: { attempts: 1000, backoff: '20ms', maxBackoff: '20ms' },
    during: () => (down ? Promise.reject(new NotApplied('503')) : undefined),
  });
  const { client, worker, startWorker } = await rig({ agents: [agent] });
  const [retrying] = await startMany(client, agent, 1, 1);
  await until(retrying!, () => sent.length >= 2);
  await worker!.shutdown();
  const before = sent.length;

  const refusal = client.fleet.pause('incident');
  await expect(refusal).rejects.toMatchObject({ code: 'no-worker', message: expect.stringContaining('is closed') });
  expect((await client.fleet.status('incident')).stragglers).toMatchObject([{ task: retrying!.id, needs: 'worker' }]);
  const [later] = await startMany(client, agent, 1, 1);
  await startWorker([agent]);
  await Promise.all([heldFor(retrying!, 'fleet'), heldFor(later!, 'fleet')]);
  expect(sent).toHaveLength(before);

  down = false;
  await client.fleet.resume('incident');
  expect(await Promise.all([retrying!.result(), later!.result()])).toEqual([1, 1]);
  expect(sent).toHaveLength(before + 2);
});

test('a selector that matches nothing holds later tasks that match, on any task queue, and no others', async () => {
  const [sender, other] = [crew(), crew({ name: 'other' })];
  const { client, config, temporal, startWorker } = await rig({ agents: [sender.agent, other.agent] });
  const elsewhere = createClient({ ...config, taskQueue: uniqueId('queue'), client: temporal });
  onEnd(() => elsewhere.close());
  const selector = { agent: 'sender', tags: ['eu', 'paid'] };

  expect(await client.fleet.preview('eu', selector)).toEqual([]);
  await expect(client.fleet.status('eu')).rejects.toMatchObject({ code: 'unknown-fleet' });
  // No worker serves this client's own task queue.
  expect(await elsewhere.fleet.pause('eu', selector)).toMatchObject({ state: 'paused', tasks: 0 });
  const taskQueue = uniqueId('queue');
  await startWorker([sender.agent], { taskQueue });
  const remote = createClient({ ...config, taskQueue, client: temporal });
  onEnd(() => remote.close());
  const held = [
    ...(await startMany(client, sender.agent, 1, 1, ['paid', 'eu', 'x'])),
    ...(await startMany(remote, sender.agent, 1, 1, selector.tags)),
  ];
  const free = [
    ...(await startMany(client, sender.agent, 1, 1, ['eu'])),
    ...(await startMany(client, other.agent, 1, 1, selector.tags)),
  ];
  await Promise.all([...free.map((task) => task.result()), ...held.map((task) => heldFor(task, 'fleet'))]);
  expect(sender.sent).toHaveLength(1);
  expect(await client.fleet.preview('another', { tags: ['x'] })).toMatchObject([
    { task: held[0]!.id, status: 'paused' },
  ]);

  await expect(client.fleet.pause('eu', { agent: 'other' })).rejects.toMatchObject({ code: 'fleet-conflict' });
  expect(await client.fleet.pause('eu', { agent: 'sender', tags: ['paid', 'eu'] })).toMatchObject({ tasks: 2 });
  await elsewhere.fleet.resume('eu');
  await Promise.all(held.map((task) => task.result()));
});

test('a task whose workflow was terminated is named, and the pause succeeds once it is restored', async () => {
  const waiter = defineAgent({
    name: 'waiter',
    version: 1,
    input: z.null(),
    tools: {},
    plan: ({ messages }) => (messages.length > 0 ? { done: 'read' } : { wait: { message: true } }),
  });
  const { client, temporal } = await rig({ agents: [waiter] });
  const [idle, lost] = await Promise.all([1, 2].map(() => client.start(waiter, { id: uniqueId(), input: null })));
  await Promise.all([idle!, lost!].map((task) => until(task, ({ wait }) => wait)));
  await temporal.workflow.getHandle(lost!.id).terminate();

  await expect(client.fleet.pause('deploy')).rejects.toMatchObject({
    code: 'task-closed',
    message: expect.stringContaining(lost!.id),
  });
  await client.restore(lost!.id);
  expect(await client.fleet.pause('deploy')).toMatchObject({ state: 'paused', sealed: 2 });

  await temporal.workflow.getHandle(lost!.id).terminate();
  const status = await client.fleet.resume('deploy');
  expect(status).toMatchObject({ state: 'released', resumed: 1, stragglers: [{ task: lost!.id, needs: 'restore' }] });
  expect((await client.fleet.report('deploy')).ok).toBe(false);
  await idle!.message('go');
  expect(await idle!.result()).toBe('read');
});

test('a repeated pause can set a deadline, and the effect that it aborts is reported as in doubt', async () => {
  const { agent, sent } = crew({ during: ({ signal }) => once(signal, 'abort').then(() => signal.throwIfAborted()) });
  const { client } = await rig({ agents: [agent] });
  const [task] = await startMany(client, agent, 1, 1);
  await until(task!, () => sent.length > 0);

  await expect(client.fleet.pause('deploy', { timeout: '50ms' })).rejects.toMatchObject({
    code: 'timeout',
    message: expect.stringContaining(`${task!.id} (send-0)`),
  });
  await until(task!, ({ status }) => status === 'draining');
  expect(await client.fleet.pause('deploy', { deadline: 0 })).toMatchObject({ state: 'paused', inDoubt: [task!.id] });
  await client.fleet.resume('deploy');
  const { ok, checks } = await client.fleet.report('deploy');
  expect([ok, checks.doubtsOpen.failures]).toMatchObject([false, [{ task: task!.id, step: 'send-0' }]]);

  await task!.resolve((await heldFor(task!, 'in-doubt')).request, { by: 'operator', applied: true, result: 0 });
  await task!.result();
  expect(sent).toHaveLength(1);
  expect((await client.fleet.report('deploy')).ok).toBe(true);
});

test("a hold on a parent's agent holds its child, and an approval does not open the gate", async () => {
  const { agent: child, sent } = crew({ approval: true });
  const parent = defineAgent({
    name: 'parent',
    version: 1,
    input: z.null(),
    tools: { child },
    plan: ({ results }) =>
      results.job ? { done: 'both' } : { steps: [{ name: 'job', tool: 'child', input: { items: 1 } }] },
  });
  const { client } = await rig({ agents: [parent] });
  const task = await client.start(parent, { id: uniqueId(), input: null });
  const { request } = await heldFor(task, 'approval');

  expect(await client.fleet.pause('deploy', { agent: 'parent' })).toMatchObject({ tasks: 2, sealed: 2 });
  await task.approve(request, { by: 'reviewer' });
  await client.fleet.pause('deploy', { agent: 'parent' });
  expect(sent).toHaveLength(0);
  await client.fleet.resume('deploy', { rate: 20 });
  expect(await task.result()).toBe('both');
  expect(sent).toHaveLength(1);
  expect((await client.fleet.report('deploy')).ok).toBe(true);
});

test('a pause that is resumed while it drains does not report success', async () => {
  const { agent, busy, open } = busyCrew(1);
  const { client } = await rig({ agents: [agent] });
  const [task] = await startMany(client, agent, 1);
  await busy;
  let resuming: Promise<unknown> | undefined;
  const pausing = client.fleet.pause('deploy', { onProgress: () => void (resuming ??= client.fleet.resume('deploy')) });
  await expect(pausing).rejects.toMatchObject({ code: 'superseded' });
  await resuming;
  open();
  expect(await task!.result()).toBe(2);
});

test("a store that the namespace's tasks do not use is refused, and so are bad options", async () => {
  const { agent } = crew({ approval: true });
  const { client, temporal, config } = await rig({ agents: [agent] });
  const [task] = await startMany(client, agent, 1);
  await heldFor(task!, 'approval');
  const listed = async () => {
    for await (const { memo } of temporal.workflow.list({ query: `WorkflowId = '${task!.id}'` })) return memo;
  };
  await eventually(listed, (memo) => memo?.holdpointStore);

  for (const taskQueue of [config.taskQueue, uniqueId('queue')]) {
    const wrong = await rig({ taskQueue });
    await expect(wrong.client.fleet.pause('deploy')).rejects.toMatchObject({ code: 'no-store' });
    const store = await wrong.openStore();
    const { fleet } = wrong.client;
    for (const command of [() => fleet.pause('deploy'), () => fleet.resume('deploy'), () => fleet.list()])
      await expect(command()).rejects.toMatchObject({ code: 'wrong-store' });
    expect(await store.read((db) => db.fleets.find())).toEqual([]);
  }

  for (const options of [{ tag: 'eu' }, { deadline: '30' }, { agent: '' }, { timeout: -1 }])
    await expect(client.fleet.pause('deploy', options as object)).rejects.toMatchObject({ code: 'invalid-command' });
  await expect(client.fleet.pause('')).rejects.toMatchObject({ code: 'invalid-command' });
  await expect(client.fleet.resume('deploy', { rate: 0 })).rejects.toMatchObject({ code: 'invalid-command' });
  await expect(client.fleet.resume('deploy')).rejects.toMatchObject({ code: 'unknown-fleet' });
  expect(await client.fleet.list()).toEqual([]);
});

test('the gate closes when Temporal cannot be reached, and the error says so', async () => {
  const { agent, sent, busy, open } = busyCrew(1);
  const { client, config } = await rig({ agents: [agent] });
  const [task] = await startMany(client, agent, 1);
  await busy;
  const stopped = await startDevServer();
  await stopped.stop();
  process.env.TEMPORAL_ADDRESS = stopped.address;
  onEnd(() => delete process.env.TEMPORAL_ADDRESS);
  const cutOff = createClient(config);
  onEnd(() => cutOff.close());

  await expect(cutOff.fleet.pause('incident')).rejects.toMatchObject({
    code: 'no-server',
    message: expect.stringContaining('is closed'),
  });
  open();
  await heldFor(task!, 'fleet');
  expect(sent).toHaveLength(1);
  await client.fleet.resume('incident');
  expect(await task!.result()).toBe(2);
});
