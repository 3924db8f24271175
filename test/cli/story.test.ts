import { userInfo } from 'node:os';
import { shownCommand } from '../support/cli';
import { heldFor, uniqueId, until } from '../support/rig';
import { order, restocking } from './shop';

test('an operator pauses, resumes and approves from the command line, and the shop charges once', async () => {
  const { cli, client, shop, mail } = await restocking();
  const id = uniqueId("tea's order");
  const task = client.task(id);

  const quoting = shop.hooks.hold('before', { kind: 'quote' });
  const started = await cli.json(['start', 'restock', '--id', id, '--input', '-'], { input: JSON.stringify(order) });
  expect(started).toEqual({ task: id, agent: 'restock', checked: true });
  await quoting.reached;
  const pausing = cli.json(['pause', id, '--reason', 'prices\u001b[2J\nApprove: forged']);
  await until(task, ({ status }) => status === 'draining');
  quoting.release();
  expect(await pausing).toMatchObject({ by: userInfo().username, status: 'paused', seal: { sequence: 1 } });

  const [saved, paused] = await Promise.all([cli.text(['checkpoint', id]), cli.text(['status', id])]);
  expect(paused).toContain('prices\\u001b[2J\\nApprove: forged');
  const refused = await cli.run(['resume', id, '--checkpoint', cli.write('cut.json', saved.slice(0, 300))]);
  expect(refused).toMatchObject({ code: 3, stdout: '', stderr: expect.stringContaining('(checkpoint-corrupt)') });
  expect(await task.checkpoint()).toMatchObject({
    status: 'paused',
    verdicts: [{ command: 'pause' }, { code: 'checkpoint-corrupt' }],
  });

  const reordered = JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(saved)).reverse()), null, '\t');
  const file = cli.write('saved.json', Buffer.from(`\ufeff${reordered.replaceAll('\n', '\r\n')}`, 'utf16le'));
  await cli.text([...shownCommand(paused, 'Resume'), '--checkpoint', file]);

  await heldFor(task, 'approval', 'buy');
  const parked = await cli.text(['status', id]);
  expect(parked).toContain('"cents": 12000');
  expect(shop.charges()).toHaveLength(0);
  const result = cli.json(['result', id]);
  await cli.text([...shownCommand(parked, 'Approve'), '--input', '{"sku": "tea", "cents": 9000}', '--by', 'reviewer']);
  await task.approve((await heldFor(task, 'approval', 'tell')).request, { by: 'reviewer' });

  expect(await result).toMatchObject({ sku: 'tea', cents: 9000 });
  expect(shop.charges()).toMatchObject([{ cents: 9000 }]);
  expect(mail.messages()).toHaveLength(1);
});

test('status says what to look for when a charge is in doubt, and its command settles it', async () => {
  const { cli, start, shop } = await restocking();
  shop.hooks.dropReply({ kind: 'charge' });
  const task = await start();
  await task.approve((await heldFor(task, 'approval', 'buy')).request, { by: 'reviewer' });
  const doubt = await heldFor(task, 'in-doubt');

  const status = await cli.text(['status', task.id]);
  const [charge] = shop.charges();
  for (const clue of ['purchase', '"sku": "tea"', charge!.key, doubt.claimedAt]) expect(status).toContain(clue);
  await cli.text([...shownCommand(status, 'It happened'), '--result', JSON.stringify({ id: charge!.id })]);

  await task.approve((await heldFor(task, 'approval', 'tell')).request, { by: 'reviewer' });
  expect(await task.result()).toEqual({ id: charge!.id });
  expect(shop.charges()).toHaveLength(1);
});
