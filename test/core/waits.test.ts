import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection, type ConnectionOptions } from '@temporalio/client';
import { defineAgent, effect } from 'holdpoint';
import { createClient } from 'holdpoint/client';
import { z } from 'zod';
import { eventually, latch, onEnd, rig, scratchFolder, STORES, uniqueId, until } from '../support/rig';
import { sharedTemporalAddress } from '../support/shared-servers';

// What a client that waits costs in calls to Temporal, which Temporal Cloud bills and limits.

type Interceptor = NonNullable<ConnectionOptions['interceptors']>[number];
const RATE_LIMIT = { code: 8, details: 'namespace rate limit exceeded' };

/** A task in the middle of a step, which then waits for messages, and a second client whose calls are counted. */
async function stepping({ kind, hasStore = true }: { kind?: (typeof STORES)[number]; hasStore?: boolean } = {}) {
  const step = latch();
  const agent = defineAgent({
    name: 'stepper',
    version: 1,
    input: z.boolean(),
    tools: { step: effect({ input: z.null(), run: step.pass }) },
    plan: ({ input: ends, completed }) =>
      !completed.step
        ? { steps: [{ name: 'step', tool: 'step', input: null }] }
        : ends
          ? { done: null }
          : { wait: { for: '1h' } },
  });
  const made = await rig({ agents: [agent], kind });
  const wire = { calls: [] as string[], limited: 0, querying: 0, mostQueries: 0 };
  const counting: Interceptor = (options, nextCall) => {
    const method = options.method_definition.path.replace(/.*\//, '');
    const isQuery = method === 'QueryWorkflow';
    const isRefused = isQuery && wire.limited-- > 0;
    wire.calls.push(method);
    if (isQuery) wire.mostQueries = Math.max(wire.mostQueries, ++wire.querying);
    const call = nextCall(options);
    const start = call.start.bind(call);
    call.start = (metadata, listener) =>
      start(metadata, {
        onReceiveMetadata: (given) => listener?.onReceiveMetadata?.(given),
        onReceiveMessage: (given) => listener?.onReceiveMessage?.(given),
        onReceiveStatus(given) {
          if (isQuery) wire.querying--;
          listener?.onReceiveStatus?.({ ...given, ...(isRefused && RATE_LIMIT) });
        },
      });
    return call as ReturnType<Interceptor>;
  };
  const connection = await Connection.connect({ address: sharedTemporalAddress(), interceptors: [counting] });
  const store = hasStore ? made.config.store : `${scratchFolder()}/none.db`;
  const client = createClient({ ...made.config, store, client: new Client({ connection }) });
  onEnd(() => Promise.all([client.close(), connection.close()]));
  async function start(ends = true) {
    const own = await made.client.start(agent, { id: uniqueId(), input: ends });
    await step.reached;
    wire.calls.length = 0;
    return { own, task: client.task(own.id) };
  }
  const count = (method: string) => wire.calls.filter((call) => call === method).length;
  const longPoll = () => eventually(() => count('GetWorkflowExecutionHistory'));
  return { ...made, agent, step, wire, start, count, longPoll };
}

test.each(STORES)('a client with the store asks nothing of Temporal while a step runs (%s)', async (kind) => {
  const { start, step, wire, longPoll } = await stepping({ kind });
  const { task } = await start();
  const settled = task.settled();
  await longPoll();
  await sleep(2000);
  expect(wire.calls).toEqual(['QueryWorkflow', 'GetWorkflowExecutionHistory']);
  step.open();
  expect(await settled).toMatchObject({ status: 'completed' });
  expect(wire.calls).not.toContain('DescribeWorkflowExecution');
});

test('a pause reads its verdict in the store, and waits there for the drain', async () => {
  const { start, step, wire, longPoll } = await stepping();
  const { task, own } = await start(false);
  await task.checkpoint();
  wire.calls.length = 0;
  const paused = task.pause();
  await until(own, ({ holds }) => holds.length > 0);
  await longPoll();
  const calls = wire.calls.length;
  await sleep(2000);
  expect(wire.calls).toHaveLength(calls);
  step.open();
  expect(await paused).toMatchObject({ outcome: 'accepted' });
  expect(await task.checkpoint()).toMatchObject({ status: 'paused' });
});

test.each([true, false])('a waiter hears of a terminate (with the store: %s)', async (hasStore) => {
  const { start, temporal, longPoll } = await stepping({ hasStore });
  const { task } = await start();
  const settled = task.settled().catch((error: unknown) => error);
  await longPoll();
  await temporal.workflow.getHandle(task.id).terminate();
  expect(await settled).toMatchObject({ code: 'task-closed' });
});

test('a server that limits its rate slows a waiter, which still keeps to its timeout', async () => {
  const { start, step, wire } = await stepping({ hasStore: false });
  const { task } = await start();
  wire.limited = Infinity;
  await expect(task.settled({ timeout: 100 })).rejects.toMatchObject({ code: 'timeout' });
  wire.limited = 6;
  step.open();
  expect(await task.settled()).toMatchObject({ status: 'completed' });
});

test.each([true, false])('40 commands at once are each sent once (with the store: %s)', async (hasStore) => {
  const { start, wire, count } = await stepping({ hasStore });
  const { task } = await start();
  const verdicts = await Promise.all(Array.from({ length: 40 }, (_, n) => task.message(n)));
  expect(verdicts.map(({ outcome }) => outcome)).toEqual(Array(40).fill('accepted'));
  expect(wire.mostQueries).toBeLessThanOrEqual(1);
  // A stall of a second lets the rest go together, and a few verdicts may then be asked for again.
  expect(count('SignalWorkflowExecution')).toBeLessThan(60);
});

test('with no store, each of 60 commands that were queued while no worker ran gets its verdict', async () => {
  const { start, step, count, worker, startWorker, agent } = await stepping({ hasStore: false });
  const { own, task } = await start(false);
  step.open();
  await own.pause();
  await worker!.shutdown();
  const verdicts = Promise.all(Array.from({ length: 60 }, (_, n) => task.message(n)));
  await eventually(() => count('SignalWorkflowExecution') >= 60);
  await startWorker([agent]);
  expect((await verdicts).map(({ outcome }) => outcome)).toEqual(Array(60).fill('accepted'));
  expect((await own.checkpoint()).messages).toHaveLength(60);
});
