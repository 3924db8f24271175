import { defineAgent, effect } from 'holdpoint';
import { z } from 'zod';
import { startMailServer } from '../../examples/services/mail';
import { spawnEntry } from '../support/processes';
import { heldFor, onEnd, rig, uniqueId } from '../support/rig';
import { lookupAt } from './buyer';
import { shopping } from './shopping';

test('a worker killed after the charge is noticed by heartbeat, long before the timeout, and does not charge again', async () => {
  const { shop, start, env, startWorker, buyer, attempts } = await shopping({ timeout: '1h' }, { agents: undefined });
  const doomed = spawnEntry('test/effects/doomed-worker.ts', [shop.url], { env });
  const charged = shop.hooks.hold('after');
  const task = await start();
  await charged.reached;
  await doomed.stop('SIGKILL');
  await startWorker([buyer]);

  const { request, reason } = await heldFor(task, 'in-doubt');
  expect(reason).toContain('its worker stopped');
  await task.resolve(request, { by: 'operator', applied: true, result: 'paid' });
  expect(await task.result()).toBe('paid');
  expect(attempts()).toHaveLength(1);
});

test('a lookup that keeps losing its worker is given up, and a person is asked', async () => {
  let lose = () => {};
  const { shop, start, startWorker, buyer, lookups } = await shopping(
    ({ url }) => ({
      recover: { lookup: (...args) => Promise.resolve(lookupAt(url)!.lookup!(...args)).then(() => (lose(), hang())) },
    }),
    { agents: undefined },
  );
  const hang = () => new Promise<never>((_, reject) => onEnd(() => reject(new Error('The test is over.'))));
  // To Temporal, an activity that fails with no reply is one whose worker died.
  const losable = () => ({
    inbound: {
      execute: (input, next) =>
        new Promise((resolve, reject) => {
          if (input.args[0].kind === 'step') lose = () => reject(new Error('Lost.'));
          next(input).then(resolve, reject);
        }),
    },
  });
  await startWorker([buyer], { temporal: { interceptors: { activity: [losable] } } });
  shop.hooks.dropReply({ kind: 'charge' });
  const task = await start();

  await task.resolve((await heldFor(task, 'in-doubt')).request, { by: 'operator', applied: true, result: 'paid' });
  expect(await task.result()).toBe('paid');
  expect(lookups()).toHaveLength(3);
  expect(shop.charges()).toHaveLength(1);
});

test('three rounds of review, each on a new worker, send one email a round', async () => {
  const mail = await startMailServer();
  onEnd(mail.stop);
  const send = effect({
    input: z.string(),
    run: (subject) => mail.client.send({ to: 'reviewer@example.com', subject, text: 'Please look.' }),
  });
  const accept = effect({ input: z.string(), approval: true, run: () => 'accepted' });
  const order = [1, 2, 3].flatMap((round) => (['send', 'accept'] as const).map((tool) => ({ tool, round })));
  const drafter = defineAgent({
    name: 'drafter',
    version: 1,
    input: z.null(),
    tools: { send, accept },
    plan({ completed }) {
      const next = order[Object.keys(completed).length];
      if (!next) return { done: 'sent' };
      return { steps: [{ name: `${next.tool}-${next.round}`, tool: next.tool, input: `Draft ${next.round}` }] };
    },
  });
  const { client, startWorker } = await rig();
  let worker = await startWorker([drafter]);
  const task = await client.start(drafter, { id: uniqueId(), input: null });
  for (const round of [1, 2, 3]) {
    const { request } = await heldFor(task, 'approval', `accept-${round}`);
    await worker.shutdown();
    worker = await startWorker([drafter]);
    await task.approve(request, { by: 'reviewer' });
  }
  expect(await task.result()).toBe('sent');
  expect(mail.messages().map(({ subject }) => subject)).toEqual(['Draft 1', 'Draft 2', 'Draft 3']);
});
