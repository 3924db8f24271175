import { defineAgent, effect } from 'holdpoint';
import { createConsole } from 'holdpoint/console';
import type { Page } from 'playwright-core';
import { z } from 'zod';
import { describeInBrowser } from '../support/browser';
import { heldFor, rig, uniqueId } from '../support/rig';
import { listen } from './desk';
import { browsing, button, sees } from './pages';

const dollars = (cents: number) => (cents / 100).toLocaleString('en', { style: 'currency', currency: 'USD' });
const Line = z.object({ sku: z.string().min(1), quantity: z.int().positive(), unitCents: z.int().positive() });
const totalOf = ({ lines }) => lines.reduce((sum, { quantity, unitCents }) => sum + quantity * unitCents, 0);
const HTML = `<html>\r\n<body>\r\n${'\t<p>Thank you for your order. It leaves our warehouse this week. ❤️ 👩‍💻</p>\r\n'.repeat(30)}\t<p>Please pay 1200 dollars by Friday.</p>\r\n${'\t<p>Our terms apply.</p>\r\n'.repeat(30)}</body>\r\n</html>`;

function callOf(n: number) {
  if (n % 3 === 0) return { tool: 'refund', input: { order: 1001 + n, cents: 80_00 + n * 3_50, reason: 'damaged' } };
  if (n % 3 === 1)
    return {
      tool: 'email',
      input: { to: `customer${n}@example.com`, subject: `Your invoice ${2000 + n}`, html: HTML },
    };
  const lines = [
    { sku: `TEA-${n}`, quantity: 12, unitCents: 18_50 },
    { sku: 'KETTLE-1', quantity: 2, unitCents: 64_00 },
  ];
  return {
    tool: 'purchase',
    input: {
      supplier: 'Leaf Wholesale',
      lines,
      delivery: { address: { street: '5 Mill Lane', city: 'York' }, express: false },
    },
  };
}

async function office() {
  const done: any[] = [];
  const common = { approval: true, edit: true, run: (input, { scope }) => done.push({ scope, ...input }) };
  const tools = {
    refund: effect({
      ...common,
      input: z.object({ order: z.int(), cents: z.int().positive(), reason: z.enum(['damaged', 'late', 'unwanted']) }),
      describe: ({ order, cents }) => `Refund ${dollars(cents)} to order ${order}`,
      cost: ({ cents }) => ({ cents }),
    }),
    email: effect({
      ...common,
      input: z.object({ to: z.email(), subject: z.string(), html: z.string() }),
      describe: ({ to }) => `Email an invoice to ${to}`,
    }),
    purchase: effect({
      ...common,
      input: z.object({
        supplier: z.string().refine((name) => name !== 'Nobody', 'is not one of our suppliers'),
        lines: z.array(Line).min(1),
        delivery: z.object({ address: z.object({ street: z.string(), city: z.string() }), express: z.boolean() }),
        note: z.string().optional(),
      }),
      approval: { count: 2 },
      describe: (order) => `Buy ${order.lines.length} lines from ${order.supplier} for ${dollars(totalOf(order))}`,
      cost: (order) => ({ cents: totalOf(order) }),
    }),
  };
  const agent = defineAgent({
    name: 'back-office',
    version: 1,
    input: z.int(),
    tools,
    run: ({ input, step }) => (step as any)('call', callOf(input).tool, callOf(input).input).catch(() => 'rejected'),
  });
  const { client } = await rig({ agents: [agent], currency: 'USD' });
  const tasks: any[] = [];
  const prefix = uniqueId('job').slice(0, 8);
  async function ask(n: number) {
    const task = (tasks[n] = await client.start(agent, {
      id: `${prefix}-${n}`,
      input: n,
      scope: n % 2 ? 'globex' : 'acme',
    }));
    const { request } = await heldFor(task, 'approval');
    if (n % 3 === 2) await task.approve(request, { by: 'purchasing' });
  }
  for (let n = 0; n < 29; n++) await ask(n);
  const scopesOf = (cookie = '') => (cookie.includes('globex') ? ['globex'] : ['acme']);
  const url = await listen(
    createConsole({
      client,
      authenticate: ({ headers }) => ({
        name: `finance@${scopesOf(headers.cookie)[0]}`,
        role: 'reviewer',
        scopes: scopesOf(headers.cookie),
      }),
    }),
  );
  return { url, done, tasks, ask, client };
}

/** Checks that the screen fits, and with HOLDPOINT_SCREENSHOTS set to a folder, saves it in light and dark. */
async function look(page: Page, name: string) {
  const { width } = page.viewportSize()!;
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width);
  for (const colorScheme of process.env.HOLDPOINT_SCREENSHOTS ? (['dark', 'light'] as const) : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({
      path: `${process.env.HOLDPOINT_SCREENSHOTS}/${name}-${width}-${colorScheme}.png`,
      fullPage: name !== 'inbox',
    });
  }
}

describeInBrowser('a finance manager', () => {
  const open = browsing();

  test.each([360, 1200])('works through 30 requests of two tenants at %i px, and types no JSON', async (width) => {
    const { url, done, tasks, ask, client } = await office();
    const viewport = { width, height: 780 };
    const page = await open(url, 'acme', { viewport });
    const rows = page.getByRole('list', { name: 'Waiting' }).getByRole('link');
    const card = page.getByRole('article').first();
    // By key, since a tap that follows another in the same place is ignored.
    const press = (name: string | RegExp, on = page) =>
      on.getByRole('button', { name, exact: true }).last().press('Enter');
    const next = (heading: string) =>
      press('Next request').then(() => page.getByRole('heading', { name: heading }).waitFor());

    await rows.nth(14).waitFor();
    expect(await rows.count()).toBe(15);
    expect(await rows.nth(1).innerText()).toMatch(
      /^Buy 2 lines from Leaf Wholesale for \$350\.00\n.*TEA-2.*\$350\.00\n1 of 2 approved/s,
    );
    await look(page, 'inbox');
    await rows.nth(12).scrollIntoViewIfNeeded();
    const scrolled = await page.evaluate('scrollY');
    await rows.nth(12).click();
    await card.waitFor();
    await page.goBack();
    await rows.nth(12).waitFor();
    expect([Number(scrolled) > 0, await page.evaluate('scrollY')]).toEqual([true, scrolled]);
    await page.getByRole('searchbox').fill('tea-14');
    await rows.nth(1).waitFor({ state: 'detached' });
    expect(await rows.getAttribute('href')).toContain(tasks[14].id);
    await page.getByRole('searchbox').fill('');
    await rows.nth(14).waitFor();

    await rows.first().click();
    await sees(card, 'Refund $80.00 to order 1001');
    await look(page, 'refund');
    await press('Edit…');
    for (const [typed, problem] of [
      ['1,500', /no point or comma/],
      ['0', /must be more than 0\./],
      ['50.00', /no point or comma/],
      ['', /Fill this in/],
    ] as const) {
      await card.getByLabel('cents').fill(typed);
      await sees(card.locator('.leaf', { has: page.getByLabel('cents') }), problem);
      expect(await button(page, 'Approve with these changes').isDisabled()).toBe(true);
    }
    await card.getByLabel('cents').fill('4000');
    await card.getByLabel('reason').selectOption('late');
    await press('Approve with these changes');
    await sees(card, 'Edited and approved');

    await next('Buy 2 lines');
    await look(page, 'purchase');
    // No name of a field is broken over lines.
    expect(
      await card.locator('dt').evaluateAll(
        (names) =>
          names.filter((name: any) => {
            const range = name.ownerDocument.createRange();
            range.selectNodeContents(name);
            return range.getClientRects().length > 1;
          }).length,
      ),
    ).toBe(0);
    await press('Edit…');
    await card.getByLabel('quantity').first().fill('6');
    await card.getByRole('button', { name: 'Remove lines #2' }).press('Enter');
    await press('Add to lines');
    for (const [label, value] of Object.entries({ sku: 'CUP-3', quantity: '4', unitCents: '500' }))
      await card.getByLabel(label).last().fill(value);
    await card.getByLabel('express').selectOption('Yes');
    await card.getByLabel('supplier').fill('Nobody');
    await press('Approve with these changes');
    await sees(card.locator('.leaf').first(), 'is not one of our suppliers');
    await look(page, 'form');
    await card.getByLabel('supplier').fill('Leaf Wholesale');
    expect(await card.locator('.note.bad').count()).toBe(0);
    await press('Approve with these changes');
    await sees(page.getByRole('article').nth(1), 'Buy 2 lines from Leaf Wholesale for $131.00');
    await tasks[2].approve((await heldFor(tasks[2], 'approval')).request, { by: 'purchasing' });

    await next('Email an invoice to customer4@');
    expect([
      await card.locator('mark').count(),
      (await button(page, 'Approve').boundingBox())!.y < viewport.height,
    ]).toEqual([0, true]);
    await look(page, 'email');
    await press('Edit…');
    await card.getByLabel('html').fill(HTML.replace('1200', '1100').replaceAll('\r\n', '\n'));
    const changes = card.getByRole('list', { name: 'Changes' });
    expect([
      await changes.locator('del').allInnerTexts(),
      await changes.locator('ins').allInnerTexts(),
      (await changes.innerText()).length < 200,
    ]).toEqual([['1200'], ['1100'], true]);
    await look(page, 'email-edit');
    await press('Approve with these changes');
    await sees(card, 'Edited and approved');

    await page.getByRole('link', { name: 'Inbox' }).click();
    const other = await open(url, 'globex', { viewport });
    await other.getByRole('checkbox').nth(13).waitFor();
    await ask(29);
    // Nothing tells this page to look again but the server.
    await other.getByRole('checkbox').nth(14).waitFor({ timeout: 20_000 });
    async function together(on: Page, boxes: any[], verdict: string) {
      for (const box of boxes) await box.check();
      await press(`Review ${boxes.length} together`, on);
      await on
        .getByRole('article')
        .nth(boxes.length - 1)
        .waitFor();
      await on.getByLabel('Reason').fill('Checked against the ledger');
      if (boxes.length === 5) await look(on, 'together');
      await press(new RegExp(`^${verdict} ${boxes.length}`), on);
      await sees(on, new RegExp(`${boxes.length} of ${boxes.length} \\w+ recorded`));
      await on.getByRole('link', { name: 'Back to the inbox' }).click();
    }
    await together(other, await other.getByRole('checkbox', { name: /Refund/ }).all(), 'Reject');
    for (const [on, left] of [
      [other, 10],
      [page, 12],
    ] as const) {
      await on
        .getByRole('checkbox')
        .nth(left - 1)
        .waitFor();
      await on.getByRole('checkbox').nth(left).waitFor({ state: 'detached' });
      await together(on, await on.getByRole('checkbox').all(), 'Approve');
      await sees(on, 'Nothing needs you');
    }

    await Promise.all(tasks.map((task) => task.result()));
    expect(['acme', 'globex'].map((name) => done.filter(({ scope }) => scope === name).length)).toEqual([15, 10]);
    const lines = [
      { sku: 'TEA-2', quantity: 6, unitCents: 18_50 },
      { sku: 'CUP-3', quantity: 4, unitCents: 500 },
    ];
    expect(done).toContainEqual({ scope: 'acme', order: 1001, cents: 40_00, reason: 'late' });
    expect(done).toContainEqual({
      scope: 'acme',
      supplier: 'Leaf Wholesale',
      lines,
      delivery: { address: { street: '5 Mill Lane', city: 'York' }, express: true },
    });
    expect(done.find(({ to }) => to === 'customer4@example.com').html).toBe(HTML.replace('1200', '1100'));
    expect((await client.records.trail(tasks[3].id)).find(({ type }) => type === 'rejected')).toMatchObject({
      by: 'finance@globex',
      authenticated: true,
      reason: 'Checked against the ledger',
    });
  });
});
