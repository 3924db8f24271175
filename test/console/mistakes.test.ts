import { defineAgent, effect } from 'holdpoint';
import { startConsole } from 'holdpoint/console';
import { z } from 'zod';
import { describeInBrowser } from '../support/browser';
import { eventually, heldFor, onEnd, uniqueId } from '../support/rig';
import { desk } from './desk';
import { browsing, button, sees, taskUrl } from './pages';

describeInBrowser("a reviewer's slips on the review page", () => {
  const open = browsing();

  test('a typed limit is read rightly or refused, and is shown in words before and after the click', async () => {
    const { url, start, shop } = await desk({ approval: false });
    const task = await start({ budget: { cents: 50_00 } });
    await heldFor(task, 'budget');
    await task.pause();
    const page = await open(taskUrl(url, task.id), 'reviewer');
    async function type(label: string, text: string) {
      await page.getByLabel(label).clear();
      await page.getByLabel(label).pressSequentially(text);
    }

    await type('New limit on money', '1,500');
    await page.keyboard.press('Enter');
    await sees(page, '1,500 means different amounts in different countries');
    await type('New limit on money', '150,50');
    await sees(page, 'This raises the limit from 50.00 to 150.50');
    await button(page, 'Raise the limit').click();
    await sees(page.getByRole('article'), 'The money limit was raised from 50.00 to 150.50');
    expect((await task.checkpoint()).budget.micros).toBe(150_500_000);

    await task.budget({ time: 0 });
    await task.resume();
    await sees(page, 'New limit on time');
    await type('New limit on time', '600');
    await page.keyboard.press('Enter');
    await sees(page, 'Write it as a number and its unit');
    await type('New limit on time', '10m');
    await sees(page, 'from 0 seconds to 10 minutes');
    await page.keyboard.press('Enter');
    await task.result();
    expect((await task.checkpoint()).budget.time).toBe(600_000);
    expect(shop.charges()).toHaveLength(1);
  });

  test('JSON that would be changed by reading it is refused, and the rest arrives as it was typed', async () => {
    const { url, asking, shop } = await desk();
    const { task, request } = await asking();
    const page = await open(taskUrl(url, task.id), 'reviewer');
    await button(page, 'Edit…').click();
    await button(page, 'Edit as JSON').click();
    await page.getByRole('textbox', { name: 'Input' }).fill('{"sku": "tea", "cents": 100, "cents": 90000}');
    await sees(page, 'This has the key "cents" twice');
    expect(await button(page, 'Approve with these changes').isDisabled()).toBe(true);
    const data = `{"command": "approve", "task": "${task.id}", "request": "${request}", "input": {"sku": "tea", "cents": 1, "cents": 2}}`;
    const direct = await page.request.post(url, {
      data: Buffer.from(data),
      headers: { 'content-type': 'application/json' },
    });
    expect(await direct.json()).toMatchObject({ message: expect.stringContaining('"cents" twice') });

    shop.hooks.dropReply({ kind: 'charge' });
    await task.approve(request, { by: 'reviewer' });
    await sees(page, 'It happened…');
    await button(page, 'It happened…').click();
    const result = page.getByLabel('Result, as JSON');
    for (const [typed, problem] of [
      ['{"id": 9007199254740993}', 'would be read as 9007199254740992'],
      ['[1e999]', 'would be read as Infinity'],
      ['[-0]', 'has -0'],
    ] as const) {
      await result.fill(typed);
      await button(page, 'Record as applied').click();
      await sees(page, problem);
    }
    const exact = '{"id":"9007199254740993","__proto__":{"rate":0.1},"half":"\\ud83d","none":null}';
    await result.fill(exact);
    await button(page, 'Record as applied').click();
    await task.result();
    const [step] = (await task.checkpoint()).completed;
    expect(Object.entries((step as any).result).sort()).toEqual(Object.entries(JSON.parse(exact)).sort());
    expect(shop.charges()).toHaveLength(1);
  });

  test('the form misreads nothing, and changes nothing that was not touched', async () => {
    const ran: unknown[] = [];
    const Call = z.object({ rate: z.number(), id: z.any().meta({ type: ['string', 'integer'] }), text: z.string() });
    const agent = defineAgent({
      name: 'sender',
      version: 1,
      input: Call,
      tools: { send: effect({ input: Call, approval: true, edit: true, run: (call) => ran.push(call) }) },
      run: ({ input, step }) => step('send', 'send', input),
    });
    const { url, client } = await desk({ agents: [agent] });
    const task = await client.start(agent, { id: uniqueId(), input: { rate: 2, id: 1001, text: 'a\r\nHi\nb\rc' } });
    await heldFor(task, 'approval');
    const page = await open(taskUrl(url, task.id), 'reviewer');
    await button(page, 'Edit…').click();
    const fill = async (name: string, change: (text: string) => string) => {
      const field = page.getByRole('textbox', { name, exact: true });
      await field.fill(change(await field.inputValue()));
    };
    await fill('rate', () => '1000,000');
    await sees(page, 'different countries');
    await fill('rate', () => '1,5');
    await fill('id', (id) => id.replace('1001', '1002'));
    await fill('text', (text) => text.replace('Hi', 'Ho'));
    await button(page, 'Approve with these changes').press('Enter');
    await task.result();
    expect(ran).toEqual([{ rate: 1.5, id: 1002, text: 'a\r\nHo\nb\rc' }]);
  });

  test('no repeated key or tap decides anything', async () => {
    const { url, asking, shop } = await desk();
    const { task } = await asking();
    const page = await open(taskUrl(url, task.id), 'reviewer', { hasTouch: true });
    const sent: string[] = [];
    page.on('request', (request) => request.method() === 'POST' && sent.push(request.postDataJSON().command));
    async function pressAgainAndAgain(key: string) {
      for (let n = 0; n < 4; n++) await page.keyboard.press(key);
      for (let n = 0; n < 4; n++) await page.keyboard.down(key);
      await page.keyboard.up(key);
    }

    await button(page, 'Reject…').click();
    for (const key of ['Enter', 'Space']) {
      await button(page, 'Back').focus();
      await pressAgainAndAgain(key);
      expect(sent).toEqual([]);
    }
    await button(page, 'Back').click();

    await button(page, 'Keep paused').focus();
    await page.keyboard.press('Enter');
    await sees(page, 'Paused by reviewer');
    await pressAgainAndAgain('Enter');
    await button(page, 'Resume').click();
    await button(page, 'Keep paused').waitFor();
    expect(sent).toEqual(['pause', 'resume']);

    // Not a trial click, which the page counts as a press, and which scrolls while it waits for a button that has moved.
    const { x, y, width, height } = (await button(page, 'Keep paused').boundingBox())!;
    const place = [x + width / 2, y + height / 2] as const;
    const underFinger = (label: string) =>
      eventually(
        () => page.evaluate(`document.elementFromPoint(${place.join()})?.closest('button:enabled')?.textContent`),
        (found) => found === label,
      );
    const warning = page.getByText('That looked like a repeated tap');

    // With the clock stopped, each tap follows the last at once however slow the machine is.
    await page.clock.setFixedTime(Date.now() + 5000);
    await underFinger('Keep paused');
    await page.touchscreen.tap(...place);
    await underFinger('Resume');
    expect(await warning.count()).toBe(0);
    await Promise.all([warning.waitFor(), page.touchscreen.tap(...place)]);
    await page.mouse.click(...place);
    expect(sent).toEqual(['pause', 'resume', 'pause']);

    await page.clock.setFixedTime(Date.now() + 10_000);
    await page.touchscreen.tap(...place);
    await underFinger('Keep paused');
    expect(sent).toEqual(['pause', 'resume', 'pause', 'resume']);
    await button(page, 'Approve').click();
    await task.result();
    expect(shop.charges()).toHaveLength(1);
  });

  test('a click is refused if another tab has changed the name or the sign-in', async () => {
    const { url, asking, shop, client } = await desk({ approval: { count: 2 } });
    const { task } = await asking();
    const approvers = async () =>
      (await client.records.trail(task.id)).flatMap(({ type, by }) => (type === 'approved' ? by : []));

    const mounted = await open(taskUrl(url, task.id), 'finance');
    await sees(mounted.getByRole('banner'), 'finance');
    await mounted.context().addCookies([{ name: 'user', value: 'legal', url: new URL(url).origin }]);
    await button(mounted, 'Approve').click();
    await sees(mounted, 'This page showed finance, but you are now signed in as legal');
    await sees(mounted.getByRole('banner'), 'legal');

    const server = await startConsole({ client, port: 0, by: 'operator' });
    onEnd(() => server.close());
    const first = await open(server.link);
    await sees(first, task.id);
    await first.goto(taskUrl(server.url, task.id));
    const second = await first.context().newPage();
    await second.goto(server.url);
    await second.getByLabel('Deciding as').fill('night shift');
    await first.waitForFunction("localStorage.getItem('holdpoint.name') === 'night shift'");
    await button(first, 'Approve').click();
    await sees(first, 'another tab has changed the name to "night shift"');
    expect(await first.getByLabel('Deciding as').inputValue()).toBe('night shift');
    expect(await approvers()).toEqual([]);

    await button(mounted, 'Approve').press('Enter');
    await sees(first, '1 of 2 approvals: legal');
    await button(first, 'Approve').press('Enter');
    await task.result();
    expect(await approvers()).toEqual(['legal', 'night shift']);
    expect(shop.charges()).toHaveLength(1);
  });
});
