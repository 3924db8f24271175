// What a task asks of Temporal, by the server's own counters. It has a server to itself.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { SEARCH_ATTRIBUTES } from '../../src/protocol/names';
import { startMeteredServer } from '../server';
import { STYLES, typical, witness } from './agents';
import { startHoldpoint } from './contestants';
import { reportAlone } from './measure';

/** What a worker sends whether or not it has tasks, and what finishing the step and the task takes. */
const NOT_COUNTED = /^(Poll\w+Queue|RecordWorkerHeartbeat|Respond)/;
/** The server publishes its counters this often, in milliseconds. */
const PUBLISHED = 1200;

export async function cost(store: string): Promise<void> {
  const server = await startMeteredServer({ searchAttributes: Object.values(SEARCH_ATTRIBUTES) });
  const { start, client, stop } = await startHoldpoint(server.address, store);
  const eventsOf = async (id: string) =>
    (await server.environment.client.workflow.getHandle(id).fetchHistory()).events ?? [];
  async function counted(metric: string, label: string, action: () => Promise<unknown>) {
    const read = () => sleep(PUBLISHED).then(() => server.counts(metric, label));
    const before = await read();
    await action();
    const added = [...(await read())].map(([name, count]) => [name, count - (before.get(name) ?? 0)] as const);
    const kept = added.filter(([name, count]) => count > 0 && !NOT_COUNTED.test(name));
    if (kept.length === 0) throw new Error(`The server counted no ${metric}.`);
    return {
      total: kept.reduce((sum, [, count]) => sum + count, 0),
      parts: kept.map((part) => part.join(' ')).join(', '),
    };
  }

  for (const style of STYLES) {
    const events = [];
    for (let n = 0; n < 5; n++) {
      const task = await start({ steps: 50 }, style);
      await task.result();
      events.push((await eventsOf(task.id)).length);
    }
    reportAlone(`History events for 50 quick effects (${style})`, 'events', events, 30);
  }
  for (const style of STYLES) {
    // A slow call first, so that the worker gives the tool an activity of its own, as it would for one that is always slow.
    await (await start({ steps: 1, lasts: 200 }, style)).result();
    const running = new Promise((resolve) => (witness.onStep = resolve));
    const task = await start({ steps: 1, lasts: 30_000 }, style);
    await running;
    const { total, parts } = await counted('service_requests', 'operation', () => task.settled());
    reportAlone(
      `Calls to Temporal while a 30 s step runs and a client waits on it (${style}): ${parts}`,
      'calls',
      [total],
      12,
    );
  }

  async function serveOne() {
    const task = await client.start(typical, { id: randomUUID(), input: null });
    await task.approve((await task.settled()).pending[0]?.approval?.request ?? '', { by: 'reviewer' });
    await task.result();
  }
  await serveOne();
  const { total, parts } = await counted('action', 'action_type', serveOne);
  console.log(`Actions for a typical task\n  ${total}: ${parts}`);

  const task = await start({ tool: 'gated', steps: 1 });
  await task.settled();
  const before = await eventsOf(task.id);
  await sleep(15_000);
  const timers = before.filter((event) => event.timerStartedEventAttributes).length;
  console.log(
    `A task parked for approval\n  ${timers} timers set, ${(await eventsOf(task.id)).length - before.length} history events in 15 s`,
  );
  await stop();
  await server.stop();
}
