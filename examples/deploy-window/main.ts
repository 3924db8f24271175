// 200 agents are paused, their table is altered, their workers are replaced, and each goes on from its place in its queue.
// Run it with: npx tsx examples/deploy-window/main.ts [--agents 200] [--orders 12] [--workers 2]
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { createClient } from 'holdpoint/client';
import { Pool } from 'pg';
import { z } from 'zod';
import { startDevServer } from '../../src/dev-server';
import { startPostgres } from '../services/postgres';
import { runStory, waitUntil } from '../services/story';
import { billerV1 } from './agent';

const size = (least: number, usual: number) => z.coerce.number().int().min(least).default(usual);
const flag = { type: 'string' } as const;
const { agents, orders, workers } = z
  .object({ agents: size(1, 200), orders: size(2, 12), workers: size(1, 2) })
  .parse(parseArgs({ options: { agents: flag, orders: flag, workers: flag } }).values);

runStory(async (onEnd) => {
  const postgres = await startPostgres();
  onEnd(() => postgres.stop());
  const server = await startDevServer();
  onEnd(server.stop);
  const db = new Pool({ connectionString: postgres.url });
  // Ending a pool does not wait for its sockets, which may then see the server stop.
  db.on('error', () => undefined);
  onEnd(() => db.end());
  const client = createClient({ store: postgres.url, taskQueue: 'billing', client: server.environment.client });
  onEnd(() => client.close());

  // The shell may be set up for a real deployment, which this must not reach.
  const inherited = Object.entries(process.env).filter(([name]) => !/^(TEMPORAL|HOLDPOINT)_/.test(name));
  const env = {
    ...Object.fromEntries(inherited),
    TEMPORAL_CONFIG_FILE: devNull,
    TEMPORAL_ADDRESS: server.address,
    HOLDPOINT_STORE: postgres.url,
    HOLDPOINT_TASK_QUEUE: 'billing',
    DATABASE_URL: postgres.url,
  };
  function launch(file: string, args: string[]) {
    const nodeArgs = ['--require', require.resolve('tsx/cjs'), join(__dirname, file), ...args];
    const child = spawn(process.execPath, nodeArgs, { env, stdio: ['ignore', 'pipe', 'pipe'] });
    const exited = once(child, 'exit');
    onEnd(() => (child.kill('SIGKILL'), exited));
    return { child, exited, errors: text(child.stderr) };
  }
  async function holdpoint(...args: string[]): Promise<void> {
    console.log(`\n$ holdpoint ${args.join(' ')}`);
    const { child, exited, errors } = launch('../../src/cli/main.ts', [...args, '--by', 'operator']);
    const [stderr, stdout] = await Promise.all([errors, text(child.stdout), exited]);
    console.log((stderr + stdout).trimEnd());
    assert.equal(child.exitCode, 0);
  }
  async function startWorker(release: 'v1' | 'v2') {
    const { child, exited, errors } = launch('worker.ts', [release]);
    const ready = await Promise.race([once(child.stdout, 'data'), exited.then(() => undefined)]);
    if (!ready) throw new Error(`The worker did not start:\n${await errors}`);
    return { stop: () => (child.kill('SIGTERM'), exited) };
  }
  const deploy = (release: 'v1' | 'v2') => Promise.all(Array.from({ length: workers }, () => startWorker(release)));
  const count = async (sql: string) => Number((await db.query<{ count: string }>(sql)).rows[0]?.count);
  const receiveOrders = (from: number, to: number) =>
    db.query(
      'INSERT INTO orders SELECT shop, position, 1999 + 7 * shop + position ' +
        'FROM generate_series(1, $1::int) shop, generate_series($2::int, $3::int - 1) position',
      [agents, from, to],
    );

  // Nothing in `invoices` is unique, so a repeated step would show.
  await db.query(`
    CREATE TABLE orders (shop int, position int, cents int, PRIMARY KEY (shop, position));
    CREATE TABLE invoices (id serial, shop int, position int, dollars numeric(10, 2), version int)`);
  const early = Math.floor((orders * 2) / 3);
  await receiveOrders(0, early);
  const old = await deploy('v1');
  const shops = Array.from({ length: agents }, (_, index) => index + 1);
  const biller = billerV1(db);
  const tasks = await Promise.all(
    shops.map((shop) => client.start(biller, { id: `shop-${shop}`, input: { shop, orders } })),
  );
  await waitUntil(async () => (await count('SELECT count(DISTINCT shop) FROM invoices')) === agents);
  console.log(`${agents} agents are working through their queues, on version 1.`);

  await holdpoint('fleet', 'pause', 'deploy', '--agent', 'biller', '--reason', 'invoices-in-cents');
  const before = await count('SELECT count(*) FROM invoices');
  console.log(`\nThe window is open, with ${before} of ${agents * orders} invoices written. Orders keep arriving.`);
  await receiveOrders(early, orders);
  await Promise.all(old.map((worker) => worker.stop()));
  const migration = `ALTER TABLE invoices ALTER dollars TYPE int USING dollars * 100;
ALTER TABLE invoices RENAME dollars TO cents;`;
  console.log(migration);
  await db.query(migration);
  await deploy('v2');
  console.log('The workers now run version 2.');
  assert.equal(await count('SELECT count(*) FROM invoices'), before, 'nothing is written in the window');

  await holdpoint('fleet', 'resume', 'deploy');
  await Promise.all(tasks.map((task) => task.result()));

  const written = await db.query('SELECT shop, position, cents FROM invoices ORDER BY shop, id');
  const ordered = await db.query('SELECT shop, position, cents FROM orders ORDER BY shop, position');
  assert.deepEqual(written.rows, ordered.rows);
  assert.equal(await count('SELECT count(*) FROM invoices WHERE version = 1'), before);
  console.log(`\nAll ${agents} agents finished. Each of ${ordered.rowCount} orders has one invoice, in queue order:`);
  console.log(`${before} from version 1, and ${ordered.rows.length - before} from version 2.`);
});
