// Records what this release stores, for every later release to open. Usage: npx tsx test/released/record.ts VERSION
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { temporal as proto } from '@temporalio/proto';
import { NativeConnection } from '@temporalio/worker';
import Database from 'better-sqlite3';
import { createClient, type HoldpointClient } from 'holdpoint/client';
import { startDevServer } from '../../src/dev-server';
import { SEARCH_ATTRIBUTES } from '../../src/protocol/names';
import { startPostgres } from '../support/postgres';
import { fixtureAgent, STAGES } from './agent';
import { ACME, chatPage, FEATURES, features, serve } from './features';

// A stored error's stack would name this machine's folders.
Error.stackTraceLimit = 0;

const folder = join(__dirname, '../fixtures', process.argv[2]!);
const agent = fixtureAgent(
  (call) => (call === 'in-doubt: first' ? Promise.reject(new Error('The reply was lost.')) : undefined),
  // Quick steps would share an activity, and no history would grow long enough to continue as new.
  () => sleep(150),
);

const featured = features(() => undefined);

/** Leaves a task of each feature waiting for approval, and gives their ids. */
async function startFeatures(client: HoldpointClient, temporal: Client) {
  await client.budgets.set('acme', {
    scope: ACME.scope,
    limits: { cents: 600 },
    period: '3650d',
    start: new Date(),
    by: 'operator',
  });
  for (const id of ['function', 'undoing', 'wrapped', 'tenant', 'wide'] as const) {
    const input = id === 'wrapped' ? 'Buy twice.' : null;
    await client.start(id, { id, input, by: 'backend', ...(id === 'tenant' && ACME) });
  }
  const page = await chatPage(featured, client);
  await page.sendMessage({ text: 'Buy twice.' });
  await temporal.workflow.start('checkout', { workflowId: 'guarded', taskQueue: 'holdpoint', args: ['order-7'] });

  const ids: Record<string, string> = {};
  for (const feature of FEATURES) {
    const waiting = { agent: feature === 'guarded' ? 'pay' : feature, status: 'paused', hold: 'approval' } as const;
    while (!(ids[feature] = (await client.list(waiting))[0]?.task)) await sleep(50);
  }
  return ids;
}

async function record(kind: string, store: string) {
  const dynamicConfig = { 'limit.historyCount.suggestContinueAsNew': 100 };
  const server = await startDevServer({ dynamicConfig, searchAttributes: Object.values(SEARCH_ATTRIBUTES) });
  const [connection, native] = await Promise.all([Connection.connect(server), NativeConnection.connect(server)]);
  const temporal = new Client({ connection, identity: 'client' });
  const options = { connection: native, identity: 'worker' };
  const stopWorker = await serve(featured, { store, agents: [agent], notifiers: [() => undefined] }, options);
  const client = createClient({ store, client: temporal });

  for (const id of STAGES) {
    const task = await client.start(agent, { id, input: id, by: 'backend', tags: [id] });
    if (id === 'running' || id === 'paused') while (!(await task.checkpoint()).wait) await sleep(50);
    if (id === 'paused') await task.pause({ by: 'operator' });
    if (id === 'running') continue;
    const { pending } = await task.settled();
    if (id === 'completed')
      await task.approve(pending[0]!.approval!.request, { by: 'reviewer' }).then(() => task.result());
  }
  await client.fleet.pause('window', { tags: ['parked'], by: 'operator' });
  await client.fleet.resume('window', { by: 'operator' });

  const ids = { ...Object.fromEntries(STAGES.map((id) => [id, id])), ...(await startFeatures(client, temporal)) };

  mkdirSync(join(folder, kind));
  for (const [name, id] of Object.entries(ids)) {
    const { verdicts, ...checkpoint } = await client.task(id).checkpoint();
    if (checkpoint.seal)
      writeFileSync(join(folder, kind, `${name}.checkpoint.json`), JSON.stringify(checkpoint, null, 2));
  }
  if (kind === 'sqlite') {
    // The list of workflows lags behind them.
    await sleep(3000);
    mkdirSync(join(folder, 'histories'));
    let n = 0;
    for await (const { workflowId, runId, type, status } of temporal.workflow.list()) {
      const history = await temporal.workflow.getHandle(workflowId, runId).fetchHistory();
      const id = type === 'agentTask' || type === 'checkout' ? encodeURIComponent(workflowId) : 'any';
      const name = [++n, type, id, status.name.toLowerCase()].join('.');
      writeFileSync(join(folder, 'histories', `${name}.pb`), proto.api.history.v1.History.encode(history).finish());
    }
  }
  await stopWorker();
  await Promise.all([client.close(), connection.close(), native.close()]);
  await server.stop();
}

async function main() {
  // Fails if the folder exists: a release's fixtures are never written again.
  mkdirSync(folder);
  await record('sqlite', join(folder, 'store.db'));
  new Database(join(folder, 'store.db')).exec('PRAGMA journal_mode = DELETE; VACUUM').close();
  const postgres = await startPostgres();
  await record('postgres', postgres.url);
  const dump = execFileSync(
    'pg_dump',
    ['--schema=holdpoint', '--inserts', '--no-owner', '--no-privileges', postgres.url],
    { encoding: 'utf8' },
  );
  // Less the lines that only psql reads.
  writeFileSync(join(folder, 'store.sql'), dump.replace(/^(\\|--).*\n/gm, '').replace(/\n{2,}/g, '\n'));
  await postgres.stop();
}
void main();
