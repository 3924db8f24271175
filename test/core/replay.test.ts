import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from '@temporalio/worker';
import { createClient } from 'holdpoint/client';
import { workflowBundle } from '../../src/worker/bundle';
import { spawnEntry } from '../support/processes';
import { heldFor, latch, onEnd, rig, uniqueId, until } from '../support/rig';
import { readerAgent } from './replay/agent';

// Whatever is sent to the dead worker reaches the new one 2 s later. So the gaps below set the order in which it gets the
// queries and the workflow task, which no event shows. On a machine too slow to keep that order, the test still passes.
test.each([1, 2])('a history replays when a signal follows queries that ran ahead of it: %i', async (queries) => {
  const { client, config, temporal, env, startWorker } = await rig();
  const reading = latch();
  const agent = readerAgent(() => reading.pass().then(() => 'read'));
  const doomed = spawnEntry('test/core/replay/doomed-worker.ts', [], { env });
  const task = await client.start(agent, { id: uniqueId(), input: null });
  await doomed.waitForLine('reading');
  await doomed.stop('SIGKILL');
  await startWorker([agent]);
  const handle = temporal.workflow.getHandle(task.id);
  const activityId = (await handle.describe()).raw.pendingActivities![0]!.activityId!;

  const first = task
    .checkpoint()
    .then(() => handle.signal('pause'))
    .then(reading.open);
  await sleep(1000);
  // One client sends a task one query at a time.
  const other = createClient({ ...config, client: temporal });
  onEnd(() => other.close());
  const second = queries > 1 ? other.task(task.id).settled() : undefined;
  await sleep(500);
  await temporal.activity.fail({ workflowId: task.id, activityId }, new Error('Lost.'));
  await Promise.all([first, second]);

  await heldFor(task, 'operator');
  await task.resume();
  expect(await task.result()).toBe('read');
  await Worker.runReplayHistory({ workflowBundle: await workflowBundle() }, await handle.fetchHistory(), task.id);
});

test('a query that makes a worker replay a whole history costs no failed workflow task', async () => {
  const reading = latch();
  const agent = readerAgent(() => reading.pass().then(() => 'read'));
  const { client, temporal, worker, startWorker } = await rig({ agents: [agent] });
  const task = await client.start(agent, { id: uniqueId(), input: null });
  const handle = temporal.workflow.getHandle(task.id);
  await reading.reached;
  await handle.signal('pause');
  await until(task, ({ verdicts }) => verdicts?.length);
  reading.open();
  await task.settled();
  // A sealed task's last workflow task was for a step's reply. This makes it one with a local activity.
  await task.pause();
  await worker!.shutdown();
  await startWorker([agent]);

  expect(await handle.query('checkpoint')).toMatchObject({ status: 'paused' });
  await task.resume();
  expect(await task.result()).toBe('read');
  const { events } = await handle.fetchHistory();
  expect(
    events!.filter((event) => event.workflowTaskFailedEventAttributes?.failure?.message?.includes('ran ahead')),
  ).toEqual([]);
});
