import { join } from 'node:path';
import { Context } from '@temporalio/activity';
import { WorkflowFailedError, type WorkflowHandle } from '@temporalio/client';
import { ApplicationFailure, CancelledFailure } from '@temporalio/common';
import { Worker } from '@temporalio/worker';
import type { Notice } from 'holdpoint';
import { createConsole } from 'holdpoint/console';
import { withHoldpoint, workflowInterceptorModule } from 'holdpoint/worker';
import { CALLER_SIGNAL } from '../../src/protocol/guard';
import { TASK_WORKFLOW } from '../../src/protocol/names';
import { taskLocks } from '../../src/store/tasks';
import { authenticate, listen } from '../console/desk';
import { commandLine, shownCommand } from '../support/cli';
import { encryption } from '../support/codec';
import { spawnEntry } from '../support/processes';
import { eventually, heldFor, latch, STORES, uniqueId, until } from '../support/rig';
import { ann, bundle, tea, team } from './team';

let guarded: { codePath: string };
let plain: { codePath: string };
beforeAll(async () => {
  [guarded, plain] = await Promise.all([
    bundle({ workflowInterceptorModules: [workflowInterceptorModule] }),
    bundle({}),
  ]);
});

const receipt = { ...tea, id: 'charge-1' };
const once = { retry: { maximumAttempts: 1 } };
const replay = async (run: WorkflowHandle) =>
  Worker.runReplayHistory({ workflowBundle: guarded }, await run.fetchHistory(), run.workflowId);

type Around = (input: any, next: (input: any) => Promise<unknown>, activity: string) => Promise<unknown>;
/** A worker's options with an activity interceptor of the team's own. */
const intercepting = (around: Around) => ({
  interceptors: {
    activity: [
      ({ info }: Context) => ({
        inbound: { execute: (input: any, next: any) => around(input, next, info.activityType) },
      }),
    ],
  },
});

async function expectCancelled(run: WorkflowHandle) {
  const error = await run.result().catch((error) => error);
  expect(error).toBeInstanceOf(WorkflowFailedError);
  expect(error.cause).toBeInstanceOf(CancelledFailure);
}

describe.each(STORES)('on %s', (kind) => {
  test('workflows that share a key pay once, and one that gives it other arguments is held', async () => {
    const { shop, client, deploy, start, taskOf, held, waiting } = await team(guarded, { kind });
    await deploy();
    const charging = shop.hooks.hold('after', { kind: 'charge' });
    const first = await start('checkout', tea);
    await charging.reached;
    const second = await start('checkout', tea, once);
    await waiting(second);
    charging.release();
    expect(await Promise.all([first.result(), second.result()])).toEqual([receipt, receipt]);
    expect(await (await start('together', tea, tea)).result()).toEqual([receipt, receipt]);
    const task = await taskOf(first);
    expect(await task.result()).toEqual(receipt);
    expect((await client.records.verify(task.id)).intact).toBe(true);

    const { hold } = await held(await start('checkout', { ...tea, cents: 1 }), 'failure');
    expect(hold.reason).toContain('with another input');
    expect(shop.charges()).toHaveLength(1);
  });

  test('a lost reply holds for a person, and never reaches the catch', async () => {
    const { shop, deploy, start, held } = await team(guarded, { kind });
    await deploy();
    shop.hooks.dropReply({ kind: 'charge' });
    const run = await start('checkout', tea, once);
    const { task, hold } = await held(run, 'in-doubt');
    await task.resolve(hold.request, { ...ann, applied: true, result: receipt });
    expect(await run.result()).toEqual(receipt);
    expect(shop.charges()).toHaveLength(1);
    await replay(run);
  });
});

describe('an unknown outcome', () => {
  test('is sent again while the provider deduplicates, and a decline of that does not reach the catch', async () => {
    const { shop, deploy, start } = await team(guarded, { honourKeys: true });
    await deploy({ recover: { retryWithin: '1h' } });
    shop.hooks.once('after', { kind: 'charge' }, () => (shop.hooks.refuse(409), 'drop'));
    expect(await (await start('checkout', tea, once)).result()).toEqual(receipt);
    expect([shop.calls().length, shop.charges().length]).toEqual([3, 1]);
  });

  test('is looked up, and runs again only once it cannot land', async () => {
    const { shop, deploy, start, lookup } = await team(guarded);
    await deploy({ recover: { lookup } });
    shop.hooks.dropReply({ kind: 'charge' });
    expect(await (await start('checkout', tea)).result()).toEqual(receipt);
    shop.hooks.refuse(503, { kind: 'charge' });
    const milk = await start('checkout', { ...tea, sku: 'milk' }, { ...once, startToCloseTimeout: '2s' });
    expect(await milk.result()).toMatchObject({ id: 'charge-2' });
    expect(shop.charges().map(({ sku }) => sku)).toEqual(['tea', 'milk']);
  });

  test('runs again, or is given up, when a person says that it was not applied', async () => {
    const { shop, deploy, start, held } = await team(guarded);
    await deploy();
    const results = await Promise.all(
      [true, false].map(async (retry) => {
        const sku = `retry-${retry}`;
        shop.hooks.refuse(503, { sku });
        const run = await start('checkout', { ...tea, sku }, { ...once, startToCloseTimeout: '2s' });
        const { task, hold } = await held(run, 'in-doubt');
        await eventually(() => Date.now() > Date.parse(hold.settlesAt));
        await task.resolve(hold.request, { ...ann, applied: false, retry });
        return run.result();
      }),
    );
    expect(results).toMatchObject([{ id: 'charge-1' }, { caught: 'holdpoint-failed' }]);
    expect(shop.charges()).toHaveLength(1);
  });

  test('runs again after a timeout too, if a person says so', async () => {
    const { deploy, start, held, waiting, pay } = await team(guarded);
    const slow = latch();
    let calls = 0;
    const activities = {
      pay: (order: any) => (++calls > 1 ? pay(order) : slow.pass().then(() => Promise.reject(new Error('No reply.')))),
    };
    await deploy({}, { activities });
    const run = await start('checkout', tea, { ...once, startToCloseTimeout: '2s' });
    await waiting(run);
    slow.open();
    const { task, hold } = await held(run, 'in-doubt');
    await eventually(() => task.resolve(hold.request, { ...ann, applied: false }).catch(() => undefined));
    expect(await run.result()).toEqual(receipt);
  });

  test('is settled by an attempt that answers after its timeout', async () => {
    const { shop, deploy, start, held } = await team(guarded);
    await deploy();
    const charging = shop.hooks.hold('after', { kind: 'charge' });
    const run = await start('checkout', tea, { ...once, startToCloseTimeout: '2s' });
    await held(run, 'in-doubt');
    charging.release();
    expect(await run.result()).toEqual(receipt);
    expect(shop.charges()).toHaveLength(1);
    await replay(run);
  });

  test('has a failure type of its own if a person cancels its task', async () => {
    const { shop, deploy, start, held } = await team(guarded);
    await deploy();
    shop.hooks.dropReply({ kind: 'charge' });
    const run = await start('checkout', tea);
    await (await held(run, 'in-doubt')).task.cancel(ann);
    expect(await run.result()).toMatchObject({ caught: 'holdpoint-in-doubt' });
    await held(await start('checkout', tea), 'in-doubt');
    expect(shop.charges()).toHaveLength(1);
  });
});

describe('a failure from outside the guard', () => {
  test('does not reach the catch once the payment is made', async () => {
    const { shop, deploy, start, held, pay } = await team(guarded);
    const activities = {
      pay: async (order: any) => ({ ...(await pay(order)), ...(order.sku === 'odd' && { n: 1n }) }),
    };
    const failsAfter: Around = async (input, next, activity) => {
      const result: any = await next(input);
      if (activity === 'pay' && result.sku === 'tea') throw new Error('The metrics are down.');
      return result;
    };
    await deploy({}, { activities, ...intercepting(failsAfter) });
    const run = await start('checkout', tea, once);
    expect(await run.result()).toEqual(receipt);
    await replay(run);

    const unconvertible = await start('checkout', { ...tea, sku: 'odd' }, once);
    const { task, hold } = await held(unconvertible, 'in-doubt');
    await task.resolve(hold.request, { ...ann, applied: true, result: 'found' });
    expect(await unconvertible.result()).toBe('found');
    expect(shop.charges()).toHaveLength(2);
  });

  test('is not made of a hold by an interceptor that translates errors, whose arguments the activity gets', async () => {
    const { shop, deploy, start, held, pay } = await team(guarded);
    const activities = { pay: (order: any, at: Date) => (at.getTime(), pay(order)) };
    const translating: Around = (input, next) =>
      next({ ...input, args: [...input.args, new Date(0)] }).catch(() => {
        throw ApplicationFailure.nonRetryable('No.', 'Translated');
      });
    await deploy({}, { activities, ...intercepting(translating) });
    shop.hooks.dropReply({ kind: 'charge' });
    const run = await start('checkout', tea);
    const { task, hold } = await held(run, 'in-doubt');
    await task.resolve(hold.request, { ...ann, applied: true, result: receipt });
    expect(await run.result()).toEqual(receipt);
    shop.hooks.refuse(402);
    expect(await (await start('checkout', { ...tea, sku: 'milk' })).result()).toMatchObject({ caught: 'Translated' });
    expect(shop.charges()).toHaveLength(1);
  });

  test('is unknown if the guard never saw the attempt, and a worker without the guard is not asked to pay again', async () => {
    const { shop, deploy, start, held } = await team(guarded);
    const taskQueue = uniqueId('payments');
    await deploy({ taskQueue }, { activities: {} });
    const unguarded = await deploy(null, { taskQueue, workflowBundle: undefined });
    shop.hooks.dropReply({ kind: 'charge' });
    const run = await start('checkout', tea, { ...once, taskQueue });
    await eventually(async () => (await run.describe()).raw.pendingActivities?.[0]?.lastFailure);
    await unguarded.stop();
    await deploy({}, { taskQueue, ...intercepting(() => Promise.reject(ApplicationFailure.nonRetryable('Who?'))) });
    const { hold } = await held(run, 'in-doubt');
    expect(hold.reason).toContain('holdpoint did not see');
    expect(shop.charges()).toHaveLength(1);
  });
});

describe('a worker that is killed during the payment', () => {
  const beating = { heartbeatTimeout: '2s' };
  async function killed(recover: string, ...policies: object[]) {
    const made = await team(guarded);
    const { shop, start, env } = made;
    const { codePath } = recover === 'unguarded' ? plain : guarded;
    const worker = spawnEntry(join(__dirname, 'doomed-worker.ts'), [shop.url, codePath, recover], { env });
    const charging = policies.map((_, n) => shop.hooks.hold('after', { sku: `sku-${n}` }).reached);
    const runs = await Promise.all(
      policies.map((policy, n) => start('checkout', { ...tea, sku: `sku-${n}` }, { ...beating, ...policy })),
    );
    await Promise.all(charging);
    await worker.stop('SIGKILL');
    return { ...made, runs };
  }

  test('leaves it to a lookup, whether or not Temporal would try again', async () => {
    const { shop, deploy, lookup, runs } = await killed('lookup', {}, once);
    await deploy({ recover: { lookup } });
    expect(await Promise.all(runs.map((run) => run.result()))).toMatchObject([{ sku: 'sku-0' }, { sku: 'sku-1' }]);
    expect(shop.charges()).toHaveLength(2);
  });

  test('leaves a doubt for a person at the timeout, even if its workflow is gone', async () => {
    const { shop, deploy, runs, held } = await killed('none', { startToCloseTimeout: '3s' });
    await runs[0]!.terminate();
    await deploy();
    const { task, hold } = await held(runs[0]!, 'in-doubt');
    await task.resolve(hold.request, { ...ann, applied: true, result: 'found' });
    expect(await task.result()).toBe('found');
    expect(shop.charges()).toHaveLength(1);
  });

  test('before the guard was switched on leaves an unknown outcome, which no window covers', async () => {
    const policies = [
      { retry: { maximumAttempts: 2 } },
      once,
      { retry: { initialInterval: 10, maximumInterval: 500 } },
    ];
    const { shop, client, deploy, start, runs, held } = await killed('unguarded', ...policies, once);
    // A fleet hold is refused in a store that no worker uses.
    await deploy({}, { taskQueue: uniqueId('idle') });
    const window = uniqueId('window');
    await client.fleet.pause(window, { ...ann, agent: 'pay', wait: false });
    await deploy({ recover: { retryWithin: '1h' } });
    // One is cancelled before the gate has let it near the ledger.
    await (await held(runs[3]!, 'fleet')).task.cancel(ann);
    expect(await runs[3]!.result()).toMatchObject({ caught: 'holdpoint-in-doubt' });
    await client.fleet.resume(window, ann);
    runs[3] = await start('checkout', { ...tea, sku: 'sku-3' });
    for (const run of runs) {
      const { task, hold } = await held(run, 'in-doubt');
      expect(hold.reason).toContain(run === runs[3] ? 'under the same key' : 'before the activity was guarded');
      await task.resolve(hold.request, { ...ann, applied: true, result: 'found' });
      expect(await run.result()).toBe('found');
      await replay(run);
    }
    expect(shop.charges()).toHaveLength(4);
  });
});

describe('an error that applied nothing', () => {
  test("is retried by the activity's own policy, of which a hold uses up nothing, and then reaches the catch", async () => {
    const { shop, client, deploy, start, held, taskOf } = await team(guarded);
    await deploy({ approval: true });
    const window = uniqueId('window');
    shop.hooks.on('before', async () => {
      if (shop.calls().length === 2) await client.fleet.pause(window, { ...ann, agent: 'pay', wait: false });
      return { status: 402 };
    });
    const run = await start('checkout', tea, { retry: { maximumAttempts: 4, initialInterval: 10 } });
    const { task, hold } = await held(run, 'approval');
    await task.approve(hold.request, ann);
    await held(run, 'fleet');
    await eventually(async () => (await run.describe()).raw.pendingActivities?.length === 0);
    expect(shop.calls()).toHaveLength(2);
    await client.fleet.resume(window, ann);
    expect(await run.result()).toEqual({ caught: 'ShopError', message: expect.stringContaining('402') });
    expect(shop.calls()).toHaveLength(4);
    await until(await taskOf(run), ({ status }) => status === 'failed');
  });

  test('leaves the key free for the workflow to try again', async () => {
    const { shop, deploy, start, pay } = await team(guarded);
    const activities = {
      pay: (order: any) => pay(order).catch(() => Promise.reject(ApplicationFailure.nonRetryable('No.', 'Declined'))),
    };
    await deploy({ notApplied: (error: any) => error.type === 'Declined' }, { activities });
    shop.hooks.refuse(402);
    const run = await start('twice', tea);
    expect(await run.result()).toEqual([{ caught: 'Declined', message: 'No.' }, receipt]);
    await replay(run);
  });

  test('includes a timeout before any attempt began, also on another task queue', async () => {
    const { shop, deploy, start, eventsOf, held } = await team(guarded);
    const taskQueue = uniqueId('payments');
    await deploy({ taskQueue }, { activities: {} });
    const run = await start('checkout', tea, { taskQueue, scheduleToStartTimeout: '1s' });
    await eventually(async () => (await eventsOf(run)).some((event) => event.activityTaskTimedOutEventAttributes));
    await deploy({ taskQueue, approval: true }, { taskQueue });
    expect(await run.result()).toMatchObject({ caught: 'SCHEDULE_TO_START' });

    const next = await start('checkout', tea, { taskQueue });
    const { task, hold } = await held(next, 'approval');
    await task.approve(hold.request, ann);
    expect(await next.result()).toEqual(receipt);
    expect(shop.charges()).toHaveLength(1);
  });
});

describe('a held call', () => {
  test('shows in list, status, the review page and notices, waits with nothing pending, and runs in its own context', async () => {
    const notices: Notice[] = [];
    const made = await team(guarded, { notifiers: [async (notice) => void notices.push(notice)] });
    const { shop, client, deploy, start, held, waiting, env, pay } = made;
    const seen: unknown[] = [];
    const activities = { pay: (order: any) => (seen.push(Context.current().info), pay(order)) };
    await deploy({ approval: ({ cents }) => cents > 50_00 }, { activities });
    const run = await start('checkout', tea, { ...once, startToCloseTimeout: '77s' });
    const { task, hold } = await held(run, 'approval');
    const events = await waiting(run);
    expect(events.filter((event) => event.timerStartedEventAttributes)).toEqual([]);
    expect((await run.describe()).raw.pendingActivities).toEqual([]);

    expect(await client.list({ hold: 'approval' })).toMatchObject([
      { task: task.id, agent: { name: 'pay' }, tags: ['checkout'] },
    ]);
    const origin = await listen(createConsole({ client, authenticate }));
    const inbox = await fetch(`${origin}/?view=inbox`, { headers: { cookie: 'user=ann' } });
    expect(await inbox.json()).toMatchObject({ items: [{ task: task.id, hold }] });
    await eventually(() => notices.length);
    expect(notices[0]).toMatchObject({ type: 'held', task: task.id, input: tea });
    const cli = commandLine(env);
    const status = await cli.text(['status', task.id]);
    expect(status).toContain('12000');
    await cli.text([...shownCommand(status, 'Approve'), '--by', 'ann']);

    expect(await run.result()).toEqual(receipt);
    expect(seen).toMatchObject([
      { activityType: 'pay', startToCloseTimeoutMs: 77_000, workflowExecution: { workflowId: run.workflowId } },
    ]);
    expect((await client.records.verify(task.id)).intact).toBe(true);
    expect(await (await start('checkout', { sku: 'milk', cents: 1 })).result()).toMatchObject({ id: 'charge-2' });
    expect(shop.charges()).toHaveLength(2);
  });

  test('can be rejected, cancelled or edited, and under a codec no reason is in the clear', async () => {
    const { shop, deploy, start, held, eventsOf } = await team(guarded, { codecs: [encryption()] });
    await deploy({ approval: true, edit: ([edited], [asked]) => edited.cents < asked.cents || 'only less' });
    const run = await start('twice', tea);
    const first = await held(run, 'approval');
    await first.task.reject(first.hold.request, { ...ann, reason: 'too dear' });
    await (await held(run, 'approval', 2)).task.cancel(ann);
    expect(await run.result()).toMatchObject([{ caught: 'holdpoint-rejected' }, { caught: 'holdpoint-cancelled' }]);
    expect(JSON.stringify(await eventsOf(run))).not.toContain('too dear');

    const edited = await start('checkout', tea);
    const { task, hold } = await held(edited, 'approval');
    const edit = (input: unknown) => task.approve(hold.request, { ...ann, input });
    await expect(edit({ ...tea, cents: '5' })).rejects.toThrow('input.cents must keep its type');
    await expect(edit({ ...tea, cent: 5 })).rejects.toThrow('input.cent can be neither added nor removed');
    await expect(edit({ ...tea, cents: 999_00 })).rejects.toThrow('only less');
    await edit({ ...tea, cents: 5 });
    expect(await edited.result()).toMatchObject({ cents: 5 });
    expect(shop.charges()).toMatchObject([{ cents: 5 }]);
  });

  test('is made again with the arguments that it had, though the workflow has changed them', async () => {
    const { shop, client, deploy, start, taskOf } = await team(guarded);
    await deploy({ approval: true });
    const run = await start('reusing', tea, ['tea', 'milk']);
    await taskOf(run, 2);
    for (const { task: id } of await client.list()) {
      const task = client.task(id);
      await task.approve((await heldFor(task, 'approval')).request, ann);
    }
    expect(await run.result()).toMatchObject([{ sku: 'tea' }, { sku: 'milk' }]);
    expect(shop.charges()).toHaveLength(2);
  });

  test('that a person stops does not tell its workflow "unpaid" if another has used its key', async () => {
    const { shop, deploy, start, held } = await team(guarded);
    await deploy({ approval: true });
    const [first, second] = await Promise.all([start('checkout', tea), start('checkout', tea)]);
    const [approved, duplicate] = await Promise.all([held(first, 'approval'), held(second, 'approval')]);
    await approved.task.approve(approved.hold.request, ann);
    await first.result();
    await duplicate.task.reject(duplicate.hold.request, ann);
    expect(await second.result()).toEqual(receipt);

    const other = await start('checkout', { ...tea, cents: 1 });
    await (await held(other, 'failure')).task.cancel(ann);
    expect(await other.result()).toMatchObject({ caught: 'holdpoint-in-doubt' });
    expect(shop.charges()).toHaveLength(1);
  });

  test('waits for room in a shared budget', async () => {
    const { shop, client, deploy, start, held } = await team(guarded);
    await deploy({ cost: ({ cents }) => ({ cents }) });
    const budget = (cents: number) =>
      client.budgets.set('payments', { ...ann, agent: 'pay', limits: { cents }, period: '1d' });
    await budget(200_00);
    await (await start('checkout', tea)).result();
    const run = await start('checkout', { ...tea, sku: 'milk' }, once);
    await held(run, 'budget');
    expect(shop.charges()).toHaveLength(1);
    await budget(240_00);
    expect(await run.result()).toMatchObject({ id: 'charge-2' });
  });

  test('is withdrawn when its workflow or its scope is cancelled, and is not paid once its workflow is terminated', async () => {
    const { shop, client, deploy, start, held, waiting } = await team(guarded);
    await deploy({ approval: true });
    const runs = await Promise.all(['checkout', 'impatient', 'checkout', 'hasty'].map((type) => start(type, tea)));
    const holds = await Promise.all(runs.map((run) => waiting(run).then(() => held(run, 'approval'))));
    await Promise.all([runs[0]!.cancel(), runs[1]!.signal('stop'), runs[2]!.terminate(), runs[3]!.cancel()]);
    await expectCancelled(runs[3]!);
    await expectCancelled(runs[0]!);
    expect(await runs[1]!.result()).toBe('gave up');
    expect(await client.list({ hold: 'approval' })).toMatchObject([{ task: holds[2]!.task.id }]);
    await holds[2]!.task.approve(holds[2]!.hold.request, ann);
    for (const { task } of holds) await expect(task.result()).rejects.toMatchObject({ code: 'task-cancelled' });
    expect(shop.charges()).toEqual([]);
    await replay(runs[3]!);
  });

  test('lapses if its activity stays away for a day, and is asked about afresh if it then comes', async () => {
    const { shop, deploy, start, held, waiting, openStore, temporal } = await team(guarded);
    const arrival = latch();
    let calls = 0;
    const late: Around = async (input, next, activity) => {
      if (activity === 'pay' && ++calls === 2) await arrival.pass();
      return next(input);
    };
    await deploy({ approval: true }, intercepting(late));
    const run = await start('checkout', tea);
    const { task, hold } = await held(run, 'approval');
    await waiting(run);
    await task.approve(hold.request, ann);
    await arrival.reached;
    await (
      await openStore()
    ).write(taskLocks(task.id), async (db) => {
      const record = (await db.tasks.get(task.id))!;
      record.caller!.invited! -= 24 * 3_600_000;
      db.tasks.put(record);
    });
    await temporal.workflow.getHandle(task.id).signal('wake');
    await expect(task.result()).rejects.toThrow('has not made the call for a day');
    arrival.open();
    const second = await held(run, 'approval', 2);
    await second.task.approve(second.hold.request, ann);
    expect(await run.result()).toEqual(receipt);
    expect(shop.charges()).toHaveLength(1);
  });

  test('keeps its request across resets and a continue-as-new', async () => {
    const { shop, client, deploy, start, held, waiting, reset, temporal } = await team(guarded);
    await deploy({ approval: true });
    let run: WorkflowHandle = await start('renewing', tea);
    const { task, hold } = await held(run, 'approval');
    await waiting(run);
    await waiting((run = await reset(run, 0)));
    await waiting((run = await reset(run, -1)));
    await run.signal('renew');
    await eventually(async () => (await run.describe()).status.name === 'CONTINUED_AS_NEW');
    await waiting((run = temporal.workflow.getHandle(run.workflowId)));
    await task.approve(hold.request, ann);
    expect(await run.result()).toEqual(receipt);
    // Back to the wait, without the signal that ended it.
    expect(await (await reset(run, 1, { dropSignals: true })).result()).toEqual(receipt);
    expect(await (await reset(run, 0)).result()).toEqual(receipt);
    expect(await client.list()).toHaveLength(1);
    expect(shop.charges()).toHaveLength(1);
  });
});

test('a payment that is under way is recorded, though its workflow is reset or cancelled', async () => {
  const { shop, deploy, start, reset, waiting, taskOf } = await team(guarded);
  await deploy();
  const charging = ['tea', 'milk'].map((sku) => shop.hooks.hold('after', { sku }));
  const first = await start('checkout', tea);
  await charging[0]!.reached;
  const second = await start('checkout', { ...tea, sku: 'milk' });
  await charging[1]!.reached;
  const again = await reset(first, 0);
  await second.cancel();
  await Promise.all([waiting(again), expectCancelled(second)]);
  for (const call of charging) call.release();
  expect(await again.result()).toEqual(receipt);
  expect(await until(await taskOf(second), ({ status }) => status === 'cancelled')).toMatchObject({
    completed: [{ outcome: 'done' }],
  });
  expect(await (await start('checkout', { ...tea, sku: 'milk' })).result()).toMatchObject({ id: 'charge-2' });
  expect(shop.charges()).toHaveLength(2);
  await replay(second);
});

test('a store that cannot be used keeps the call waiting, and out of the catch', async () => {
  const codec = encryption();
  let down = false;
  // Only the store's documents have this field.
  const isStored = ({ data }: any) => Buffer.from(data ?? []).includes('"revision"');
  const flaky = {
    ...codec,
    encode: (payloads: any[]) =>
      down && payloads.some(isStored) ? Promise.reject(new Error('down')) : codec.encode(payloads),
  };
  const { shop, deploy, start } = await team(guarded, { codecs: [flaky] });
  await deploy();
  down = true;
  const run = await start('checkout', tea, once);
  await eventually(async () => (await run.fetchHistory()).events!.some((event) => event.timerStartedEventAttributes));
  down = false;
  expect(await run.result()).toEqual(receipt);
  expect(shop.charges()).toHaveLength(1);
});

test('histories from before the guard replay, and other activities keep theirs as they were', async () => {
  const { shop, client, deploy, start, eventsOf, pay } = await team(guarded);
  const stuck = latch();
  const activities = { pay, note: async (text: string) => (text === 'stuck' ? stuck.pass() : text) };
  const slow = { ...once, startToCloseTimeout: '1s' };
  const kinds = async (run: WorkflowHandle) => (await eventsOf(run)).map(({ eventType }) => eventType);
  const before = await deploy(null, { workflowBundle: plain, activities });
  const charging = shop.hooks.hold('after', { sku: 'late' });
  const taskQueue = uniqueId('elsewhere');
  const runs = [
    await start('checkout', { ...tea, sku: 'late' }, slow),
    await start('checkout', 'stuck', slow, 'note'),
    await start('checkout', tea),
  ];
  const branches = await start('branches', tea, { taskQueue });
  await Promise.all(runs.map((run) => run.result()));
  await eventually(async () => (await branches.describe()).raw.pendingActivities?.length === 2);
  charging.release();
  stuck.open();
  await before.stop();
  // Both results come in one workflow task, the payment's first.
  const paid = async (count: number) => (await branches.describe()).raw.pendingActivities?.length === count;
  const inTurn = { pay, note: () => eventually(() => paid(1)) };
  await deploy(null, { taskQueue, workflowBundle: undefined, activities: inTurn });
  await eventually(() => paid(0));
  const last = await deploy(null, { workflowBundle: plain });
  await branches.result();
  await last.stop();
  for (const run of [...runs, branches]) await replay(run);

  const hung = latch();
  await deploy({}, { activities: { pay, note: hung.pass } });
  const other = await start('checkout', 'stuck', slow, 'note');
  expect(await other.result()).toMatchObject({ caught: 'START_TO_CLOSE' });
  expect(await kinds(other)).toEqual(await kinds(runs[1]!));
  expect(JSON.stringify(await eventsOf(other))).not.toContain('holdpoint-');
  expect(await client.list()).toEqual([]);
  const paying = await start('checkout', tea);
  await paying.result();
  expect(await kinds(paying)).toEqual(await kinds(runs[2]!));
});

test('what cannot be guarded is refused, and nothing runs', async () => {
  const { shop, config, client, deploy, start, held, openStore, pay } = await team(guarded);
  const key = () => 'key';
  const attach = (activities: any, options = {}) =>
    withHoldpoint(
      { taskQueue: config.taskQueue, workflowBundle: guarded, activities: { pay }, ...options },
      { ...config, activities },
    );
  await expect(attach(undefined)).rejects.toThrow('Give the agents to serve, the activities to guard, or both');
  await expect(attach({ pya: { key } })).rejects.toThrow('no activity pya to guard (it has: pay)');
  await expect(attach({ pay: {} })).rejects.toThrow('activities.pay.key');
  for (const rule of ['notStarter', 'inline'])
    await expect(attach({ pay: { key, approval: { [rule]: true } } })).rejects.toThrow('who started your workflow');
  await expect(attach({ pay: { key, aproval: true } })).rejects.toThrow('aproval');
  await expect(attach({ pay: { key, recover: {} } })).rejects.toThrow('activities.pay.recover');
  await expect(attach({ pay: { key, taskQueue: 'other' } })).rejects.toThrow('would run it unguarded');
  await expect(attach({ pay: { key } }, { workflowBundle: plain })).rejects.toThrow('workflowInterceptorModule');
  await expect(attach({ pay: { key } }, { workflowBundle: { code: CALLER_SIGNAL + TASK_WORKFLOW } })).rejects.toThrow(
    'export * from',
  );
  const attached = await attach({ pay: { key } });
  await attached.close();
  expect(attached.options).not.toHaveProperty('maxHeartbeatThrottleInterval');
  expect(() => (attached.options.activities as any).pay(tea)).toThrow('lost the interceptor that guards it');
  const store = await openStore();
  const release = { id: 'release', taskQueue: config.taskQueue, agents: [], until: Date.now() + 600_000 };
  await store.write({ gate: 'shared' }, (db) => db.workers.put(release));
  await expect(attach({ pay: { key } })).rejects.toThrow('knows nothing of guarded activities');
  await store.write({ gate: 'shared' }, (db) => db.workers.delete({ id: 'release' }));

  const worker = await deploy({ key: ({ number }) => number });
  await expect((await start('local', tea)).result()).rejects.toMatchObject({ cause: { type: 'holdpoint-refused' } });
  await expect((await client.start('pay', { id: uniqueId(), input: tea })).result()).rejects.toThrow(
    'only its own workflows',
  );
  const run = await start('checkout', tea);
  const { task, hold } = await held(run, 'failure');
  expect(hold.reason).toContain('must return some text');
  expect(shop.calls()).toEqual([]);
  await worker.stop();
  await deploy();
  await task.resume(ann);
  expect(await run.result()).toEqual(receipt);
});
