import { createClient } from 'holdpoint/client';
import { WorkflowFailedError } from '@temporalio/client';
import { eventually, heldFor, rig, STORES, uniqueId, until } from '../support/rig';
import { crew, startMany } from './crew';

/** A hold with `size` tasks sealed under it before their first step. */
async function heldFleet(size: number, options: Parameters<typeof rig>[0] = {}, version = 1) {
  const made = crew({ version });
  const parts = await rig({ agents: [made.agent], ...options });
  await parts.client.fleet.pause('deploy');
  const tasks = await startMany(parts.client, made.agent, size, 1);
  await Promise.all(tasks.map((task) => heldFor(task, 'fleet')));
  return { ...made, ...parts, tasks };
}

test.each(STORES)('a damaged checkpoint is refused and reported, and the rest go on (%s)', async (kind) => {
  const { client, tasks, sent, openStore } = await heldFleet(3, { kind });
  const [damaged, ...rest] = tasks;
  const copy = await damaged!.checkpoint();
  const store = await openStore();
  await store.write({ gate: 'shared' }, (db) => db.checkpoints.delete({ task: damaged!.id }));

  const status = await client.fleet.resume('deploy');
  expect(status).toMatchObject({ resumed: 2, refused: [{ task: damaged!.id, code: 'checkpoint-missing' }] });
  await Promise.all(rest.map((task) => task.result()));
  expect([sent.length, (await damaged!.checkpoint()).status]).toEqual([2, 'paused']);
  const report = await client.fleet.report('deploy');
  expect(report).toMatchObject({ ok: false, tasks: { held: 3, resumed: 2, refused: 1 } });
  expect(client.fleet.markdown(report)).toContain('- [ ] Checkpoints validated: 2 of 3');
  expect(await client.fleet.list()).toMatchObject([{ name: 'deploy', state: 'released' }]);

  // A later hold must neither wait for it nor keep quiet about it.
  await client.fleet.pause('later');
  expect((await client.fleet.resume('later')).refused).toMatchObject([{ task: damaged!.id }]);

  await damaged!.resume({ checkpoint: copy });
  expect(await damaged!.result()).toBe(1);
  expect((await client.fleet.report('deploy')).ok).toBe(true);
});

test('tasks refused on old code go on when the resume is repeated on the right code', async () => {
  const { client, tasks, agent, sent, worker, startWorker } = await heldFleet(2, {}, 2);
  await worker!.shutdown();
  const old = await startWorker([crew({ version: 1 }).agent]);
  const { refused } = await client.fleet.resume('deploy');
  expect(refused.map(({ code }) => code)).toEqual(['agent-incompatible', 'agent-incompatible']);

  await old.shutdown();
  await startWorker([agent]);
  expect(await client.fleet.resume('deploy')).toMatchObject({ resumed: 2, refused: [] });
  await Promise.all(tasks.map((task) => task.result()));
  expect(sent).toHaveLength(2);
});

test('of two holds that overlap, each is lifted by its own resume', async () => {
  const { client, tasks, sent } = await heldFleet(2);
  await client.fleet.pause('incident', { agent: 'sender' });
  await client.fleet.resume('deploy');
  for (const task of tasks)
    expect(
      await until(task, ({ holds }) => !holds.some((hold) => hold.kind === 'fleet' && hold.name === 'deploy')),
    ).toMatchObject({ status: 'paused', holds: [{ name: 'incident' }] });
  expect(sent).toHaveLength(0);
  await client.fleet.resume('incident');
  await Promise.all(tasks.map((task) => task.result()));
});

test('the gate sets the pace of a gradual release, which outlives its client and its worker', async () => {
  const { client, config, temporal, tasks, agent, sent, worker, startWorker } = await heldFleet(6);
  await worker!.shutdown();
  const began = Date.now();
  const terminal = createClient({ ...config, client: temporal });
  await terminal.fleet.resume('deploy', { rate: 4, wait: false });
  await terminal.close();
  // Woken all at once, as an approval or a timer might wake them.
  await Promise.all(tasks.map(({ id }) => temporal.workflow.getHandle(id).signal('wake')));
  await startWorker([agent]);
  await Promise.all(tasks.map((task) => task.result()));

  expect(sent).toHaveLength(6);
  const created = new Map((await client.list()).map(({ task, created }) => [task, created]));
  // Tasks created in one millisecond go together.
  const ahead = (task: string) => [...created.values()].filter((time) => time < created.get(task)!).length;
  for (const { task, at } of sent) expect(at - began).toBeGreaterThanOrEqual(ahead(task) * 250 - 200);
});

test('a second resume changes the rate, and tasks started meanwhile do not queue', async () => {
  const { client, tasks, agent, sent } = await heldFleet(3);
  const held = await client.list();
  // Tasks created in one millisecond go together.
  const oldest = held.filter(({ created }) => created === held.at(-1)!.created);
  await client.fleet.resume('deploy', { rate: 0.001, wait: false });
  await Promise.all(oldest.map(({ task }) => client.task(task).result()));
  const [later] = await startMany(client, agent, 1, 1);
  await later!.result();
  expect(sent).toHaveLength(1 + oldest.length);
  await client.fleet.resume('deploy');
  await Promise.all(tasks.map((task) => task.result()));
});

test('a resume also lets go the tasks of an earlier hold of its name that was still releasing', async () => {
  const { client, temporal, tasks, agent, sent } = await heldFleet(2);
  const [last] = await startMany(client, agent, 1, 1);
  await heldFor(last!, 'fleet');
  const { workflow } = await client.fleet.resume('deploy', { rate: 0.001, wait: false });
  await Promise.race(tasks.map((task) => task.result()));
  await temporal.workflow.getHandle(workflow).terminate();
  await client.fleet.pause('deploy');
  await client.fleet.resume('deploy');
  expect(await client.fleet.list()).toEqual([]);
  await Promise.all([...tasks, last!].map((task) => task.result()));
  expect(sent).toHaveLength(3);
});

test('pause, resume and pause with no worker leave the tasks held', async () => {
  const { client, tasks, agent, sent, worker, startWorker } = await heldFleet(1);
  await worker!.shutdown();
  await client.fleet.resume('deploy', { wait: false });
  const { id } = await client.fleet.pause('deploy');
  await startWorker([agent]);
  await eventually(
    () => tasks[0]!.checkpoint(),
    ({ holds }) => holds.length === 1 && holds[0]!.kind === 'fleet' && holds[0]!.id === id,
  );
  expect(sent).toHaveLength(0);
  await client.fleet.resume('deploy');
  expect(await tasks[0]!.result()).toBe(1);
});

test("a resume works after the hold's workflow was terminated, on whichever task queue has a worker", async () => {
  const { client, temporal, tasks, agent, worker, startWorker } = await heldFleet(1);
  await temporal.workflow.getHandle((await client.fleet.status('deploy')).workflow).terminate();
  await client.fleet.resume('deploy');
  expect(await tasks[0]!.result()).toBe(1);

  await client.fleet.pause('deploy');
  await worker!.shutdown();
  await startWorker([agent], { taskQueue: uniqueId('queue') });
  expect(await client.fleet.resume('deploy')).toMatchObject({ state: 'released' });
});

describe('from the Temporal UI', () => {
  test('one workflow pauses and resumes the fleet, and no signal wedges it', async () => {
    const { agent, sent } = crew();
    const { client, temporal, config } = await rig({ agents: [agent] });
    const [workflowId, { taskQueue }] = [uniqueId('incident'), config];
    const hold = await temporal.workflow.start('fleetHold', { workflowId, taskQueue });
    const status = () => hold.query<{ state?: string; refusal?: string; sealed?: number }>('status');
    await eventually(status, ({ state }) => state === 'paused');
    const [task] = await startMany(client, agent, 1, 1);
    await heldFor(task!, 'fleet');
    expect(await client.fleet.status(workflowId)).toMatchObject({ workflow: workflowId, selector: {}, sealed: 1 });

    const bad: [string, unknown, string][] = [
      ['resume', { rate: 'fast' }, 'resume.rate'],
      ['[go](http://example.com)', null, 'no signal'],
      ['resume', 'x'.repeat(20_000), 'too long'],
      ['resume', [1], 'expected object'],
    ];
    for (const [name, input, why] of bad) {
      await hold.signal(name, input);
      await eventually(status, ({ refusal, sealed }) => refusal?.includes(why) && sealed === 1);
    }
    const { currentDetails } = await eventually(() =>
      hold.query<{ currentDetails: string }>('__temporal_workflow_metadata'),
    );
    expect(currentDetails).toMatch(/Paused.*1 of 1 tasks sealed/s);
    expect(sent).toHaveLength(0);

    await hold.signal('resume', { by: 'operator', rate: 10 });
    expect(await hold.result()).toMatchObject({ name: workflowId, state: 'released', refused: 0 });
    expect(await task!.result()).toBe(1);
    expect((await client.fleet.report(workflowId)).release).toMatchObject({ by: 'operator', rate: 10 });
  });

  test('a misspelt selector fails the workflow with the reason, and holds nothing', async () => {
    const { client, temporal, config } = await rig({ agents: [crew().agent] });
    const options = { workflowId: uniqueId(), taskQueue: config.taskQueue, args: [{ agnet: 'sender' }] };
    const failure = await temporal.workflow.execute('fleetHold', options).catch((error: unknown) => error);
    expect(failure).toBeInstanceOf(WorkflowFailedError);
    expect((failure as Error).cause).toMatchObject({
      type: 'invalid-input',
      message: expect.stringContaining('agnet'),
    });
    expect(await client.fleet.list()).toEqual([]);
  });

  test("a workflow started for a hold in force takes it over, and gets no other hold's resume", async () => {
    const { client, temporal, config, tasks, sent } = await heldFleet(1);
    const first = temporal.workflow.getHandle((await client.fleet.status('deploy')).workflow);
    const options = { workflowId: uniqueId(), taskQueue: config.taskQueue };
    const second = await temporal.workflow.start('fleetHold', { ...options, args: [{ name: 'deploy' }] });
    expect(await first.result()).toMatchObject({ movedTo: options.workflowId });

    await second.terminate();
    const third = await temporal.workflow.start('fleetHold', { ...options, args: [{ name: 'incident' }] });
    await eventually(
      () => third.query<{ state?: string }>('status'),
      ({ state }) => state === 'paused',
    );
    await client.fleet.resume('deploy');
    expect([sent, (await client.fleet.status('incident')).state]).toEqual([[], 'paused']);
    await third.signal('resume');
    expect(await tasks[0]!.result()).toBe(1);
  });
});
