import { NativeConnection, Worker } from '@temporalio/worker';
import { runsOf } from '../../bench/runs';
import { newTask } from '../../src/engine/task/create';
import { startDevServer } from '../../src/dev-server';
import { liveTasks } from '../../src/store/task-pages';
import { workflowBundle } from '../../src/worker/bundle';
import { encryption } from '../support/codec';
import { eventually, heldFor, onEnd, rig, STORES, uniqueId } from '../support/rig';
import { sharedTemporalAddress } from '../support/shared-servers';
import { crew } from './crew';

test.each(STORES)(
  'paging gives each live task once, oldest first, however many share a millisecond (%s)',
  async (kind) => {
    const store = await (await rig({ kind })).openStore();
    const statuses = ['running', 'paused', 'running', 'completed', 'running', 'draining'] as const;
    const tasks = Array.from({ length: 1500 }, (_, n) => {
      const task = newTask(`task-${n}`, 'queue', { agent: 'sender' }, undefined, n < 40 ? 1 : Math.floor(n / 7));
      task.head.status = statuses[n % statuses.length]!;
      return task;
    });
    await store.write({ gate: 'shared' }, (db) => tasks.forEach((task) => db.tasks.put(task)));

    const seen = [];
    for await (const task of liveTasks(store)) seen.push(task);
    const live = tasks.filter(({ head }) => head.status !== 'completed');
    expect(seen.map(({ created }) => created)).toEqual(live.map(({ created }) => created));
    expect(seen.map(({ head }) => head.task).sort()).toEqual(live.map(({ head }) => head.task).sort());
  },
);

test("a hold's workflow continues as new while paused and in a release, and keeps its reason from the history", async () => {
  const server = await startDevServer({ dynamicConfig: { 'limit.historyCount.suggestContinueAsNew': 12 } });
  onEnd(server.stop);
  const { agent, sent } = crew();
  const { client, temporal } = await rig({ agents: [agent], address: server.address, codecs: [encryption()] });
  const { workflow } = await client.fleet.pause('deploy', { reason: 'marker-secret' });
  const tasks = [];
  // One at a time, since a gradual release lets tasks of the same millisecond go together.
  for (let n = 0; n < 3; n++) {
    const task = await client.start(agent, { id: uniqueId(), input: { items: 1 } });
    await heldFor(task, 'fleet');
    tasks.push(task);
  }
  const hold = temporal.workflow.getHandle(workflow);
  async function wakeUntilNewRun() {
    const before = (await runsOf(temporal, workflow)).length;
    await eventually(
      () => hold.signal('wake').then(() => runsOf(temporal, workflow)),
      (runs) => runs.length > before,
    );
  }
  await wakeUntilNewRun();

  // So slow that the release cannot end before its history is long.
  await hold.signal('resume', { rate: 0.001 });
  await tasks[0]!.result();
  await wakeUntilNewRun();
  expect(sent).toHaveLength(1);

  await hold.signal('resume');
  expect(await hold.result()).toMatchObject({ state: 'released', reason: 'marker-secret' });
  await Promise.all(tasks.map((task) => task.result()));
  expect(sent).toHaveLength(3);
  const { events } = await hold.fetchHistory();
  const text = JSON.stringify(events, (_, value) =>
    typeof value === 'string' ? [value, Buffer.from(value, 'base64').toString()].join() : value,
  );
  expect(text).not.toContain('marker-secret');
});

test.each([false, true])('a large pass wakes every task, and is shared unless 0.1.0 is there (%s)', async (older) => {
  const { client, temporal, config, openStore, startWorker } = await rig();
  const connection = await NativeConnection.connect({ address: sharedTemporalAddress() });
  onEnd(() => connection.close());
  const woken = new Set<unknown>();
  let failures = 1;
  // The tasks have records and no workflows, and one wake fails.
  jest.spyOn(connection.workflowService, 'signalWorkflowExecution').mockImplementation((async (request: any) => {
    const id = request.workflowExecution.workflowId;
    if (id === 'task-150' && failures-- > 0) throw new Error('Lost.');
    woken.add(id);
    return {};
  }) as never);
  await startWorker([crew().agent], { temporal: { connection } });
  const tasks = Array.from({ length: 1500 }, (_, n) =>
    newTask(`task-${n}`, config.taskQueue, { agent: 'sender' }, undefined, n + 1),
  );
  const store = await openStore();
  await store.write({ gate: 'shared' }, (db) => {
    for (const task of tasks) db.tasks.put(task);
    if (older) db.workers.put({ id: 'older', taskQueue: 'another', agents: [], until: db.now + 600_000 });
  });

  const { workflow } = await client.fleet.pause('deploy', { wait: false });
  const hold = temporal.workflow.getHandle(workflow);
  await eventually(
    () => hold.query<{ held?: number }>('status'),
    ({ held }) => held === tasks.length,
  );
  expect(woken.size).toBe(tasks.length);
  await eventually(
    () => runsOf(temporal, workflow),
    ({ length }) => length === (older ? 1 : 2),
  );
  await hold.terminate();
  const { runId, raw } = await hold.describe();
  const ids = new Set([raw.workflowExecutionInfo!.firstRunId!, runId]);
  const runs = await Promise.all([...ids].map((id) => temporal.workflow.getHandle(workflow, id).fetchHistory()));
  const shared = runs.map((run) => JSON.stringify(run).includes('holdpointFleetWake'));
  // The run that goes on is one that 0.1.0 could replay.
  expect(shared).toEqual(older ? [false] : [true, false]);
  for (const run of runs) await Worker.runReplayHistory({ workflowBundle: await workflowBundle() }, run, workflow);
});
