// What the inbox's first page costs with few requests waiting and with many.
// Usage: npx tsx bench/inbox.ts [--postgres]
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { defineAgent, effect } from 'holdpoint';
import { createClient } from 'holdpoint/client';
import { startConsole } from 'holdpoint/console';
import { createWorker } from 'holdpoint/worker';
import { z } from 'zod';
import { runStory } from '../examples/services/story';
import { linkOf } from '../src/client/link';
import { requireTask } from '../src/store/tasks';
import { waitingIn } from '../src/store/waiting';
import { startPostgres } from '../test/support/postgres';
import { startStockServer } from './server';

const SIZES = [50, 5000];
const READS = 200;

const Refund = z.object({ order: z.int(), cents: z.int() });
const agent = defineAgent({
  name: 'refunder',
  version: 1,
  input: Refund,
  tools: { refund: effect({ input: Refund, approval: true, cost: ({ cents }) => ({ cents }), run: () => null }) },
  run: ({ input, step }) => step('refund', 'refund', input),
});

runStory(async (onEnd) => {
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-bench-'));
  onEnd(() => rm(folder, { recursive: true }));
  const { values } = parseArgs({ options: { postgres: { type: 'boolean' } } });
  const server = await startStockServer();
  onEnd(server.stop);
  process.env.TEMPORAL_ADDRESS = server.address;

  /** A store with one real request and copies of it. Gives a function that reads its first page. */
  async function inboxOf(size: number) {
    const postgres = values.postgres && (await startPostgres());
    if (postgres) onEnd(() => postgres.stop());
    const config = { store: postgres ? postgres.url : join(folder, `${size}.db`), taskQueue: `inbox-${size}` };
    const client = createClient(config);
    onEnd(() => client.close());
    const worker = await createWorker({ ...config, agents: [agent] });
    const running = worker.run();
    const task = await client.start(agent, { id: `first-${size}`, input: { order: 1001, cents: 80_00 } });
    await task.settled();
    await Promise.all([worker.shutdown(), running]);
    await (
      await linkOf(client).store()
    ).write({ gate: 'shared' }, async (db) => {
      const first = await requireTask(db, task.id);
      for (let n = 1; n < size; n++) {
        const copy = structuredClone(first);
        copy.head.task = `copy-${n}`;
        for (const hold of copy.head.holds) hold.since = new Date(db.now - n * 1000).toISOString();
        db.tasks.put(copy);
        for (const { row } of waitingIn(copy)) db.waiting.put(row);
      }
    });
    const page = await startConsole({ client, port: 0 });
    onEnd(() => page.close());
    return async () => {
      const response = await fetch(`${page.url}?view=inbox`, { headers: { 'x-holdpoint-token': page.token } });
      const { counts, items } = (await response.json()) as { counts: { all: number }; items: unknown[] };
      if (counts.all !== size || items.length !== 50) throw new Error(`The inbox of ${size} is wrong.`);
    };
  }

  const inboxes = [];
  for (const size of SIZES) inboxes.push({ size, read: await inboxOf(size), times: [] as number[] });
  for (let n = 0; n < READS; n++) {
    for (const { read, times } of inboxes) {
      const began = performance.now();
      await read();
      times.push(performance.now() - began);
    }
  }
  for (const { size, times } of inboxes) {
    const at = (part: number) => times.sort((one, other) => one - other)[Math.floor(part * READS)]?.toFixed(1);
    console.log(`With ${size} waiting, the first page takes ${at(0.5)} ms (${at(0.1)} to ${at(0.9)}).`);
  }
});
