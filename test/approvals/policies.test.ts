import { setTimeout as sleep } from 'node:timers/promises';
import type { Notice } from 'holdpoint';
import { startDevServer } from '../../src/dev-server';
import { heldFor, onEnd, until } from '../support/rig';
import { buying, refusal, TEA } from './buyer';

const [reviewer, treasurer, director] = [{ by: 'reviewer' }, { by: 'treasurer' }, { by: 'director' }];
const LESS = { ...TEA, cents: 4_00 };

/** Time passing is what these tests are about, so here a sleep is the event. */
const past = (time: string | number) => sleep(Math.max(new Date(time).getTime() - Date.now(), 0) + 20);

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
  const { start, bought, worker, startWorker, agent, temporal } = await buying({ approval: { deadline: '3s' } });
  const task = await start();
  const { request, expiresAt } = await heldFor(task, 'approval');
  await worker!.shutdown();
  await temporal.workflow.getHandle(task.id).signal('approve', { request, ...reviewer });
  await past(expiresAt!);
  await startWorker([agent]);

  expect(await task.result()).toMatchObject({
    buy: { outcome: 'rejected', by: 'holdpoint', reason: expect.stringContaining(expiresAt!) as string },
  });
  expect(bought()).toEqual([]);
});

test('approvals around the deadline each have one outcome, which the reviewer is told', async () => {
  const { start, shop } = await buying({ approval: { deadline: '1500ms' } });
  await Promise.all(
    [-1000, -40, -10, 0, 300].map(async (offset) => {
      const sku = `tea at ${offset}`;
      const task = await start({ buy: { sku, cents: 1 } });
      const { holds } = await until(task, ({ seal }) => seal);
      const [hold] = holds.filter((hold) => hold.kind === 'approval');
      if (hold) await past(Date.parse(hold.expiresAt!) + offset - 20);
      const approved = await task.approve(hold?.request ?? 'req-0', reviewer).then(Boolean, () => false);

      expect(await task.result()).toMatchObject({ buy: { outcome: approved ? 'done' : 'rejected' } });
      expect(shop.charges().filter((charge) => charge.sku === sku)).toHaveLength(Number(approved));
      expect(approved && offset > 0).toBe(false);
    }),
  );
});

test('a continue-as-new keeps the request, the approvals given, the deadline and the details', async () => {
  const server = await startDevServer({ dynamicConfig: { 'limit.historyCount.suggestContinueAsNew': 40 } });
  onEnd(server.stop);
  const terms = (deadline: '1h' | '4s') => ({ approval: { count: 2, deadline } });
  const [patient, hasty] = await Promise.all([
    buying(terms('1h'), { address: server.address }),
    buying(terms('4s'), { address: server.address }),
  ]);

  async function rollOver({ start, temporal }: typeof patient) {
    const task = await start();
    const hold = await heldFor(task, 'approval');
    const handle = temporal.workflow.getHandle(task.id);
    const { runId } = await handle.describe();
    await handle.signal('approve', { request: hold.request, ...reviewer });
    for (
      let now = await handle.describe();
      now.runId === runId && now.status.name === 'RUNNING';
      now = await handle.describe()
    ) {
      await handle.signal('wake').then(
        () => sleep(20),
        () => undefined,
      );
    }
    return { task, hold, handle };
  }
  const [kept, lapsed] = await Promise.all([rollOver(patient), rollOver(hasty)]);

  expect(await heldFor(kept.task, 'approval')).toEqual(kept.hold);
  await until(kept.task, ({ pending }) => pending[0]?.approval?.given.length === 1);
  const { currentDetails } = await kept.handle.query<{ currentDetails: string }>('__temporal_workflow_metadata');
  expect(currentDetails).toContain(kept.hold.request);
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

test('a purchase approved before a long pause is asked for again, and a stale approval does not count toward two', async () => {
  const { start, bought } = await buying({ approval: { count: 2, staleAfter: '3s' } });
  const task = await start({ buy: TEA, more: LESS });
  const [buy, more] = [await heldFor(task, 'approval', 'buy'), await heldFor(task, 'approval', 'more')];
  await task.pause();
  await Promise.all([task.approve(buy.request, reviewer), task.approve(buy.request, treasurer)]);
  const { at } = await task.approve(more.request, reviewer);
  await past(Date.parse(at) + 3000);

  expect((await task.approve(more.request, treasurer)).message).toMatch(/gone stale.* needs 1 more/);
  await task.reject(more.request, director);
  await task.resume();
  const again = await heldFor(task, 'approval', 'buy');
  expect(again).toMatchObject({ reason: 'The earlier approval has gone stale.' });
  expect(again.request).not.toBe(buy.request);
  expect(bought()).toEqual([]);

  await Promise.all([task.approve(again.request, reviewer), task.approve(again.request, treasurer)]);
  await task.result();
  expect(bought()).toEqual([TEA]);
});
