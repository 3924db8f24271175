// Whether one unit of work costs as much when there is ten times as much of it.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { defineAgent, effect } from 'holdpoint';
import { createClient, type HoldpointClient } from 'holdpoint/client';
import { createWorker } from 'holdpoint/worker';
import { z } from 'zod';
import { startDevServer, type DevServer } from '../../src/dev-server';
import { runsOf } from '../runs';
import { report, timed } from './measure';

const Note = z.object({ n: z.int(), text: z.string() });
let sent = 0;
const run = () => void sent++;
const tools = {
  send: effect({ input: Note, run }),
  gated: effect({ input: Note, approval: true, run }),
  paid: effect({ input: Note, cost: () => ({ cents: 1 }), run }),
};
const child = defineAgent({
  name: 'child',
  version: 1,
  input: Note,
  tools,
  run: ({ input, step }) => step('ask', 'gated', input),
});
const Batch = z.object({ tool: z.enum(['send', 'gated', 'paid', 'child']), size: z.int(), bytes: z.int() });
const batcher = defineAgent({
  name: 'batcher',
  version: 1,
  input: Batch,
  tools: { ...tools, child },
  plan({ input: { tool, size, bytes }, completed }) {
    const step = (n: number) => ({ name: `step ${n}`, tool, input: { n, text: '.'.repeat(bytes) } });
    return completed['step 0'] ? { done: size } : { steps: Array.from({ length: size }, (_, n) => step(n)) };
  },
});

/** Does `size` units of work, and gives the ids of its tasks. */
type Work = (client: HoldpointClient, size: number) => Promise<string[]>;

const batchOf =
  (tool: 'send' | 'gated' | 'child', bytes: number): Work =>
  async (client, size) => {
    const task = await client.start(batcher, { id: randomUUID(), input: { tool, size, bytes } });
    const asked: { task: string; request: string }[] = [];
    for await (const event of tool === 'send' ? [] : task.events()) {
      if (event.type === 'held' && event.hold.kind === 'approval')
        asked.push({ task: event.task, request: event.hold.request });
      if (asked.length === size) break;
    }
    for (const { task: id, request } of asked) {
      await task.settled();
      await client.task(id).approve(request, { by: 'reviewer' });
      await client.task(id).settled();
    }
    await task.result();
    return [task.id];
  };

const onSharedBudget: Work = async (client, size) => {
  await client.budgets.set('shared', { limits: { cents: 5 }, period: '2s' });
  const start = () => client.start(batcher, { id: randomUUID(), input: { tool: 'paid', size: 1, bytes: 0 } });
  const tasks = await Promise.all(Array.from({ length: size }, start));
  await Promise.all(tasks.map((task) => task.result()));
  return tasks.map(({ id }) => id);
};

/** Has the database count what is written to it, so that the engine's word is not taken. */
function meter(path: string) {
  const db = new Database(path);
  db.exec('CREATE TABLE written (name TEXT PRIMARY KEY, rows INTEGER, bytes INTEGER)');
  const tables = db
    .prepare("SELECT m.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE c.name = 'doc'")
    .pluck()
    .all();
  for (const name of tables as string[])
    for (const change of ['INSERT', 'UPDATE'])
      db.exec(
        `INSERT INTO written SELECT '${name}', 0, 0 WHERE '${change}' = 'INSERT';
        CREATE TRIGGER ${change}_${name} AFTER ${change} ON ${name}
        BEGIN UPDATE written SET rows = rows + 1, bytes = bytes + length(new.doc) WHERE name = '${name}'; END`,
      );
  const sum = (column: string, where = 'true') =>
    db.prepare(`SELECT sum(${column}) FROM written WHERE ${where}`).pluck().get() as number;
  return { sum, close: () => db.close() };
}

async function measure({ environment }: DevServer, folder: string, work: Work, size: number) {
  const config = { store: join(folder, `${randomUUID()}.db`), taskQueue: randomUUID() };
  const temporal = { connection: environment.nativeConnection, namespace: 'default' };
  const worker = await createWorker({ ...config, agents: [batcher], temporal });
  const client = createClient({ ...config, client: environment.client });
  const written = meter(config.store);
  void worker.run();
  sent = 0;
  let ids: string[] = [];
  const time = await timed(async () => (ids = await work(client, size)));
  if (sent !== size) throw new Error(`${sent} effects ran, and not ${size}.`);
  const runs = await Promise.all(ids.map((id) => runsOf(environment.client, id)));
  const totals = {
    ms: time,
    'kB written': written.sum('bytes') / 1000,
    'kB of checkpoints': written.sum('bytes', "name IN ('checkpoints', 'bases')") / 1000,
    'kB of history': runs.flat().reduce((sum, { bytes }) => sum + bytes, 0) / 1000,
    seals: written.sum('rows', "name = 'checkpoints'"),
  };
  written.close();
  await Promise.all([worker.shutdown(), client.close()]);
  return totals;
}

export async function growth(folder: string): Promise<void> {
  const server = await startDevServer();
  const answered = ['ms', 'kB written', 'kB of checkpoints', 'kB of history'] as const;
  await measure(server, folder, batchOf('gated', 0), 20);
  for (const [what, work, size, units] of [
    ['A step of a batch with 16 kB inputs', batchOf('send', 16_000), 50, ['ms', 'kB written', 'kB of history']],
    ['An approval in one batch, answered singly', batchOf('gated', 0), 20, answered],
    ['A child that awaits approval', batchOf('child', 0), 20, answered],
    [
      'A task on a shared budget with room for 5 a period',
      onSharedBudget,
      10,
      ['seals', 'kB written', 'kB of history'],
    ],
  ] as const) {
    const [few, many] = [await measure(server, folder, work, size), await measure(server, folder, work, 10 * size)];
    for (const unit of units)
      report(what, unit, [many[unit] / (10 * size)], [few[unit] / size], { most: 1.5 }, [
        `of ${10 * size}:`,
        `of ${size}:`,
      ]);
  }
  await server.stop();
}
