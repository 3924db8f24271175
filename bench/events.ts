// How soon a token reaches a reader in another process, and what readers cost while nothing happens.
// Usage: npx tsx bench/events.ts [--postgres]
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once, setMaxListeners } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Client, Connection } from '@temporalio/client';
import { defineAgent } from 'holdpoint';
import type { TaskHandle } from 'holdpoint/client';
import { createWorker } from 'holdpoint/worker';
import { z } from 'zod';
import { runStory } from '../examples/services/story';
import { clientOn } from '../src/client/client';
import { Link } from '../src/client/link';
import { startPostgres } from '../test/support/postgres';
import { startStockServer } from './server';

const TOKENS = 500;
const READERS = 200;
/** In milliseconds. A reader counts as idle after five seconds. */
const [TOKEN_GAP, SETTLE, WATCH] = [20, 6000, 15_000];

const now = () => performance.timeOrigin + performance.now();

const agent = defineAgent({
  name: 'writer',
  version: 1,
  input: z.null(),
  tools: {},
  async plan({ messages, stream }) {
    if (messages.length === 0) return { wait: { message: true } };
    // Each token is the time at which it was written.
    for (let n = 0; n < TOKENS; n++) await sleep(TOKEN_GAP).then(() => stream?.text(`${now()} `));
    return { done: null };
  },
});

async function latencies(task: TaskHandle): Promise<number[]> {
  const found: number[] = [];
  for await (const event of task.events()) {
    if (event.type === 'turn-ended') void task.message('Write.');
    if (event.type === 'text') for (const token of event.text.trim().split(' ')) found.push(now() - Number(token));
  }
  if (found.length !== TOKENS) throw new Error(`${found.length} of ${TOKENS} tokens came.`);
  return found.sort((one, other) => one - other);
}

runStory(async (onEnd) => {
  if (process.send) {
    const worker = await createWorker({ agents: [agent] });
    process.send('ready');
    return worker.run();
  }
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-bench-'));
  onEnd(() => rm(folder, { recursive: true }));
  const postgres = parseArgs({ options: { postgres: { type: 'boolean' } } }).values.postgres && (await startPostgres());
  if (postgres) onEnd(() => postgres.stop());
  const store = postgres ? postgres.url : join(folder, 'store.db');
  const server = await startStockServer();
  onEnd(server.stop);
  const env = { ...process.env, TEMPORAL_ADDRESS: server.address, HOLDPOINT_STORE: store };
  const worker = fork(__filename, { env });
  onEnd(() => worker.kill('SIGKILL'));
  await once(worker, 'message');

  const cost = { temporal: 0, reads: 0, millis: 0 };
  const connection = await Connection.connect({
    address: server.address,
    interceptors: [(options, next) => (cost.temporal++, next(options) as never)],
  });
  const link = new Link({ store, client: new Client({ connection }) });
  onEnd(() => Promise.all([link.close(), connection.close()]));
  const opened = await link.store();
  const read = opened.read.bind(opened);
  opened.read = async (work) => {
    const began = performance.now();
    return read(work).finally(() => (cost.reads++, (cost.millis += performance.now() - began)));
  };
  const start = () => clientOn(link).start(agent, { id: randomUUID(), input: null });

  const found = await latencies(await start());
  const at = (part: number) => found[Math.floor(part * found.length)]?.toFixed(0);
  console.log(
    `A token reaches its reader in ${at(0.5)} ms (${at(0.1)} to ${at(0.9)}). Starting and sending took ${cost.temporal} calls to Temporal.`,
  );

  for (const count of [1, READERS]) {
    const leaving = new AbortController();
    setMaxListeners(READERS, leaving.signal);
    for (let n = 0; n < count; n++) {
      const events = (await start()).events({ signal: leaving.signal })[Symbol.asyncIterator]();
      for (let next; !(next = await events.next()).done && next.value.type !== 'turn-ended';);
      events.next().catch(() => undefined);
    }
    await sleep(SETTLE);
    Object.assign(cost, { temporal: 0, reads: 0, millis: 0 });
    await sleep(WATCH);
    const each = (total: number) => ((total * 1000) / WATCH).toFixed(1);
    console.log(
      `${count} idle: ${cost.temporal} calls to Temporal; each second, ${each(cost.reads)} reads of the store, taking ${each(cost.millis)} ms.`,
    );
    leaving.abort();
  }
});
