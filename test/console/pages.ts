import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { launchBrowser } from '../support/browser';
import { onEnd } from '../support/rig';

/** Gives a function that opens a browser of a user's own. A page that throws, or breaks its policy, fails the test. */
export function browsing() {
  let browser: Browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser.close());

  return async function open(url: string, user?: string, options: BrowserContextOptions = {}) {
    const context = await browser.newContext(options);
    context.setDefaultTimeout(60_000);
    if (user) await context.addCookies([{ name: 'user', value: user, url: new URL(url).origin }]);
    const page = await context.newPage();
    const errors: string[] = [];
    page.on('pageerror', ({ message }) => errors.push(message));
    page.on('console', (line) => /Security Policy|Trusted/.test(line.text()) && errors.push(line.text()));
    onEnd(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

export const taskUrl = (url: string, id: string) => `${url}/#/tasks/${encodeURIComponent(id)}`;
export const button = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true });

/** Waits for the text. Meanwhile the page is told that its tab is back in view, so that it looks again at once. */
export async function sees(within: Page | Locator, text: string | RegExp) {
  const found = within.getByText(text).first();
  const glance = () => found.page().evaluate("document.dispatchEvent(new Event('visibilitychange'))");
  const timer = setInterval(() => void glance().catch(() => undefined), 400);
  await found.waitFor().finally(() => clearInterval(timer));
}
