import { freePort } from '../../src/dev-server/ports';
import { spawnEntry } from '../support/processes';
import { heldFor, onEnd, rig, uniqueId, until } from '../support/rig';

test("a worker publishes holds, drain time, refusals, replays, doubts and spend through Temporal's exporter", async () => {
  const { client, env } = await rig();
  const address = `127.0.0.1:${await freePort()}`;
  const worker = spawnEntry('test/notify/metered-worker.ts', [address], { env });
  onEnd(() => worker.stop('SIGKILL'));
  await worker.waitForLine('ready');

  const task = await client.start('metered', { id: uniqueId(), input: null });
  const doubt = await heldFor(task, 'in-doubt');
  await expect(task.resume()).rejects.toMatchObject({ code: 'still-held' });
  await task.resolve(doubt.request, { by: 'operator', applied: true, result: null });
  await until(task, ({ running }) => running?.includes('slow'));
  await task.pause({ deadline: '300ms' });
  await task.message('A change while paused seals again, and is no drain.');
  await worker.waitForLine(/^lifted$/);

  const lines = (await (await fetch(`http://${address}/metrics`)).text()).split('\n');
  const value = (name: string, ...tags: string[]) =>
    lines
      .filter((line) => line.startsWith(`holdpoint_${name}{`) && tags.every((tag) => line.includes(`="${tag}"`)))
      .map((line) => Number(line.split(' ').at(-1)));
  expect(value('holds', 'metered', 'operator')).toEqual([1]);
  expect(value('holds', 'in-doubt')).toEqual([1]);
  expect(value('holds_lifted', 'in-doubt')).toEqual([1]);
  expect(value('doubts', 'drop')).toEqual([1]);
  expect(value('refusals', 'resume', 'still-held')).toEqual([1]);
  expect(value('effects_replayed', 'pay', 'ledger')).toEqual([1]);
  expect(value('spend', 'micros')).toEqual([750_000]);
  expect(value('refunds', 'micros')).toEqual([250_000]);
  expect(value('spend', 'steps')).toEqual([(await task.checkpoint()).spend.steps]);
  expect(value('drain_time_count', 'operator')).toEqual([1]);
  expect(value('drain_time_sum', 'operator')[0]).toBeGreaterThanOrEqual(300);
  expect(value('notices', 'log#1', 'delivered')[0]).toBeGreaterThanOrEqual(1);
});
