import { defineAgent, effect, tool } from 'holdpoint';
import { z } from 'zod';
import { startDevServer } from '../../src/dev-server';
import { eventually, latch, onEnd, rig, uniqueId } from '../support/rig';

const STEPS = 30;
const HEARTBEAT_TIMEOUT = 4;

test('a server that limits its rate times healthy steps out, and none is aborted or put in doubt', async () => {
  const limits = { 'frontend.namespaceRPS': 12, 'frontend.namespaceBurstRatio': 1 };
  const server = await startDevServer({ dynamicConfig: limits });
  onEnd(server.stop);
  const gate = latch();
  const calls: AbortSignal[] = [];
  const options = {
    input: z.int(),
    timeout: '5m' as const,
    run: (_: number, { signal }: { signal: AbortSignal }) => (calls.push(signal), gate.pass()),
  };
  const agent = defineAgent({
    name: 'busy',
    version: 1,
    input: z.null(),
    tools: { read: tool(options), send: effect(options) },
    run: ({ step }) =>
      Promise.all(Array.from({ length: STEPS }, (_, n) => step(`step ${n}`, n % 2 ? 'read' : 'send', n))),
  });
  const { client, temporal, openStore } = await rig({
    agents: [agent],
    address: server.address,
    heartbeatTimeout: '3s',
  });
  const task = await client.start(agent, { id: uniqueId(), input: null });

  const store = await openStore();
  const attempts = async () => (await store.read((db) => db.tasks.get(task.id)))?.flights ?? [];
  await eventually(attempts, (running) => running.filter(({ vouched }) => vouched).length >= 3);
  gate.open();
  expect(await task.result()).toHaveLength(STEPS);

  const { events } = await temporal.workflow.getHandle(task.id).fetchHistory();
  const timeouts = events!.map((event) => event.activityTaskTimedOutEventAttributes?.failure?.timeoutFailureInfo);
  expect(timeouts.map((timeout) => timeout?.timeoutType)).toContain(HEARTBEAT_TIMEOUT);
  expect(calls.map(({ aborted }) => aborted)).toEqual(Array(STEPS).fill(false));
  const trail = await client.records.trail(task.id);
  expect(trail.filter(({ type }) => type === 'attempt' || type === 'held')).toEqual([]);
});
