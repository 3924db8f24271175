import { defineAgent, tool } from 'holdpoint';
import { startConsole } from 'holdpoint/console';
import type { Locator } from 'playwright-core';
import { z } from 'zod';
import { describeInBrowser } from '../support/browser';
import { heldFor, latch, onEnd, uniqueId } from '../support/rig';
import { desk, listen } from './desk';
import { browsing, button, sees, taskUrl } from './pages';

describeInBrowser('the review page', () => {
  const open = browsing();

  test('two reviewers who click at once cause one charge, and the second is told who decided', async () => {
    const { url, asking, shop, client } = await desk();
    const { task } = await asking();
    const names = ['finance', 'purchasing'];
    const pages = await Promise.all(names.map((name) => open(taskUrl(url, task.id), name)));
    // Each click is kept in its browser until both have been made.
    const clicks = [latch(), latch()];
    for (const [n, page] of pages.entries())
      await page.route(/\/review\/\??$/, (route) => clicks[n]!.pass().then(() => route.continue()));
    await Promise.all(pages.map((page) => button(page, 'Approve').click()));
    await Promise.all(clicks.map(({ reached }) => reached));
    const charging = shop.hooks.hold('after', { kind: 'charge' });
    for (const click of clicks) click.open();

    await charging.reached;
    const approvals = (await client.records.trail(task.id)).filter(({ type }) => type === 'approved');
    expect(approvals).toMatchObject([{ authenticated: true }]);
    const winner = approvals[0]!.by!;
    const [first, second] = winner === names[0] ? pages : pages.toReversed();
    await sees(first!.getByRole('article'), `Approved by ${winner}.`);
    await sees(second!.getByRole('article'), new RegExp(`already-decided.*approved by ${winner}`));
    charging.release();
    await task.result();
    await sees(first!.getByRole('region', { name: 'Timeline' }), `${winner} signed in`);
    await sees(first!.getByRole('region', { name: 'Earlier effects' }), 'purchase');
    expect(shop.charges()).toHaveLength(1);
  });

  test('a page with no token, a post from another site and a viewer all decide nothing', async () => {
    const { url, asking, shop, client } = await desk();
    const { task, request } = await asking();
    const body = JSON.stringify({ command: 'approve', task: task.id, request });
    const server = await startConsole({ client, port: 0, by: 'operator' });
    onEnd(() => server.close());

    const viewer = await open(taskUrl(url, task.id), 'auditor');
    await sees(viewer, 'You are a viewer');
    expect(await viewer.getByRole('button', { name: /approve|reject|edit|pause/i }).count()).toBe(0);
    const init = { method: 'POST', body, headers: { 'content-type': 'application/json' } };
    expect(
      await viewer.evaluate(([to, init]) => fetch(to, init).then(({ status }) => status), [url, init] as const),
    ).toBe(403);

    // Another port is another origin, and yet gets the reviewer's cookie sent along.
    const form = `<form method="post" action="${url}" enctype="text/plain">
      <input name='${body.slice(0, -1)},"reason":"' value='"}'><button>Win</button></form>`;
    const elsewhere = await listen((_, response) => response.setHeader('content-type', 'text/html').end(form));
    const lured = await open(elsewhere, 'reviewer');
    const [refusal] = await Promise.all([lured.waitForResponse(url), button(lured, 'Win').click()]);
    expect(await refusal.json()).toMatchObject({ code: 'cross-site' });

    const page = await open(taskUrl(server.url, task.id));
    await sees(page, 'A token is needed');
    await page.getByLabel('Or paste the token').fill('not-the-token');
    await page.keyboard.press('Enter');
    await sees(page, "That is not this console's token");
    expect(shop.charges()).toHaveLength(0);

    // The printed link leaves the token with the browser, so that a notification's link then works.
    await page.getByLabel('Or paste the token').fill(` ${server.link}`);
    await page.keyboard.press('Enter');
    await button(page, 'Approve').waitFor();
    await page.evaluate('localStorage.clear()');
    await page.goto(server.link);
    await sees(page, task.id);
    expect(page.url()).not.toContain(server.token);
    const tab = await page.context().newPage();
    await tab.goto(taskUrl(server.url, task.id));
    await tab.getByLabel('Deciding as').fill('night shift');
    await button(tab, 'Approve').click();
    await sees(tab.getByRole('region', { name: 'Timeline' }), 'night shift declared');
    await task.result();
    expect(shop.charges()).toHaveLength(1);
  });

  test('an edit is shown as a diff and checked by the schema, and replaces the request that others see', async () => {
    const { url, asking, shop } = await desk({ approval: { count: 2 } });
    const { task } = await asking();
    const [editor, other] = await Promise.all([
      open(taskUrl(url, task.id), 'finance'),
      open(taskUrl(url, task.id), 'legal'),
    ]);
    await sees(other, '0 of 2 approvals');
    const late = latch();
    await other.route(/\/review\/\??$/, (route) => late.pass().then(() => route.continue()));
    await button(other, 'Approve').click();

    await button(editor, 'Edit…').click();
    await button(editor, 'Edit as JSON').click();
    const [input, submit] = [
      editor.getByRole('textbox', { name: 'Input' }),
      button(editor, 'Approve with these changes'),
    ];
    await input.fill('{"sku": "tea", ');
    await sees(editor, 'This is not valid JSON');
    expect(await submit.isDisabled()).toBe(true);
    await input.fill('{"cents": -5, "sku": "tea"}');
    expect(await editor.getByRole('list', { name: 'Changes' }).innerText()).toBe('input.cents\n12000\n-5');
    await submit.click();
    await sees(editor.getByRole('article'), /invalid-input.*cents: Too small/);
    await input.fill('{"cents": 2000, "sku": "tea"}');
    await submit.click();
    await sees(editor, '1 of 2 approvals: finance');

    late.open();
    const [old, renewed] = [other.getByRole('article').first(), other.getByRole('article').nth(1)];
    await sees(old, /request-changed.*finance edited the input/);
    await sees(renewed, 'Edited by finance');
    expect(await old.getByRole('button').allInnerTexts()).toEqual(['Next request']);
    expect(shop.charges()).toHaveLength(0);
    await button(renewed, 'Approve').click();
    await task.result();
    expect(shop.charges()).toMatchObject([{ cents: 2000 }]);
  });

  test("on a phone and by keyboard, an agent's text stays text, and a rejection carries its reason", async () => {
    const { url, asking, shop } = await desk();
    const page = await open(url, 'reviewer', { viewport: { width: 360, height: 700 }, colorScheme: 'dark' });
    await sees(page, 'Nothing needs you');
    const markup = `<img src=x onerror="alert(1)">${'wide'.repeat(40)}`;
    const { task } = await asking({ id: uniqueId('a/b #?%<i>'), input: { sku: `${markup}\u202e\u200b\u{e0041}` } });
    async function press(target: Locator) {
      await target.waitFor();
      while (!(await target.and(page.locator(':focus')).count())) await page.keyboard.press('Tab');
      await page.keyboard.press('Enter');
    }

    await press(page.getByRole('link', { name: /Approve purchase/ }));
    await sees(page.getByRole('article'), `${markup}U+202E U+200B U+E0041`);
    await sees(page.getByRole('region', { name: 'Conversation' }), `I will buy ${markup}`);
    await sees(page.getByRole('region', { name: 'Artifacts' }), 'shopping list');
    expect(await page.locator('main img, main i').count()).toBe(0);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(360);

    await press(button(page, 'Edit…'));
    await press(button(page, 'Edit as JSON'));
    expect(await page.getByRole('textbox').inputValue()).toContain('\\u202E\\u200B\\uDB40\\uDC41');
    await press(button(page, 'Back'));
    await press(button(page, 'Reject…'));
    await page.keyboard.type('Not a product');
    await press(button(page, 'Reject'));
    expect(await task.result()).toMatchObject({ outcome: 'rejected', by: 'reviewer', reason: 'Not a product' });
    expect(shop.charges()).toHaveLength(0);
  });

  test('a reviewer pauses, raises the budget, resumes and resolves a doubt', async () => {
    const { url, start, shop, client } = await desk({ approval: false });
    const task = await start({ budget: { cents: 50_00 } });
    await heldFor(task, 'budget');
    const page = await open(taskUrl(url, task.id), 'reviewer');
    await button(page, 'Keep paused').click();
    await sees(page, 'Paused by reviewer');
    await page.getByLabel('New limit on money').fill('150.10');
    await button(page, 'Raise the limit').click();
    await sees(page.getByRole('region', { name: 'Spend' }), '0.00 of 150.10');

    shop.hooks.dropReply({ kind: 'charge' });
    await button(page, 'Resume').click();
    await button(page, 'It did not happen…').click();
    await page.getByLabel('Reason').fill('Not in the list');
    await button(page, 'Run it again').click();
    await sees(page.getByRole('article'), 'too-early');
    await button(page, 'Back').click();
    await button(page, 'It happened…').click();
    await page.getByLabel('Result, as JSON').fill('{"id": "charge-1"}');
    await button(page, 'Record as applied').click();
    expect(await task.result()).toMatchObject({ result: { id: 'charge-1' } });
    expect(shop.charges()).toHaveLength(1);
    const named = (await client.records.trail(task.id)).filter(({ by }) => by === 'reviewer');
    expect(named.filter(({ authenticated }) => !authenticated)).toEqual([]);
  });

  test("a failure is retried and given up, and a child's request is listed once", async () => {
    let attempts = 0;
    const check = tool({
      input: z.null(),
      retry: { attempts: 1 },
      run: () => Promise.reject(new Error(`Broke ${++attempts}`)),
    });
    const checker = defineAgent({
      name: 'checker',
      version: 1,
      input: z.null(),
      tools: { check },
      plan: ({ failed }) =>
        failed.look ? { done: 'gave up' } : { steps: [{ name: 'look', tool: 'check', input: null }] },
    });
    const { url, client, boss, shop } = await desk({ agents: [checker] });
    const failing = await client.start(checker, { id: uniqueId(), input: null });
    await heldFor(failing, 'failure');
    const parent = await client.start(boss, { id: uniqueId(), input: {} });
    const child = (await heldFor(parent, 'approval')).task!;

    const page = await open(url, 'reviewer');
    const rows = page.getByRole('list', { name: 'Waiting' }).getByRole('link');
    await rows.first().waitFor();
    expect(await rows.allInnerTexts()).toEqual([
      expect.stringContaining('check failed'),
      expect.stringContaining(child),
    ]);
    await page.getByRole('searchbox').fill('nothing');
    await page.getByRole('link', { name: 'nothing' }).click();
    await sees(page, 'No such task');
    await page.goBack();
    await page.getByRole('searchbox').fill('');
    await button(page, 'Failures 1').click();
    await page.getByRole('button', { name: 'Failures 1', pressed: true }).waitFor();
    await rows.click();
    await button(page, 'Try again').click();
    await button(page.getByRole('article').filter({ hasText: 'Broke 2' }), 'Give up the step…').click();
    await page.getByLabel('Reason').fill('Not needed');
    await button(page, 'Give up the step').click();
    expect(await failing.result()).toBe('gave up');
    await sees(page.getByRole('article').first(), 'Tried again by reviewer.');
    await sees(page.getByRole('article').last(), /Given up by reviewer: .*Not needed/);

    await page.goto(taskUrl(url, parent.id));
    await page.getByRole('link', { name: child }).first().click();
    await button(page, 'Approve').click();
    await parent.result();
    expect(shop.charges()).toHaveLength(1);
  });

  test('the fleet view follows a drain and gives the report, and the page notices when the worker stops', async () => {
    const { url, start, shop, client, worker } = await desk({ approval: false });
    const charging = shop.hooks.hold('after', { kind: 'charge' });
    const task = await start();
    await charging.reached;
    await client.fleet.pause('deploy', { by: 'operator', wait: false });
    const page = await open(`${url}/#/fleets`, 'auditor');
    await sees(page, `${task.id} is finishing purchase`);
    await sees(page, '0 of 1');
    charging.release();
    await sees(page, '1 of 1');
    await button(page, 'Show the report').click();
    await sees(page, 'The hold is not over');
    await client.fleet.resume('deploy', { by: 'operator' });
    await task.result();
    await sees(page, 'No fleet hold is in force');
    await page.getByText('The hold is not over').waitFor({ state: 'detached' });
    await sees(page, 'Passed No effect was repeated');
    await worker!.shutdown();
    await sees(page, 'No worker is running');
  });
});
