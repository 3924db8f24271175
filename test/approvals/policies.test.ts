import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError } from '@temporalio/client';
import type { Notice } from 'holdpoint';
import type { HoldpointClient, TaskHandle } from 'holdpoint/client';
import { startDevServer } from '../../src/dev-server';
import { eventually, heldFor, onEnd, until } from '../support/rig';
import { buyerAt, buying, refusal, TEA } from './buyer';

const [reviewer, treasurer, director] = [{ by: 'reviewer' }, { by: 'treasurer' }, { by: 'director' }];
const LESS = { ...TEA, cents: 4_00 };

/** Time passing is what these tests are about, so here a sleep is the event. */
const past = (time: string | number) => sleep(Math.max(new Date(time).getTime() - Date.now(), 0) + 20);

/** On a slow machine a short deadline can end the task before a signal reaches it. */
function ifEnded(error: unknown) {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
}

/** The task's first request, read from its first checkpoint, where a short deadline cannot have removed it. */
async function firstRequest(client: HoldpointClient, task: TaskHandle) {
  await until(task, ({ sequence }) => sequence > 0);
  const { holds } = await client.records.checkpoint(task.id, 1);
  return holds.find((hold) => hold.kind === 'approval')!;
}

async function noticed(notices: Notice[], type: Notice['type'], count = 1) {
  while (notices.filter((notice) => notice.type === type).length < count) await sleep(20);
  return notices.filter((notice) => notice.type === type);
}

test('only named approvers decide, and the starter may reject but not approve', async () => {
  const { start, bought } = await buying({ approval: { approvers: ['Reviewer', 'starter'], notStarter: true } });
  const task = await start({ buy: TEA, more: LESS });
  const [buy, more] = [await heldFor(task, 'approval', 'buy'), await heldFor(task, 'approval', 'more')];

  const stranger = refusal('not-an-approver', 'Ask one of: Reviewer, starter');
  await expect(task.approve(buy.request, director)).rejects.toMatchObject(stranger);
  await expect(task.reject(buy.request, director)).rejects.toMatchObject(stranger);
  for (const by of ['starter', 'STARTER', 'star\u200bter', 'ｓｔａｒｔｅｒ']) {
    await expect(task.approve(buy.request, { by })).rejects.toMatchObject(
      refusal('not-an-approver', 'started the task'),
    );
  }
  await task.reject(more.request, { by: 'starter' });
  await task.approve(buy.request, reviewer);
  await task.result();
  expect(bought()).toEqual([TEA]);
});

test('two approvals must come from two people, and one rejection is final', async () => {
  const { start, bought } = await buying({ approval: { count: 2 } });
  const task = await start({ buy: TEA, more: LESS });
  const [buy, more] = [await heldFor(task, 'approval', 'buy'), await heldFor(task, 'approval', 'more')];

  expect((await task.approve(buy.request, { by: 'the reviewer' })).message).toContain('needs 1 more');
  for (const by of ['the reviewer', 'The  Reviewer', 'the\u00a0reviewer\u200b']) {
    expect(await task.approve(buy.request, { by })).toMatchObject({ outcome: 'duplicate' });
  }
  await expect(task.approve(buy.request, { by: '\u200b' })).rejects.toMatchObject(refusal('not-an-approver'));
  await task.approve(more.request, reviewer);
  await task.reject(more.request, treasurer);
  await expect(task.approve(more.request, director)).rejects.toMatchObject(refusal('already-decided', 'treasurer'));
  expect(bought()).toEqual([]);

  await task.approve(buy.request, treasurer);
  expect(await task.result()).toMatchObject({ buy: { outcome: 'done' }, more: { outcome: 'rejected' } });
  expect(bought()).toEqual([TEA]);
});

test('an edit voids the approvals given so far, and keeps the deadline', async () => {
  const { start, bought } = await buying({ approval: { count: 2, deadline: '1h' }, edit: true });
  const task = await start();
  const asked = await heldFor(task, 'approval');
  await task.approve(asked.request, reviewer);
  await task.approve(asked.request, { ...treasurer, input: LESS });

  const edited = await heldFor(task, 'approval');
  expect(edited.request).not.toBe(asked.request);
  expect(edited.expiresAt).toBe(asked.expiresAt);
  await expect(task.approve(asked.request, director)).rejects.toMatchObject(refusal('request-changed', edited.request));
  expect(await task.approve(edited.request, treasurer)).toMatchObject({ outcome: 'duplicate' });
  expect(bought()).toEqual([]);

  await task.approve(edited.request, reviewer);
  await task.result();
  expect(bought()).toEqual([LESS]);
});

test('a policy that wants signed-in verdicts refuses plain signals, for its doubts too', async () => {
  const { start, bought, temporal, client, shop } = await buying({ approval: { authenticated: true } });
  const task = await start();
  const { request } = await heldFor(task, 'approval');
  const unsigned = refusal('authentication-required');

  await temporal.workflow.getHandle(task.id).signal('approve', { request, ...reviewer, authenticated: true });
  await temporal.workflow.getHandle(task.id).signal('approve', { request, ...reviewer });
  await expect(task.reject(request, reviewer)).rejects.toMatchObject(unsigned);
  expect((await task.checkpoint()).verdicts?.map(({ outcome }) => outcome)).toEqual(['refused', 'refused', 'refused']);

  shop.hooks.dropReply({ kind: 'charge' });
  await task.approve(request, { ...reviewer, authenticated: true });
  const doubt = await heldFor(task, 'in-doubt');
  await expect(task.resolve(doubt.request, { ...reviewer, applied: true })).rejects.toMatchObject(unsigned);
  await task.resolve(doubt.request, { ...reviewer, applied: true, authenticated: true });
  await task.result();

  expect(bought()).toEqual([TEA]);
  const verdicts = (await client.records.trail(task.id)).filter(({ type }) => /refused|approved|resolved/.test(type));
  expect(verdicts.map(({ type, authenticated }) => `${type}${authenticated ? ', signed in' : ''}`)).toEqual([
    ...['refused', 'refused', 'refused', 'approved, signed in', 'refused', 'resolved, signed in'],
  ]);
});

test('a deadline rejects, even if an approval was waiting for a worker', async () => {
  const { start, bought, worker, startWorker, agent, temporal, client } = await buying({
    approval: { deadline: '1s' },
  });
  const task = await start();
  const { request, expiresAt } = await firstRequest(client, task);
  await worker!.shutdown();
  await temporal.workflow
    .getHandle(task.id)
    .signal('approve', { request, ...reviewer })
    .catch(ifEnded);
  await past(expiresAt!);
  await startWorker([agent]);

  expect(await task.result()).toMatchObject({
    buy: { outcome: 'rejected', by: 'holdpoint', reason: expect.stringContaining(expiresAt!) as string },
  });
  expect(bought()).toEqual([]);
});

test('approvals around the deadline each have one outcome, which the reviewer is told', async () => {
  const { start, shop, client } = await buying({ approval: { deadline: '1s' } });
  await Promise.all(
    [-700, -40, -10, 0, 300].map(async (offset) => {
      const sku = `tea at ${offset}`;
      const task = await start({ buy: { sku, cents: 1 } });
      const { request, expiresAt } = await firstRequest(client, task);
      await past(Date.parse(expiresAt!) + offset - 20);
      const approved = await task.approve(request, reviewer).then(Boolean, () => false);

      expect(await task.result()).toMatchObject({ buy: { outcome: approved ? 'done' : 'rejected' } });
      expect(shop.charges().filter((charge) => charge.sku === sku)).toHaveLength(Number(approved));
      expect(approved && offset > 0).toBe(false);
    }),
  );
});

test('a continue-as-new keeps the request, the approvals given, the deadline and the details', async () => {
  const server = await startDevServer({ dynamicConfig: { 'limit.historyCount.suggestContinueAsNew': 40 } });
  onEnd(server.stop);
  const terms = (deadline: '1h' | '3s') => ({ approval: { count: 2, deadline } });
  const [patient, hasty] = await Promise.all([
    buying(terms('1h'), { address: server.address }),
    buying(terms('3s'), { address: server.address }),
  ]);

  async function rollOver({ start, temporal, client }: typeof patient) {
    const task = await start();
    const hold = await firstRequest(client, task);
    const handle = temporal.workflow.getHandle(task.id);
    const firstRun = temporal.workflow.getHandle(task.id, (await handle.describe()).runId);
    await handle.signal('approve', { request: hold.request, ...reviewer }).catch(ifEnded);
    while ((await firstRun.describe()).status.name === 'RUNNING') {
      await handle.signal('wake').catch(ifEnded);
      await sleep(20);
    }
    return { task, hold, handle };
  }
  const [kept, lapsed] = await Promise.all([rollOver(patient), rollOver(hasty)]);

  expect(await heldFor(kept.task, 'approval')).toEqual(kept.hold);
  await until(kept.task, ({ pending }) => pending[0]?.approval?.given.length === 1);
  // The store answers for a new run that has yet to open it, and so has no details.
  await eventually(
    () => kept.handle.query<{ currentDetails: string }>('__temporal_workflow_metadata'),
    ({ currentDetails }) => currentDetails.includes(kept.hold.request),
  );
  await kept.task.approve(kept.hold.request, treasurer);
  await kept.task.result();
  expect(patient.bought()).toEqual([TEA]);

  const reason = expect.stringContaining(lapsed.hold.expiresAt!) as string;
  expect(await lapsed.task.result()).toMatchObject({ buy: { outcome: 'rejected', reason } });
  expect(hasty.bought()).toEqual([]);
});

test('a deadline escalates to more people, who have no deadline unless they are given one', async () => {
  const approval = { approvers: ['reviewer', 'treasurer'], count: 2, deadline: 300, escalate: { to: ['director'] } };
  const { start, bought, notices } = await buying({ approval, edit: true });
  const task = await start();
  expect(await noticed(notices, 'escalated')).toMatchObject([{ task: task.id, approvers: ['director'] }]);

  const escalated = await heldFor(task, 'approval');
  await task.approve(escalated.request, { ...director, input: LESS });
  const edited = await heldFor(task, 'approval');
  expect([escalated.expiresAt, edited.expiresAt]).toEqual([undefined, undefined]);
  await task.approve(edited.request, reviewer);
  await task.result();
  expect(bought()).toEqual([LESS]);
});

test('those to whom a request would be escalated cannot decide it before', async () => {
  const { start, bought } = await buying({
    approval: { approvers: ['reviewer'], deadline: '1h', escalate: { to: ['director'] } },
  });
  const task = await start();
  const { request } = await heldFor(task, 'approval');
  await expect(task.approve(request, director)).rejects.toMatchObject(refusal('not-an-approver'));
  await task.reject(request, reviewer);
  await task.result();
  expect(bought()).toEqual([]);
});

test('an escalation that nobody answers is rejected', async () => {
  const { start, bought, client } = await buying({
    approval: { deadline: 100, escalate: { to: ['director'], deadline: 100 } },
  });
  const task = await start();
  expect(await task.result()).toMatchObject({ buy: { outcome: 'rejected', by: 'holdpoint' } });
  const types = (await client.records.trail(task.id)).map(({ type }) => type);
  expect(types.filter((type) => /escalated|rejected|approved|claimed/.test(type))).toEqual(['escalated', 'rejected']);
  expect(bought()).toEqual([]);
});

test('reminders come until the request is decided, and seal nothing', async () => {
  const { start, bought, notices } = await buying({ approval: { approvers: ['reviewer'], remindEvery: 300 } });
  const task = await start();
  const { request } = await heldFor(task, 'approval');
  const [first, second] = await noticed(notices, 'reminder', 2);
  expect(first).toMatchObject({ hold: { request }, input: TEA, approvers: ['reviewer'] });
  expect(Date.parse(second!.at) - Date.parse(first!.at)).toBeGreaterThanOrEqual(300);
  expect(await task.checkpoint()).toMatchObject({ sequence: 1 });

  await task.approve(request, reviewer);
  await task.result();
  await noticed(notices, 'lifted');
  expect(notices.at(-1)).toMatchObject({ type: 'lifted' });
  expect(bought()).toEqual([TEA]);
});

test('a purchase approved before a long pause is asked for again, by the policy that it was approved under', async () => {
  const { start, bought, shop, worker, startWorker } = await buying({ approval: { staleAfter: 50 } });
  const task = await start();
  const asked = await heldFor(task, 'approval');
  await task.pause();
  const { at } = await task.approve(asked.request, reviewer);
  await Promise.all([past(Date.parse(at) + 50), worker!.shutdown()]);
  await startWorker([buyerAt(shop, { approval: { staleAfter: '7d' } })]);
  await task.resume();

  const again = await heldFor(task, 'approval');
  expect(again).toMatchObject({ reason: 'The earlier approval has gone stale.' });
  expect(again.request).not.toBe(asked.request);
  expect(bought()).toEqual([]);
  await task.approve(again.request, reviewer);
  await task.result();
  expect(bought()).toEqual([TEA]);
});

test('a stale approval does not count toward two', async () => {
  const { start, bought } = await buying({ approval: { count: 2, staleAfter: 50 } });
  const task = await start();
  const { request } = await heldFor(task, 'approval');
  const { at } = await task.approve(request, reviewer);
  await past(Date.parse(at) + 50);

  expect((await task.approve(request, treasurer)).message).toMatch(/gone stale.* needs 1 more/);
  await task.reject(request, director);
  await task.result();
  expect(bought()).toEqual([]);
});
