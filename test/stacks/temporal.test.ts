import { once } from 'node:events';
import { Client, Connection } from '@temporalio/client';
import { SimplePlugin } from '@temporalio/plugin';
import { NativeConnection, Worker } from '@temporalio/worker';
import { defineAgent, tool } from 'holdpoint';
import { createClient } from 'holdpoint/client';
import { withHoldpoint } from 'holdpoint/worker';
import { z } from 'zod';
import { Link } from '../../src/client/link';
import { startDevServer } from '../../src/dev-server';
import { workflowBundle } from '../../src/worker/bundle';
import { buyerAtShop, pausedBuyer, TEA } from '../core/buyer';
import { eventually, latch, logged, onEnd, rig, uniqueId } from '../support/rig';

const stamp = require.resolve('./fixtures/stamp');

test("the configuration's interceptors and plugins reach the client, its connection, the workflows and the activities", async () => {
  const seen = new Set<string>();
  const starts: string[] = [];
  const interceptors = {
    client: { workflow: [{ startWithDetails: (input, next) => (starts.push(input.workflowType), next(input)) }] },
    activity: [
      () => ({
        inbound: { execute: (input, next) => (input.headers.stamp && seen.add('workflow and activity'), next(input)) },
      }),
    ],
    workflowModules: [stamp],
  };
  const { buyer } = await buyerAtShop();
  const plugin = {
    name: 'address',
    configureConnection: (options) => (seen.add('connection'), { ...options, address: env.TEMPORAL_ADDRESS }),
    runWorker: (worker, next) => (seen.add('worker'), next(worker)),
  };
  // A build id alone is not Worker Versioning, and Temporal would refuse a workflow that declared a behaviour.
  const workerDeploymentOptions = {
    version: { deploymentName: 'shop', buildId: 'one' },
    useWorkerVersioning: false,
  } as const;
  const { config, env } = await rig({ agents: [buyer], interceptors, plugins: [plugin], workerDeploymentOptions });
  const client = createClient(config);
  onEnd(() => client.close());
  const task = await client.start(buyer, { id: uniqueId(), input: TEA.input });
  expect(await task.result()).toEqual(TEA.result);
  expect([starts, [...seen].sort()]).toEqual([['agentTask'], ['connection', 'worker', 'workflow and activity']]);
});

test("a client that is passed in gets the configuration's failure converter", async () => {
  const failureConverterPath = require.resolve('./fixtures/failures');
  const link = new Link({ client: new Client({ connection: Connection.lazy() }), failureConverterPath });
  const { failureConverter, payloadConverter } = (await link.temporal()).options.loadedDataConverter;
  expect(failureConverter.errorToFailure(new Error('secret'), payloadConverter).message).toBe('Encoded failure');
});

test("a plugin that would take the place of holdpoint's workflows is refused", async () => {
  const { startWorker } = await rig({ plugins: [new SimplePlugin({ name: 'theirs', workflowsPath: stamp })] });
  await expect(startWorker([])).rejects.toThrow(/A plugin has put its own workflows/);
});

test("beside a company's activities, their heartbeats are left alone, and a pause's deadline still aborts at once", async () => {
  const running = latch();
  const wait = tool({
    input: z.null(),
    run: (_, { signal }) => (
      void running.pass(),
      once(signal, 'abort').then(() => Promise.reject(new Error('Aborted.')))
    ),
  });
  const waiter = defineAgent({
    name: 'waiter',
    version: 1,
    input: z.null(),
    tools: { wait },
    run: ({ step }) => step('wait', wait, null),
  });
  const plugins = [new SimplePlugin({ name: 'stamps', workerInterceptors: { workflowModules: [stamp] } })];
  const { client, config, env } = await rig({ heartbeatTimeout: '1h', plugins });
  const connection = await NativeConnection.connect({ address: env.TEMPORAL_ADDRESS });
  const theirs = {
    connection,
    taskQueue: config.taskQueue,
    workflowBundle: await workflowBundle(),
    activities: { own: async () => 1 },
  };
  const attached = await withHoldpoint(theirs, { ...config, agents: [waiter] });
  expect(Object.keys(attached.options).filter((name) => /heartbeat/i.test(name))).toEqual([]);
  await logged('The workflow bundle lacks these interceptors', 'stamp.ts');
  // Through this throttle, the abort would never come.
  const worker = await Worker.create({ ...attached.options, maxHeartbeatThrottleInterval: '1h' });
  onEnd(() => attached.close().then(() => connection.close()));
  await worker.runUntil(async () => {
    const task = await client.start(waiter, { id: uniqueId(), input: null });
    await running.reached;
    await task.pause({ deadline: 1 });
    expect(await task.checkpoint()).toMatchObject({ status: 'paused', pending: [{ interrupted: true }] });
  });
});

test('a task whose workflow was deleted points to restore, which takes it up', async () => {
  const { task, client, temporal } = await pausedBuyer();
  await temporal.workflowService.deleteWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: task.id },
  });
  await eventually(() =>
    temporal.workflow
      .getHandle(task.id)
      .describe()
      .then(
        () => false,
        () => true,
      ),
  );
  for (const command of [() => task.pause(), () => task.resume(), () => task.result()])
    await expect(command()).rejects.toThrow(`holdpoint restore ${task.id}`);
  await expect(client.task('never-started').pause()).rejects.toThrow('has no task never-started');
  const restored = await client.restore(task.id);
  await restored.resume({ checkpoint: (await restored.settled()).seal });
  expect(await restored.result()).toEqual(TEA.result);
});

test("under Temporal's own pause, a command says what to do, and is taken when that is lifted", async () => {
  const server = await startDevServer({ dynamicConfig: { 'frontend.WorkflowPauseEnabled': true } });
  onEnd(server.stop);
  const { task, client, temporal } = await pausedBuyer({ address: server.address });
  const run = () => ({ namespace: 'default', workflowId: task.id, identity: 'operator', requestId: uniqueId() });
  await temporal.workflowService.pauseWorkflowExecution(run());
  await expect(task.resume()).rejects.toThrow(/Temporal's own pause.*resume is queued.*temporal workflow unpause/);
  await expect(client.restore(task.id)).rejects.toThrow('temporal workflow unpause');
  expect((await task.checkpoint()).status).toBe('paused');
  await temporal.workflowService.unpauseWorkflowExecution(run());
  expect(await task.result()).toEqual(TEA.result);
});
