import { browsing, button, sees } from '../console/pages';
import { describeInBrowser } from '../support/browser';
import { spawnEntry } from '../support/processes';
import { eventually, onEnd } from '../support/rig';

describeInBrowser('the chat example', () => {
  const open = browsing();

  test('survives a reload and a kill mid-reply, and the shop makes only the refund that was approved', async () => {
    const example = spawnEntry('examples/chat/main.ts');
    onEnd(() => example.stop());
    const printed = async (label: string) => (await example.waitForLine(label)).split(' ').at(-1)!;
    const page = await open(await printed('Chat:'), undefined, { viewport: { width: 420, height: 760 } });
    const refunds = async () => (await fetch(await printed('Refunds so far:'))).json();
    const say = (text: string) =>
      page
        .getByLabel('Message')
        .fill(text)
        .then(() => page.keyboard.press('Enter'));
    const idle = () => page.locator('main[aria-busy=false]').waitFor();
    const lastReply = page.locator('article.assistant').last();
    const whole = /^I can list your orders, (?:(?!I can list).)* nothing is said twice\.$/s;
    await sees(page, /SCRIPTED, not a real model/);

    await say('What can you do?');
    await sees(page, 'I can list your');
    const resumed = page.waitForResponse(/stream$/);
    await page.reload();
    expect((await resumed).status()).toBe(200);
    await sees(page, 'said twice.');
    await idle();
    expect(await page.locator('article').allInnerTexts()).toEqual(['What can you do?', expect.stringMatching(whole)]);

    await say('Once more, please.');
    await sees(page.locator('article.assistant').nth(1), 'I can list your');
    process.kill(Number(/Worker (\d+)/.exec(example.stdout())![1]), 'SIGKILL');
    expect(await lastReply.innerText()).not.toMatch(whole);
    await sees(lastReply, 'said twice.');
    await idle();
    expect(await lastReply.innerText()).toMatch(whole);

    await say('Refund order 1001');
    await sees(page, 'Waiting for someone at the shop');
    expect(await button(page, 'Confirm').count()).toBe(0);
    const review = await open(await printed('Review page:'));
    await review
      .getByRole('link', { name: /refund/ })
      .first()
      .click();
    await button(review, 'Approve').click();
    await sees(page, 'Your refund is on its way.');

    await say('Refund order 1002');
    await sees(page, 'Waiting for someone at the shop');
    await say('Oh, never mind.');
    await sees(page, 'I have withdrawn it, and nothing has changed.');

    await say('Send order 1002 to <b>5 Mill Lane</b>');
    await button(page, 'Confirm').waitFor();
    if (process.env.HOLDPOINT_SCREENSHOTS)
      await page.screenshot({ path: `${process.env.HOLDPOINT_SCREENSHOTS}/chat.png` });
    await button(page, 'Confirm').click();
    await sees(page, 'It goes to the new address.');
    await idle();
    expect(await page.locator('section').allInnerTexts()).toEqual([
      'Refund $80.00 for order 1001\nDone',
      'Refund $24.00 for order 1002\nThe call was withdrawn.',
      'Send order 1002 to <b>5 Mill Lane</b>\nDone',
    ]);

    const live = await page.getByRole('log').innerText();
    await page.reload();
    await eventually(
      () => page.getByRole('log').innerText(),
      (text) => text.includes('new address'),
    );
    expect(await page.getByRole('log').innerText()).toBe(live);
    expect(await refunds()).toEqual([{ order: 1001, cents: 80_00 }]);
    expect(await example.stop()).toMatchObject({ code: 0, stderr: '' });
  });
});
