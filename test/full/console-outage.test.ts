import { createClient } from 'holdpoint/client';
import { createConsole } from 'holdpoint/console';
import { startDevServer } from '../../src/dev-server';
import { authenticate, desk, listen } from '../console/desk';
import { browsing, button, sees, taskUrl } from '../console/pages';
import { describeInBrowser } from '../support/browser';
import { onEnd } from '../support/rig';

jest.setTimeout(600_000);

describeInBrowser('the review page in an outage', () => {
  const open = browsing();

  test('with no worker a verdict is queued, and with no server the page still reads, and each time says so', async () => {
    const temporal = await startDevServer({ ui: false });
    onEnd(() => temporal.stop());
    const { asking, shop, worker, startWorker, buyer, config } = await desk({ address: temporal.address });
    const [first, second] = [await asking(), await asking()];
    const before = process.env.TEMPORAL_ADDRESS;
    process.env.TEMPORAL_ADDRESS = temporal.address;
    const client = createClient(config);
    if (before === undefined) delete process.env.TEMPORAL_ADDRESS;
    else process.env.TEMPORAL_ADDRESS = before;
    onEnd(() => client.close());
    const url = await listen(createConsole({ client, authenticate }));
    await worker!.shutdown();

    const page = await open(taskUrl(url, first.task.id), 'reviewer');
    await sees(page, 'No worker is running');
    await button(page, 'Approve').click();
    await sees(page, 'The approve is queued');
    const next = await startWorker([buyer]);
    await first.task.result();
    expect(shop.charges()).toHaveLength(1);

    await next.shutdown();
    await temporal.stop();
    await page.goto(taskUrl(url, second.task.id));
    await sees(page, 'No Temporal server answers');
    await sees(page.getByRole('article'), second.request);
    await button(page, 'Approve').click();
    await sees(page.getByRole('article'), /Temporal server/);
    await page.getByRole('link', { name: 'Fleets' }).click();
    await sees(page, 'No fleet hold is in force');

    await page.context().setOffline(true);
    await sees(page, 'What you see may be out of date');
  });
});
