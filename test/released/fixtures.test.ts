import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporal as proto } from '@temporalio/proto';
import { NativeConnection, Worker } from '@temporalio/worker';
import { Client } from 'pg';
import { startDevServer } from '../../src/dev-server';
import { eventsSoFar } from '../support/events';
import { freshDatabase } from '../support/postgres';
import { eventually, heldFor, onEnd, rig, scratchFolder, STORES } from '../support/rig';
import { fixtureAgent, STAGES } from './agent';
import { ACME, bundle, chatPage, FEATURES, features, serve } from './features';

const FIXTURES = join(__dirname, '../fixtures');
const RELEASES = readdirSync(FIXTURES);

/** A copy of what the release stored, and a Temporal server that knows nothing of it. */
async function opened(release: string, kind: string) {
  const store = kind === 'sqlite' ? join(scratchFolder(), 'store.db') : await freshDatabase();
  if (kind === 'sqlite') {
    copyFileSync(join(FIXTURES, release, 'store.db'), store);
  } else {
    const database = new Client(store);
    await database.connect();
    await database.query(readFileSync(join(FIXTURES, release, 'store.sql'), 'utf8')).finally(() => database.end());
  }
  const server = await startDevServer();
  onEnd(() => server.stop());
  return { store, server };
}

describe.each(RELEASES)('what release %s stored', (release) => {
  const file = (...path: string[]) => join(FIXTURES, release, ...path);

  test('its histories replay', async () => {
    const names = readdirSync(file('histories'));
    const histories = names.map((name) => ({
      workflowId: decodeURIComponent(name.split('.')[2]!),
      history: proto.api.history.v1.History.decode(readFileSync(file('histories', name))),
    }));
    const errors: unknown[] = [];
    for await (const { error } of Worker.runReplayHistories({ workflowBundle: await bundle() }, histories))
      errors.push(error);
    expect(errors).toEqual(names.map(() => undefined));
    for (const kind of [...STAGES, 'continued_as_new', 'fleetHold', 'holdpointNotice'])
      expect(names.join()).toContain(`.${kind}.`);
  });

  test.each(STORES)(
    'its %s store and checkpoints open whole, and each task finishes with no effect repeated',
    async (kind) => {
      const { store, server } = await opened(release, kind);
      const charges: string[] = [];
      const { client } = await rig({
        store,
        address: server.address,
        taskQueue: 'holdpoint',
        agents: [fixtureAgent((call) => charges.push(call))],
      });

      expect(await client.task('completed').result()).toBe(1);
      const live = STAGES.filter((id) => id !== 'completed');
      for (const id of live) {
        const checkpoint = id === 'running' ? undefined : readFileSync(file(kind, `${id}.checkpoint.json`), 'utf8');
        if (checkpoint) expect(await client.task(id).checkpoint()).toEqual(JSON.parse(checkpoint));
        const task = await client.restore(id, { checkpoint });
        await task.message('go on');
        await task.resume();
        if (id === 'in-doubt')
          await task.resolve((await heldFor(task, 'in-doubt')).request, { by: 'operator', applied: true });
        await task.approve((await heldFor(task, 'approval')).request, { by: 'reviewer' });
        expect(await task.result()).toBe(id === 'continued' ? 20 : 1);
        expect((await task.checkpoint()).artifacts).toEqual({ note: 'naïve \0 \ud800' });
        expect(await client.records.verify(id)).toMatchObject({ intact: true });
      }
      expect(charges).toEqual(live.map((id) => `${id}: second`));
    },
  );
});

describe.each(RELEASES.filter((release) => release !== '0.1.0'))(
  'what release %s stored of its newer features',
  (release) => {
    test('it has a history of each feature', () => {
      const names = readdirSync(join(FIXTURES, release, 'histories')).join();
      for (const feature of FEATURES) expect(names).toMatch(new RegExp(`(agentTask|checkout)\\.${feature}`));
    });

    test.each(STORES)('on %s each feature opens whole and finishes, and nothing runs again', async (kind) => {
      const { store, server } = await opened(release, kind);
      const { client, temporal } = await rig({ store, address: server.address, taskQueue: 'holdpoint' });
      const calls: string[] = [];
      const featured = features((call) => calls.push(call));
      const connection = await NativeConnection.connect(server);
      onEnd(() => connection.close());
      onEnd(await serve(featured, { store }, { connection }));

      async function stored(feature: (typeof FEATURES)[number]) {
        const checkpoint = readFileSync(join(FIXTURES, release, kind, `${feature}.checkpoint.json`), 'utf8');
        const saved = JSON.parse(checkpoint);
        expect(saved.format).toBe(feature === 'wide' ? 1 : 2);
        expect(await client.task(saved.task).checkpoint()).toEqual(saved);
        expect(await client.records.verify(saved.task)).toMatchObject({ intact: true });
        return { id: saved.task, checkpoint, requests: saved.holds.map(({ request }) => request) };
      }
      async function restored(feature: (typeof FEATURES)[number], by?: string) {
        const { id, checkpoint, requests } = await stored(feature);
        const task = await client.restore(id, kind === 'sqlite' ? { checkpoint } : {});
        await task.resume();
        expect(await eventsSoFar(task)).toContainEqual(
          expect.objectContaining({ type: 'held', hold: expect.objectContaining({ request: requests[0] }) }),
        );
        if (by) for (const request of requests) await task.approve(request, { by });
        return task;
      }
      const outcome = async (feature, by = 'reviewer') => [
        await (await restored(feature, by)).result(),
        calls.splice(0),
      ];
      const receipts = ['receipt for 50', 'receipt for 500'];

      expect(readFileSync(join(FIXTURES, release, kind === 'sqlite' ? 'store.db' : 'store.sql'), 'latin1')).toContain(
        '"packed"',
      );
      expect(await outcome('function')).toEqual([['naïve \0 \ud800', ...receipts], ['function 500']]);
      expect(await outcome('wrapped')).toEqual(['I have the receipt for 500.', ['wrapped 500', 'wrapped model 2']]);

      expect(await (await restored('wide', 'reviewer')).result()).toBe(9);
      expect(calls.splice(0).sort()).toEqual([1, 2, 3, 4, 5, 6, 7, 8].map((n) => `wide 50${n}`));

      await expect(outcome('undoing')).rejects.toMatchObject({
        code: 'task-failed',
        ending: { reason: 'The trip is off.', effects: [{ outcome: 'undone' }, { outcome: 'undone' }] },
      });
      expect(calls.splice(0)).toEqual(['undoing refund of receipt for 500']);

      expect(await outcome('tenant', 'finance@acme')).toEqual([receipts, ['acme acct_17 500']]);
      expect(await (await client.start('tenant', { id: 'again', input: null, ...ACME })).result()).toEqual(receipts);
      expect(await client.budgets.list()).toMatchObject([{ name: 'acme', spent: { micros: 550 * 10_000 } }]);
      expect(calls).toEqual([]);

      await restored('chat');
      const page = await chatPage(featured, client);
      expect(page.lines()).toEqual(['Buy twice.', expect.stringMatching(/^Turn 0\..*Turn 1\./)]);
      await page.addToolApprovalResponse({ id: page.requests()[0]!, approved: true });
      await page.shows('I have the receipt for 500.', 'ready');
      expect(calls.splice(0)).toEqual(['chat 500', 'chat model 2']);

      // holdpoint cannot restore a team's own workflow. They start it again, and the ledger knows what it has paid.
      const { id } = await restored('guarded', 'reviewer');
      const run = await temporal.workflow.start('checkout', {
        workflowId: 'anew',
        taskQueue: 'holdpoint',
        args: ['order-7'],
      });
      const waiting = async () =>
        (await client.list({ agent: 'pay', hold: 'approval' })).find(({ task }) => task !== id);
      const task = client.task((await eventually(waiting)).task);
      await task.approve((await heldFor(task, 'approval')).request, { by: 'reviewer' });
      expect([await run.result(), calls]).toEqual([receipts, ['guarded 500']]);
    });
  },
);
