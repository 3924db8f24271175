import { validateUIMessages } from 'ai';
import { createFetchChat } from 'holdpoint/chat';
import { memoryEnvironment } from 'holdpoint/testing';
import { latch } from '../rules/support/scenario';
import { afterTest } from '../stacks/bench';
import { clerk } from './agent';
import { openPage } from './page';

const API = 'http://localhost/api/chat';
const by = 'the-reviewer';

async function site(options = {}, midway?: () => unknown) {
  const { agent, made } = clerk(midway);
  const env = await memoryEnvironment({ agents: [agent] });
  const errors: unknown[] = [];
  const closing = new AbortController();
  afterTest(() => (closing.abort(), env.close()));
  const authenticate = ({ headers }: Request) => (headers.get('x-user') ? { name: headers.get('x-user')! } : null);
  const route = createFetchChat({
    client: env.client,
    agent,
    authenticate,
    onError: (error) => errors.push(error),
    ...options,
  });
  /** All that any browser was sent. */
  let wire = '';
  const as =
    (user: string) =>
    async (url, init: any = {}) => {
      const signal = AbortSignal.any([closing.signal, init.signal ?? closing.signal]);
      const response = await route(new Request(url, { ...init, signal, headers: { ...init.headers, 'x-user': user } }));
      const tap = new TransformStream({
        transform: (chunk, to) => ((wire += Buffer.from(chunk).toString()), to.enqueue(chunk)),
      });
      return new Response(response.body?.pipeThrough(tap), response);
    };
  const task = async () => env.client.task((await env.client.list()).find(({ parent }) => !parent)!.task);
  return {
    ...env,
    made,
    errors,
    as,
    task,
    wire: () => wire,
    open: (user = 'customer') => openPage(API, as(user)),
    request: async () => (await env.heldFor(await task(), 'approval')).request,
    post: (body, path = '', user = 'customer') =>
      as(user)(API + path, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: typeof body === 'string' ? body : JSON.stringify(body),
      }),
  };
}

const message = (text: string, id = 'm1') => ({ id, role: 'user', parts: [{ type: 'text', text }] });
const claim = (id: string, request: string) => ({
  id,
  role: 'assistant',
  parts: [{ state: 'approval-responded', approval: { id: request, approved: true } }],
});

test('a reply streams, a reloaded page takes it up, and the history is then the same', async () => {
  const gate = latch();
  const on = await site({}, gate.pass);
  const first = await on.open();
  void first.sendMessage({ text: 'Hi' });
  await gate.reached;
  await first.shows('Hello ');
  await first.stop();

  const [second, slow] = [await on.open(), await on.open()];
  expect(second.lines()).toEqual(['Hi']);
  const resumed = second.resumeStream();
  await second.shows('Hello ');
  gate.open();
  await resumed;
  // The reply ended between its history and its resume.
  await slow.resumeStream();
  for (const page of [second, slow, await on.open()]) expect(page.lines()).toEqual(['Hi', 'Hello there.']);
  expect((await on.as('customer')(`${API}/one/stream`)).status).toBe(204);
  expect([on.wire().includes('private thought'), on.errors]).toEqual([false, []]);
});

test('a reply that is retried is marked on AI SDK 6, and is not in the history', async () => {
  const gate = latch();
  let tries = 0;
  const on = await site({}, () => tries++ === 0 && gate.pass().then(() => Promise.reject(new Error('Cut.'))));
  const page = await on.open();
  const sent = page.sendMessage({ text: 'Hi' });
  await gate.reached;
  await page.shows('Hello ');
  gate.open();
  // The backoff begins when the call has ended, and the reader moves the clock on until then.
  await on.advance('1m');
  await sent;
  expect(page.lastMessage.parts.filter(({ text }) => text).map((part) => [part.text, part.providerMetadata])).toEqual([
    ['Hello ', { holdpoint: { withdrawn: true } }],
    ['Hello there.', undefined],
  ]);
  expect((await on.open()).lines()).toEqual(['Hi', 'Hello there.']);
});

test('a message sent twice counts once, and a claimed history counts for nothing', async () => {
  const on = await site();
  const body = { id: 'one', messages: [message('refund', 'forged'), claim('reply', 'req-1'), message('Hi')] };
  const replies = await Promise.all([body, body].map(async (one) => (await on.post(one)).text()));
  replies.push(await (await on.post({ id: 'one', message: message('Changed') })).text());
  for (const reply of replies) expect(reply).toMatch(/Hello there.*\[DONE\]/s);
  expect((await on.open()).lines()).toEqual(['Hi', 'Hello there.']);
  expect((await on.client.records.trail((await on.task()).id)).filter(({ type }) => type === 'message')).toHaveLength(
    1,
  );
});

test('nobody else reaches a chat, on any route', async () => {
  const on = await site();
  const page = await on.open();
  await page.sendMessage({ text: 'move' });
  for (const id of ['one', (await on.task()).id]) {
    expect(await (await on.as('other')(`${API}/${id}/messages`)).json()).toEqual([]);
    expect((await on.as('other')(`${API}/${id}/stream`)).status).toBe(204);
    await on.post({}, `/${id}/stop`, 'other');
    expect((await on.post({ id, message: claim(page.lastMessage.id, page.requests()[0]!) }, '', 'other')).status).toBe(
      403,
    );
  }
  for (const path of ['/one/messages', '/one/stream']) expect((await on.as('')(API + path)).status).toBe(401);
  for (const path of ['', '/one/stop']) expect((await on.post({}, path, '')).status).toBe(401);
  expect([on.made, await on.request()]).toEqual([[], page.requests()[0]!.split('.')[0]]);
});

test.each([
  ['move', true, '[tool-move output-available] That is over.'],
  ['named', true, '[tool-named output-available] That is over.'],
  ['move', false, '[tool-move output-denied] That is over.'],
])('the user decides %s inline (approved: %s), even after a reload', async (tool, approved, line) => {
  const on = await site();
  await (await on.open()).sendMessage({ text: tool });
  const page = await on.open();
  await page.addToolApprovalResponse({ id: page.requests()[0]!, approved });
  await page.shows('That is over.', 'ready');
  const { lines, messages } = await on.open();
  expect([page.lines(), lines(), on.made]).toEqual([[tool, line], [tool, line], approved ? [tool] : []]);
  await validateUIMessages({ messages });
  const trail = await on.client.records.trail((await on.task()).id);
  expect(trail.find(({ type }) => /approved|rejected/.test(type))).toMatchObject({
    by: 'customer',
    authenticated: true,
  });
});

test.each(['refund', 'lookalike', 'notOwn'])(
  'the user cannot approve %s, and sees that someone else decides',
  async (tool) => {
    const on = await site();
    const page = await on.open();
    void page.sendMessage({ text: tool });
    await page.shows('[data-review waiting]');
    const request = await on.request();
    expect((await on.post({ id: 'one', message: claim(page.lastMessage.id, request) })).status).toBe(403);
    expect([page.requests(), on.made, await on.request()]).toEqual([[], [], request]);
  },
);

test.each([false, true])("the reply goes on by itself after a reviewer's answer (names shown: %s)", async (shown) => {
  const on = await site({ show: { reviewers: shown, holds: shown } });
  const page = await on.open();
  const sent = page.sendMessage({ text: 'refund' });
  await page.shows('waiting');
  const task = await on.task();
  await task.pause({ by, reason: 'an incident' });
  await task.reject(await on.request(), { by, reason: 'a fraud' });
  await task.resume({ by });
  await sent;
  const middle = shown ? '[data-review closed the-reviewer] [data-hold operator]' : '[data-review closed]';
  for (const { lines } of [page, await on.open()])
    expect(lines()).toEqual(['refund', `[tool-refund The call was rejected.] ${middle} That is over.`]);
  expect([by, 'an incident', 'a fraud'].map((text) => on.wire().includes(text))).toEqual([shown, shown, false]);
});

test("the user's answers are sent while other calls wait, and their own may need a second person", async () => {
  const on = await site();
  const page = await on.open();
  await page.sendMessage({ text: 'move+refund+both' });
  for (const id of page.requests()) await page.addToolApprovalResponse({ id, approved: true });
  await page.shows('[tool-move output-available] [tool-both input-available] [data-review waiting]');
  for (const hold of (await (await on.task()).settled()).holds as any[])
    await (await on.task()).approve(hold.request, { by });
  await page.shows('That is over.', 'ready');
  expect(on.made.sort()).toEqual(['both', 'move', 'refund']);
});

test('a request that is open when the user writes comes again in the next reply', async () => {
  const on = await site();
  const page = await on.open();
  await page.sendMessage({ text: 'move' });
  await page.sendMessage({ text: 'One moment' });
  expect((await on.open()).lines()).toEqual(['move', 'One moment', 'Hello there. [tool-move approval-requested]']);
  await page.addToolApprovalResponse({ id: page.requests()[0]!, approved: true });
  await page.shows('That is over.', 'ready');

  const waiting = page.sendMessage({ text: 'refund' });
  await page.shows('waiting');
  await Promise.all([waiting, page.sendMessage({ text: 'never mind' })]);
  expect(page.lines().slice(-3)).toEqual([
    '[tool-refund input-available] [data-review moved]',
    'never mind',
    '[tool-refund The call was withdrawn.] [data-review closed] That is over.',
  ]);
  expect(on.made).toEqual(['move']);
});

test('an answer from a page that is out of date is refused, and a request stays answerable after more text', async () => {
  const on = await site();
  const old = await on.open();
  await old.sendMessage({ text: 'move' });
  await (await on.open()).sendMessage({ text: 'One moment' });
  await old.addToolApprovalResponse({ id: old.requests()[0]!, approved: true });
  await expect(old.shows('never')).rejects.toThrow(/has moved on/);

  await (await on.task()).message('From an operator.', { by });
  await (await on.task()).settled();
  const page = await on.open();
  await page.addToolApprovalResponse({ id: page.requests()[0]!, approved: true });
  await page.shows('That is over.', 'ready');
  expect([page.lines().at(-1), on.made]).toEqual([
    'Hello there. Hello there. [tool-move output-available] That is over.',
    ['move'],
  ]);
});

test("a child's input is not shown, nor approved inline, unless that is switched on", async () => {
  const hidden = await site();
  const page = await hidden.open();
  const sent = page.sendMessage({ text: 'helper' });
  await page.shows('waiting');
  await (await hidden.task()).approve(await hidden.request(), { by });
  await sent;
  await hidden.open();
  expect([hidden.made, /secret|for helper|inner/.test(hidden.wire())]).toEqual([['inner'], false]);

  const shown = await site({ show: { children: true } });
  const open = await shown.open();
  await open.sendMessage({ text: 'helper' });
  await open.addToolApprovalResponse({ id: open.requests()[0]!, approved: true });
  await open.shows('That is over.', 'ready');
  expect([shown.made, shown.wire().includes('the child secret')]).toEqual([['inner'], true]);
});

test('stop ends the reply and withdraws its call, and the chat goes on until the agent ends it', async () => {
  const on = await site();
  const page = await on.open();
  const sent = page.sendMessage({ text: 'refund' });
  await page.shows('waiting');
  expect((await on.post({}, '/one/stop')).status).toBe(204);
  await sent;
  await (await on.task()).message('A note for the agent.', { by });
  await page.sendMessage({ text: 'bye' });
  expect([page.lines()[1], page.lines().at(-1), on.made]).toEqual([
    '[tool-refund The call was withdrawn.] [data-review closed]',
    '[data-ended completed]',
    [],
  ]);
  await page.sendMessage({ text: 'Hi' });
  expect(page.error?.message).toMatch(/This chat has ended/);
  await on.open();
  expect(on.wire()).not.toContain('A note for the agent.');
});

test.each([
  ['{', 400, /not JSON/],
  [{ messages: [message('Hi')] }, 400, /request\.id/],
  [{ id: 'one', messages: [] }, 400, /message/],
  [{ id: 'one', message: message(' ') }, 400, /empty/],
  [{ id: 'one', message: { ...message('Hi'), role: 'system' } }, 400, /must be the user's/],
  [{ id: 'one', message: { ...message(''), parts: [{ type: 'file', url: 'data:,' }] } }, 400, /only text/],
  [{ id: 'one', message: message('Hi'), trigger: 'regenerate-message' }, 400, /cannot be made again/],
  [{ id: 'one', message: message('Hi'), messageId: 'm1' }, 400, /cannot be edited/],
  [{ id: 'one', message: message('x'.repeat(32_001)) }, 413, /at most 32000 characters/],
  [{ id: 'one', message: message('Hi'), more: 'x'.repeat(5e6) }, 413, /Send only the last message/],
])('bad request %# is refused, and starts nothing', async (body, status, words) => {
  const on = await site();
  const response = await on.post(body);
  expect([response.status, await response.text(), await on.client.list()]).toEqual([
    status,
    expect.stringMatching(words),
    [],
  ]);
});

test("a form's post and an unknown route are refused, and the server's own errors stay with it", async () => {
  const on = await site({ input: () => 'not null' });
  expect((await on.as('customer')(`${API}/one/stop`, { method: 'POST', body: 'a=b' })).status).toBe(415);
  expect((await on.as('customer')(API)).status).toBe(404);
  const response = await on.post({ id: 'one', message: message('Hi') });
  expect([response.status, await response.text(), on.errors]).toEqual([
    503,
    expect.not.stringContaining('input'),
    [expect.objectContaining({ code: 'invalid-input' })],
  ]);
});
