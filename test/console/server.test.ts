import { request as httpRequest } from 'node:http';
import Database from 'better-sqlite3';
import express from 'express';
import { createConsole, startConsole } from 'holdpoint/console';
import { INDEXED } from '../../src/store/waiting';
import { encryption } from '../support/codec';
import { spawnEntry, runEntry } from '../support/processes';
import { eventually, heldFor, onEnd, rig, uniqueId } from '../support/rig';
import { authenticate, desk, listen } from './desk';

const as = (name: string) => ({ cookie: `user=${name}` });

async function post(url: string, command: unknown, headers = {}) {
  const body = typeof command === 'string' ? command : JSON.stringify(command);
  const response = await fetch(url, {
    method: 'POST',
    body,
    headers: { 'content-type': 'application/json', ...headers },
  });
  return { status: response.status, ...((await response.json()) as object) };
}

async function view(url: string, query: string, headers: Record<string, string> = as('auditor')): Promise<any> {
  const response = await fetch(`${url}?view=${query}`, { headers });
  return { status: response.status, ...((await response.json()) as object) };
}

test('only a signed-in reviewer, posting from the page itself, can decide', async () => {
  const { url, asking, shop, client } = await desk({ approval: { authenticated: true } });
  const { task, request } = await asking();
  const approve = { command: 'approve', task: task.id, request, by: 'someone-else' };
  const reviewer = as('reviewer');
  const entries = (await client.records.trail(task.id)).length;

  const refusals = [
    [approve, {}, 401, 'sign-in-required'],
    [approve, as('auditor'), 403, 'viewer'],
    [{ command: 'pause', task: task.id }, as('auditor'), 403, 'viewer'],
    [approve, { ...reviewer, 'sec-fetch-site': 'cross-site' }, 403, 'cross-site'],
    [approve, { ...reviewer, 'sec-fetch-site': 'same-site' }, 403, 'cross-site'],
    [approve, { ...reviewer, origin: 'http://elsewhere.example' }, 403, 'cross-site'],
    [approve, { ...reviewer, origin: 'null' }, 403, 'cross-site'],
    [approve, { ...reviewer, 'content-type': 'text/plain' }, 415, 'invalid-command'],
    ['{', reviewer, 400, 'invalid-command'],
    [{ ...approve, command: 'cancel' }, reviewer, 400, 'invalid-command'],
    [{ ...approve, authenticated: true }, reviewer, 400, 'invalid-command'],
    [{ ...approve, input: 'x'.repeat(1_100_000) }, reviewer, 413, 'invalid-command'],
  ] as const;
  for (const [command, headers, status, code] of refusals)
    expect(await post(url, command, headers)).toMatchObject({ status, code });
  expect(await view(url, `task&id=${task.id}`, {})).toMatchObject({ status: 401 });
  expect(await view(url, 'inbox', { ...reviewer, 'sec-fetch-site': 'cross-site' })).toMatchObject({ status: 403 });
  expect(await view(url, 'constructor')).toMatchObject({ status: 404 });

  // As a mail scanner would, even one that has the reviewer's cookie.
  for (const method of ['GET', 'HEAD', 'PUT', 'OPTIONS']) {
    const { status } = await fetch(`${url}?${new URLSearchParams(approve).toString()}`, { method, headers: reviewer });
    expect(status).toBe(['GET', 'HEAD'].includes(method) ? 200 : 405);
  }
  expect(await client.records.trail(task.id)).toHaveLength(entries);

  expect(await post(url, approve, { ...reviewer, origin: new URL(url).origin })).toMatchObject({ outcome: 'accepted' });
  await task.result();
  expect(shop.charges()).toHaveLength(1);
  expect(await client.records.trail(task.id)).toContainEqual(
    expect.objectContaining({ type: 'approved', by: 'reviewer', authenticated: true }),
  );
});

test('the loopback server wants its token and its own host, and vouches for no name', async () => {
  const { client, asking, shop } = await desk({ approval: { authenticated: true } });
  const { task, request } = await asking();
  const [server, readOnly] = [
    await startConsole({ client, port: 0 }),
    await startConsole({ client, port: 0, readOnly: true }),
  ];
  onEnd(() => Promise.all([server.close(), readOnly.close()]));
  const { url } = server;
  const token = { 'x-holdpoint-token': server.token };
  const others = { 'x-holdpoint-token': readOnly.token };
  const approve = { command: 'approve', task: task.id, request, by: 'reviewer' };

  expect(await post(url, approve)).toMatchObject({ status: 401, code: 'token-required' });
  expect(await view(url, 'inbox', others)).toMatchObject({ status: 401, code: 'token-required' });
  expect(await post(readOnly.url, approve, others)).toMatchObject({ status: 403, code: 'viewer' });
  expect(await post(url, { ...approve, by: ' ' }, token)).toMatchObject({ status: 400, code: 'name-required' });
  expect(await post(url, approve, token)).toMatchObject({ status: 409, code: 'authentication-required' });
  expect(shop.charges()).toHaveLength(0);

  const statusAs = (host: string) =>
    new Promise((resolve) => {
      httpRequest(url, { headers: { host, ...token } }, (response) => resolve(response.resume().statusCode)).end();
    });
  expect(await statusAs('localhost:9000')).toBe(200);
  expect(await statusAs('rebound.example')).toBe(403);
  expect(await statusAs('localhost.rebound.example')).toBe(403);

  await expect(startConsole({ client, port: Number(new URL(url).port) })).rejects.toThrow(/is in use/);
  await expect(startConsole({ client, token: 'short' })).rejects.toThrow(/token: expected 16 to 200/);
});

test('it mounts in Express behind a body parser, and an authenticate that goes wrong lets nobody in', async () => {
  const { client, asking, shop } = await desk();
  const { task, request } = await asking();
  const errors: Error[] = [];
  const onError = (error) => errors.push(error);
  const app = express();
  app.use(express.json());
  app.use('/ops/review', createConsole({ client, authenticate }));
  app.use('/throws', createConsole({ client, onError, authenticate: () => Promise.reject(new Error('a secret')) }));
  app.use('/no-role', createConsole({ client, onError, authenticate: () => ({ name: 'reviewer' }) as any }));
  const origin = await listen(app);
  const approve = { command: 'approve', task: task.id, request };

  for (const path of ['throws', 'no-role']) {
    const message = expect.not.stringContaining('secret');
    expect(await post(`${origin}/${path}`, approve)).toEqual({ status: 500, code: 'internal', message });
  }
  expect(errors.map(({ message }) => message)).toEqual(['a secret', expect.stringContaining('authenticate().role')]);
  expect(() => createConsole({ client } as any)).toThrow(/createConsole.authenticate/);

  const page = await fetch(`${origin}/ops/review`);
  expect(page.headers.get('content-security-policy')).toMatch(/^default-src 'none'; script-src 'sha256-[^ ]+';/);
  expect(await post(`${origin}/ops/review/`, approve, as('reviewer'))).toMatchObject({ outcome: 'accepted' });
  await task.result();
  expect(shop.charges()).toHaveLength(1);
});

test('a shared budget is one item, and a raise from an old page cannot lower it', async () => {
  const { client, start, url, shop } = await desk({ approval: false });
  await client.budgets.set('daily', { period: '1d', limits: { cents: 1_00 } });
  const tasks = [await start(), await start()];
  for (const task of tasks) await heldFor(task, 'budget');
  expect(await view(url, 'inbox')).toMatchObject({
    counts: { all: 1 },
    items: [{ others: 1, hold: { name: 'daily' } }],
  });

  const { diagnosis } = await view(url, `task&id=${tasks[0]!.id}`);
  expect(diagnosis.sharers).toEqual({ tasks: 2, need: 240e6, used: 0 });

  const raise = { command: 'budget', scope: 'fleet', name: 'daily', limit: 'micros', from: 1e6 };
  expect(await post(url, { ...raise, to: 500e6 }, as('reviewer'))).toMatchObject({ outcome: 'accepted' });
  expect(await post(url, { ...raise, to: 130e6 }, as('finance'))).toMatchObject({ code: 'request-changed' });
  for (const task of tasks) await task.result();
  expect(shop.charges()).toHaveLength(2);
  expect(await client.budgets.list()).toMatchObject([{ limits: { micros: 500e6 }, changed: { by: 'reviewer' } }]);
});

test('the inbox names a task that cannot be read, and lists the rest', async () => {
  const { asking, url, config } = await desk();
  const [sound, broken] = [await asking(), await asking()];
  const db = new Database(config.store);
  onEnd(() => db.close());
  db.prepare("UPDATE tasks SET doc = '{' WHERE id = ?").run(broken.task.id);
  expect(await view(url, 'inbox')).toMatchObject({ items: [{ task: sound.task.id }], damaged: [broken.task.id] });
});

test('a resume from a page that shows an older checkpoint is refused', async () => {
  const { asking, url } = await desk();
  const { task } = await asking();
  const { seal } = await task.checkpoint();
  await task.pause({ by: 'operator' });
  const resume = { command: 'resume', task: task.id, seal };
  expect(await post(url, resume, as('reviewer'))).toMatchObject({ status: 409, code: 'checkpoint-stale' });
  await heldFor(task, 'operator');
});

test('with 2,000 tasks that a worker of 0.1.0 left waiting, the inbox is right at once, and soon reads only its page', async () => {
  const codec = encryption();
  const decode = jest.spyOn(codec, 'decode');
  const made = await desk({ codecs: [codec], heartbeatTimeout: '2s' });
  const { asking, url, worker } = made;
  const { task } = await asking();
  const store = await made.openStore();
  await store.write({ gate: 'shared' }, async (db) => {
    db.workers.put({ id: 'old', taskQueue: 'old', agents: [], until: db.now + 600_000 });
    const original = (await db.tasks.get(task.id))!;
    for (let n = 1; n < 2000; n++) {
      const copy = structuredClone(original);
      copy.head.task = `copy-${n}`;
      copy.head.holds[0]!.since = new Date(db.now - n * 60_000).toISOString();
      db.tasks.put(copy);
    }
  });
  async function check() {
    const first = await view(url, 'inbox');
    expect(first.counts).toEqual({ all: 2000, approval: 2000 });
    expect(first.items.map((item) => item.task)).toEqual(Array.from({ length: 50 }, (_, n) => `copy-${1999 - n}`));
  }
  await check();
  const isIndexed = async () => (await store.read((db) => db.memos.get(INDEXED))) !== undefined;
  await eventually(isIndexed, (indexed) => !indexed);
  await store.write({ gate: 'shared' }, (db) => db.workers.delete({ id: 'old' }));
  await eventually(isIndexed);
  await worker!.shutdown();

  decode.mockClear();
  await check();
  expect(decode.mock.calls.length).toBeLessThan(60);
  expect((await view(url, 'inbox&search=COPY-777+purchase+tea')).items).toMatchObject([{ task: 'copy-777' }]);
  const etag = (await fetch(`${url}?view=inbox`, { headers: as('auditor') })).headers.get('etag')!;
  const again = await fetch(`${url}?view=inbox`, { headers: { ...as('auditor'), 'if-none-match': etag } });
  expect(again.status).toBe(304);
});

test('`holdpoint console` refuses a missing store, prints its link, and stops when asked', async () => {
  const made = await rig();
  const { env } = made;
  const args = ['console', '--port', '0', '--by', 'operator'];
  expect(await runEntry('src/cli/main.ts', args, { env })).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('no-store'),
  });

  await made.openStore();
  const secret = uniqueId('a-token-of-my-own');
  const command = spawnEntry('src/cli/main.ts', args, { env: { ...env, HOLDPOINT_CONSOLE_TOKEN: secret } });
  onEnd(() => command.stop());
  await command.waitForLine(/#token=/);
  const [, url, token] = /(http:\/\/127\.0\.0\.1:\d+)\/#token=(\S+)/.exec(command.stdout())!;
  expect(token).toBe(secret);
  expect(await view(url!, 'session', { 'x-holdpoint-token': secret })).toMatchObject({
    name: 'operator',
    authenticated: false,
  });
  command.signal('SIGINT');
  expect(await command.exited).toMatchObject({ code: 0 });
});
