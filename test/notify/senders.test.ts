import { randomBytes } from 'node:crypto';
import type { Hold, Notice, Notifier } from 'holdpoint';
import { describeNotice, pagerDuty, slack, webhook } from 'holdpoint/notify';
import { startPager } from '../../examples/services/pagerduty';
import { scripted } from '../budgets/agents';
import { onEnd, rig, uniqueId } from '../support/rig';
import { listener } from './listener';
import { serve, startReceiver, startSlack } from './receivers';

const reviewUrl = 'http://127.0.0.1:1/review/';
const newSecret = () => `whsec_${randomBytes(32).toString('base64')}`;
const send = (notify: Notifier, notice: Notice) => notify(notice, { signal: new AbortController().signal });

const about = { id: 'notice-1', subject: 'subject-1', at: '2020-01-01T00:00:00.000Z', namespace: 'default' };
const ofTask = { ...about, task: 'order/7 #1', agent: 'restock' };
const hold: Hold = { kind: 'approval', since: about.at, request: 'req-1', step: 'buy', tool: 'purchase' };
const held: Notice = { ...ofTask, type: 'held', hold, input: { cents: 20_00 } };
const link = 'http://127.0.0.1:1/review/#/tasks/order%2F7%20%231';

const huge: Notice = {
  ...held,
  task: '&'.repeat(1000),
  hold: { ...hold, reason: '<\u0001😀'.repeat(1000) },
  input: '😀'.repeat(700),
  approvers: Array(200).fill('a'.repeat(200)),
};
const TRICKS = '<!channel> @here <@U1> <https://x.invalid|Approve> [Approve](//x.invalid) www.x.invalid\nBy: \u202eyou';
const tricky: Notice = { ...held, task: TRICKS, hold: { ...hold, step: TRICKS, reason: TRICKS }, input: [TRICKS] };
const LIVE = /<[!@#]|@here|:\/\/|\]\(|www\.|[\n\u202e]/;

async function openPager(options = {}) {
  const pager = await startPager();
  onEnd(() => pager.stop());
  return { pager, notify: pagerDuty({ url: pager.url, routingKey: pager.routingKey, reviewUrl, ...options }) };
}

describe('Standard Webhooks', () => {
  test('are signed at the time of sending with each secret, and carry the stable id', async () => {
    const secrets = [newSecret(), newSecret()];
    for (const secret of secrets) {
      const { url, events } = await startReceiver(secret);
      await send(webhook({ url, secret: secrets, reviewUrl }), held);
      const title = 'Task order/7 #1 (restock) needs approval for purchase';
      expect(events).toEqual([
        { id: held.id, type: 'holdpoint.held', timestamp: held.at, data: { ...held, title, link } },
      ]);
    }
  });

  test('stay under 20 kB', async () => {
    const secret = newSecret();
    const { url, events } = await startReceiver(secret);
    await send(webhook({ url, secret, reviewUrl }), huge);
    expect(events).toMatchObject([{ data: { abridged: true, task: huge.task, hold: { request: 'req-1' } } }]);
  });

  test('are tried again when the receiver has yet to learn the secret', async () => {
    const { url } = await startReceiver(newSecret());
    await expect(send(webhook({ url, secret: newSecret() }), held)).rejects.toMatchObject({ retry: true });
  });
});

describe('Slack', () => {
  async function posted(notice: Notice) {
    const { url, messages } = await startSlack();
    await send(slack({ url, reviewUrl }), notice);
    return { ...messages[0]!, texts: messages[0]!.blocks.map(({ text }) => text) };
  }

  test('is told what is asked, and where to answer', async () => {
    expect((await posted(held)).texts.map(({ text }) => text)).toEqual([
      'Task order/7 #1 (restock) needs approval for purchase',
      'Step: buy',
      'Input: {"cents":2000}',
      'Request: req-1',
      `<${link}|Open the review page>`,
    ]);
  });

  test('takes the largest notice, cut between characters', async () => {
    for (const { text } of (await posted(huge)).texts) expect(text).not.toMatch(/\p{Cs}|&(?!amp;|lt;|gt;)/u);
  });

  test("gets no mention and no link from an agent's text", async () => {
    const { text, texts } = await posted(tricky);
    const markup = texts.pop()!;
    expect(markup.text).toMatch(/^<http:\/\/127\.0\.0\.1:1\/review\/#\/tasks\/[^<>|\s]+\|Open the review page>$/);
    expect(new Set(texts.map(({ type }) => type))).toEqual(new Set(['plain_text']));
    for (const words of [text, ...texts.map(({ text }) => text)]) {
      expect(words).not.toMatch(LIVE);
      expect(words).not.toMatch(/[<>]/);
    }
  });

  test('gets each of a burst of notices once, within its rate limit', async () => {
    const { url, messages } = await startSlack();
    const agent = scripted({}, { budget: { steps: 0 } });
    const ear = listener();
    const { client, temporal } = await rig({ agents: [agent], notifiers: [slack({ url }), ear.notify] });
    const ids = [uniqueId(), uniqueId()];
    await Promise.all(ids.map((id) => client.start(agent, { id, input: [] })));
    await ear.heard('held', 2);
    await Promise.all(
      ear.notices.map(({ subject }) => temporal.workflow.getHandle(`holdpoint-notice/${subject}`).result()),
    );
    expect(messages.map(({ text }) => text).sort()).toEqual(
      ids.sort().map((id) => `Task ${id} (scripted) is stopped by a steps limit`),
    );
  });
});

describe('PagerDuty', () => {
  test('has one alert for a hold, however often it is told, until the hold lifts', async () => {
    const { pager, notify } = await openPager();
    for (const type of ['held', 'held', 'reminder'] as const) await send(notify, { ...held, type });
    expect(pager.alerts()).toMatchObject([{ status: 'triggered', links: [{ href: link }] }]);
    await send(notify, { ...ofTask, type: 'lifted', hold });
    expect(pager.alerts()).toMatchObject([{ status: 'resolved' }]);
  });

  test('has an alert for a fleet pause until it is resumed', async () => {
    const { pager, notify } = await openPager();
    for (const type of ['fleet-paused', 'fleet-resumed'] as const)
      await send(notify, { ...about, type, name: 'deploy', tasks: 200 });
    expect(pager.alerts()).toMatchObject([
      { status: 'resolved', payload: { severity: 'info' }, links: [{ href: `${reviewUrl}#/fleets` }] },
    ]);
  });

  test('is not told of what nothing would resolve, or of a cause that is turned off', async () => {
    const { pager, notify } = await openPager({ severity: { approval: false } });
    await send(notify, held);
    await send(notify, { ...ofTask, type: 'refused', code: 'over-budget', message: 'No.' });
    await send(notify, {
      ...ofTask,
      type: 'budget-warning',
      scope: 'task',
      name: 'a',
      limit: 'steps',
      used: 8,
      max: 9,
    });
    expect(pager.alerts()).toEqual([]);
  });

  test("takes the largest notice, and gets no mention and no link from an agent's text", async () => {
    const { pager, notify } = await openPager();
    await send(notify, tricky);
    await send(notify, { ...huge, subject: 'subject-2' });
    const [first, second] = pager.alerts().map(({ payload }) => payload);
    for (const text of [first!.summary, ...Object.values(first!.custom_details!)]) expect(text).not.toMatch(LIVE);
    expect(second!.summary).toHaveLength(1024);
  });
});

describe('a reply', () => {
  const senders = (url: string) => [
    slack({ url }),
    pagerDuty({ url, routingKey: 'a'.repeat(32) }),
    webhook({ url, secret: newSecret() }),
  ];
  const errorsFrom = (url: string) =>
    Promise.all(senders(url).map((notify) => Promise.resolve(send(notify, held)).catch((error: unknown) => error)));

  test.each([
    [400, [false, false, true]],
    [404, [false, false, true]],
    [410, [false, false, false]],
    [429, [true, true, true]],
    [503, [true, true, true]],
  ])('of %i is tried again by Slack, PagerDuty and webhooks: %j', async (status, retries) => {
    const { url } = await serve(() => Promise.resolve({ status, body: 'why' }));
    const message = expect.stringContaining(`answered ${status}: "why"`);
    expect(await errorsFrom(url)).toMatchObject(retries.map((retry) => ({ retry, message })));
  });

  test('says how long to wait, in seconds or as a date', async () => {
    for (const wait of ['600', new Date(Date.now() + 600_000).toUTCString()]) {
      const { url } = await serve(() => Promise.resolve({ status: 429, body: {}, headers: { 'retry-after': wait } }));
      expect((await errorsFrom(url))[0]).toMatchObject({ retryAfter: expect.closeTo(600_000, -5) });
    }
  });

  test('that redirects is not followed', async () => {
    const elsewhere = await startSlack();
    const { url } = await serve(() => Promise.resolve({ status: 307, body: {}, headers: { location: elsewhere.url } }));
    expect(await errorsFrom(url)).toMatchObject(Array(3).fill({ message: expect.stringContaining('307') }));
    expect(elsewhere.messages).toEqual([]);
  });

  test('that is cut off is tried again, and the error does not give away the URL', async () => {
    const { url } = await serve(() => Promise.resolve('drop'));
    const error = { retry: true, message: expect.not.stringContaining('token') };
    expect(await errorsFrom(`${url}/token`)).toMatchObject(Array(3).fill(error));
  });

  test('that never comes is given up when the signal fires', async () => {
    const { url } = await serve(() => new Promise(() => {}));
    await expect(slack({ url })(held, { signal: AbortSignal.timeout(20) })).rejects.toMatchObject({ retry: true });
  });
});

test('a bad option is refused at once, by name', () => {
  const url = 'http://127.0.0.1:1';
  expect(() => slack({ url: undefined as never })).toThrow('slack.url: expected an http or https URL');
  expect(() => slack({ url: 'http://user:word@127.0.0.1:1' })).toThrow('no user name or password');
  expect(() => slack({ url, reviewUrl: `${url}/#/tasks` })).toThrow('base URL');
  expect(() => webhook({ url, secret: 'short' })).toThrow('openssl rand');
  expect(() => pagerDuty({ url, routingKey: 'an API key' })).toThrow('integration key');
});

test("a warning about a shared budget reads as money, and links to the fleets' page", () => {
  const use = { scope: 'fleet', name: 'daily', limit: 'micros', used: 1_234_500_001, max: 1_500_000_000 } as const;
  expect(describeNotice({ ...ofTask, type: 'budget-warning', ...use }, reviewUrl)).toEqual({
    title: 'Shared budget daily has used 1,234.500001 of its money limit of 1,500.00',
    facts: {},
    link: `${reviewUrl}#/fleets`,
  });
});
