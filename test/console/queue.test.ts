import { describeInBrowser } from '../support/browser';
import { encryption } from '../support/codec';
import { heldFor, uniqueId } from '../support/rig';
import { desk } from './desk';
import { browsing, button, sees, taskUrl } from './pages';

describeInBrowser('the review page with no worker', () => {
  const open = browsing();

  test('every reviewer sees what is queued, and what the page says of it comes true', async () => {
    const { url, client, boss, buyer, shop, worker, startWorker, temporal } = await desk({ codecs: [encryption()] });
    const parent = await client.start(boss, { id: uniqueId(), input: {} });
    const { task: id, request } = await heldFor(parent, 'approval');
    const task = client.task(id!);
    await expect(task.approve(request, { by: 'early', input: 'nonsense' })).rejects.toThrow();
    await worker!.shutdown();

    const page = await open(taskUrl(url, task.id), 'finance');
    await button(page, 'Reject…').click();
    await sees(page, 'The call will not run');
    await page.route(/view=queued/, (route) => route.abort());
    await sees(page, 'The queue cannot be read');
    await sees(page, 'An earlier answer may be queued');
    await page.unroute(/view=queued/);
    await sees(page, 'The call will not run');
    expect(await page.getByText('The queue cannot be read').count()).toBe(0);
    await button(page, 'Back').click();
    await button(page, 'Approve').click();
    await sees(page, 'The approve is queued');
    await page.reload();
    await sees(page.getByRole('article'), 'An approval by finance is queued');

    const other = await open(taskUrl(url, task.id), 'legal');
    await sees(other.getByRole('article'), /Once one decides a request, later answers are refused/);
    await button(other, 'Reject…').click();
    await sees(other, 'An earlier answer is queued, and is judged first');
    expect(await other.getByText('The call will not run').count()).toBe(0);
    await other.getByLabel('Reason').fill('Too much');
    await button(other, 'Reject').click();
    await sees(other, /The reject is queued.*may refuse it/);
    await temporal.workflow.getHandle(parent.id).signal('reject', { request, by: 'night shift' });
    await temporal.workflow.getHandle(task.id).signal('pause');
    await sees(page, 'A pause is queued');
    await sees(page, 'by night shift is queued');
    expect(
      await page.getByRole('article').getByRole('paragraph').filter({ hasText: 'is queued' }).allInnerTexts(),
    ).toEqual([
      expect.stringContaining('An approval by finance'),
      expect.stringContaining('A rejection by legal'),
      expect.stringContaining('A rejection by night shift'),
    ]);

    // Only the child's own queue is in a known order.
    await temporal.workflow.getHandle(parent.id).terminate();
    await startWorker([buyer, boss]);
    await heldFor(task, 'operator');
    await sees(page, 'Approved by finance');
    await sees(page.getByRole('region', { name: 'Timeline' }), 'Reject refused (already-decided)');
    await page.getByText('is queued').first().waitFor({ state: 'detached' });
    expect(shop.charges()).toHaveLength(0);
    await task.resume();
    await task.result();
    expect(shop.charges()).toHaveLength(1);
  });

  test('a queued raise is shown with its amount, and a second cannot lower it', async () => {
    const { url, start, buyer, worker, startWorker, temporal } = await desk({ approval: false });
    const task = await start({ budget: { cents: 100_00 } });
    await heldFor(task, 'budget');
    await worker!.shutdown();
    await temporal.workflow.getHandle(task.id).signal('budget', { cents: 500_00, by: 'finance' });

    const page = await open(taskUrl(url, task.id), 'legal');
    await sees(page, 'A change of limits (money to 500.00) by finance is queued');
    await page.getByLabel('New limit on money').fill('200');
    await button(page, 'Raise the limit').click();
    await sees(page.getByRole('article'), /refused.*500\.00.*Nothing was changed/);

    await startWorker([buyer]);
    await task.result();
    expect((await task.checkpoint()).budget.micros).toBe(500_000_000);
  });
});
