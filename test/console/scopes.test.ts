import { createFetchChat } from 'holdpoint/chat';
import { createConsole } from 'holdpoint/console';
import { commandSchema } from '../../src/console/commands';
import { VIEWS } from '../../src/console/views';
import { INDEXED } from '../../src/store/waiting';
import { eventually, heldFor, STORES, uniqueId } from '../support/rig';
import { desk, listen } from './desk';

/** Two tenants and a task with none, each waiting for approval, with a fleet hold and a shared budget for each and for all. */
async function tenants(kind) {
  const made = await desk({ kind });
  const { client, asking } = made;
  const tasks: any = {};
  for (const name of ['acme', 'globex', 'global']) {
    const scope = name === 'global' ? undefined : name;
    tasks[name] = await asking({ id: uniqueId(name), scope, input: { sku: `${name}-tea` } });
    await client.budgets.set(`${name}-budget`, { scope, period: '1d', limits: { cents: 1000_00 } });
  }
  for (const scope of ['acme', 'globex', undefined])
    await client.fleet.pause(`${scope ?? 'global'}-hold`, { scope, by: `${scope ?? 'global'}-operator` });
  const url = await listen(
    createConsole({
      client,
      onError() {},
      authenticate: ({ headers }) => ({ name: 'someone', role: 'reviewer', ...JSON.parse(String(headers['x-user'])) }),
    }),
  );
  const call = async (scopes, query: object, body?: object) => {
    const headers = { 'x-user': JSON.stringify({ scopes }), 'content-type': 'application/json' };
    const response = await fetch(`${url}?${new URLSearchParams({ ...query }).toString()}`, {
      headers,
      ...(body && { method: 'POST', body: JSON.stringify(body) }),
    });
    return `${response.status} ${await response.text()}`;
  };
  const store = await made.openStore();
  await eventually(() => store.read((db) => db.memos.get(INDEXED)));
  return { ...made, tasks, call, store };
}

/** For each view and each command, the requests that aim it at one owner's things. */
function routesTo(name: string, id: string, request: string) {
  const answer = { task: id, request };
  const raise = { limit: 'micros', from: 1000e6, to: 2000e6 };
  const views = {
    inbox: [{}, { search: name }, { search: `${name}-tea`, kind: 'approval' }],
    task: [{ id }],
    change: [{ id }],
    queued: [{ id }],
    fleets: [{}],
    report: [{ id: `${name}-hold` }],
    health: [{}],
  };
  const commands = {
    approve: [answer],
    reject: [answer],
    resolve: [{ ...answer, applied: true }],
    pause: [{ task: id }],
    resume: [{ task: id }],
    budget: [
      { ...raise, scope: 'task', name: id },
      { ...raise, scope: 'fleet', name: `${name}-budget` },
    ],
  };
  // A new route fails here until it is tried.
  expect(Object.keys(views).sort()).toEqual(Object.keys(VIEWS).sort());
  expect(Object.keys(commands).sort()).toEqual(commandSchema.options.map(({ shape }) => shape.command.value).sort());
  return [
    ...Object.entries(views).flatMap(([view, all]) => all.map((query) => [{ view, ...query }])),
    ...Object.entries(commands).flatMap(([command, all]) => all.map((body) => [{}, { command, ...body }])),
  ] as [object, object?][];
}

test.each(STORES)('on %s, every route answers for what is out of scope as for what does not exist', async (kind) => {
  const { tasks, call, client, store } = await tenants(kind);
  const state = async () => JSON.stringify([await client.list(), await client.budgets.list()]);
  const before = await state();
  for (const indexed of [true, false]) {
    if (!indexed)
      await store.write({ gate: 'shared' }, (db) =>
        db.workers.put({ id: 'old', taskQueue: 'old', agents: [], until: db.now + 600_000 }),
      );
    for (const [scopes, name] of [
      [['acme'], 'globex'],
      [['acme'], 'global'],
      [[], 'acme'],
    ] as const) {
      const { task, request } = tasks[name];
      const absent = routesTo('absent', task.id.replace(name, 'absent'), request);
      for (const [n, route] of routesTo(name, task.id, request).entries()) {
        const answer = await call(scopes, ...route);
        expect(answer).toBe((await call(scopes, ...absent[n]!)).replaceAll('absent', name));
        if (answer.startsWith('200')) expect(answer).not.toContain(name);
      }
    }
  }
  expect(await state()).toBe(before);
});

test('within their scopes a reviewer can do all, and learns nothing of the holds that others share', async () => {
  const { tasks, call, client, shop, store, start } = await tenants('sqlite');
  const { task, request } = tasks.acme;
  const json = async (scopes, query) => JSON.parse((await call(scopes, query)).slice(4));
  expect((await json(undefined, { view: 'inbox' })).counts).toEqual({ all: 3, approval: 3 });
  expect((await json(['acme', 'globex'], { view: 'inbox' })).counts).toEqual({ all: 2, approval: 2 });
  expect(await json(['acme'], { view: 'inbox', search: 'TEA 12000' })).toMatchObject({
    items: [{ task: task.id, scope: 'acme' }],
  });
  await call(undefined, { view: 'fleets' });
  expect(await json(['acme'], { view: 'fleets' })).toMatchObject({
    holds: [{ name: 'acme-hold' }],
    budgets: [{ name: 'acme-budget' }],
  });
  expect(await call(null, { view: 'inbox' })).toMatch(/^500/);

  const mark = await json(['acme'], { view: 'change' });
  await tasks.globex.task.reject(tasks.globex.request, { by: 'another' });
  const changed = json(['acme'], { view: 'change', mark });
  await eventually(async () => (await json(undefined, { view: 'inbox' })).counts.all === 2);
  expect(await json(['acme'], { view: 'change' })).toBe(mark);

  const said = [
    await call(['acme'], {}, { command: 'resume', task: task.id }),
    await call(['acme'], {}, { command: 'pause', task: task.id }),
  ];
  said.push(
    await call(['acme'], {}, { command: 'resume', task: task.id }),
    await call(['acme'], {}, { command: 'approve', task: task.id, request }),
  );
  expect(said.map((answer) => answer.slice(0, 3))).toEqual(['409', '200', '200', '200']);
  expect(await changed).not.toBe(mark);
  for (const name of ['acme', 'global']) await client.fleet.resume(`${name}-hold`);
  await task.result();

  await client.budgets.set('global-budget', { limits: { cents: 121_00 } });
  const poor = await start({ scope: 'acme' });
  await heldFor(poor, 'budget');
  await store.write({ gate: 'shared' }, (db) =>
    db.tasks.put({
      head: { task: 'globex-broken', agent: { name: 'buyer' }, status: 'paused', pending: [] },
      created: 1,
    } as any),
  );
  said.push(await call(['acme'], {}, { command: 'resume', task: poor.id }));
  for (const query of [
    { view: 'task', id: task.id },
    { view: 'task', id: poor.id },
    { view: 'inbox' },
    { view: 'inbox', search: 'buyer' },
    { view: 'fleets' },
    { view: 'report', id: 'acme-hold' },
  ])
    said.push(await call(['acme'], query));
  expect(said.join()).toMatch(/acme-hold.*set by an operator/);
  expect(said.join().match(/.{0,200}(global|globex).{0,80}/g)).toBeNull();
  expect(shop.charges()).toMatchObject([{ sku: 'acme-tea' }]);
});

test('a chat user has no chat outside their scopes, on any route', async () => {
  const { client } = await desk();
  const send = (user: object, tenant: object | undefined, path: string, body?: object) =>
    createFetchChat({
      client,
      agent: 'buyer',
      input: () => ({ sku: 'tea' }),
      authenticate: () => ({ name: 'customer', ...user }),
      tenant: tenant && (() => tenant),
    })(
      new Request(
        `http://localhost/chat${path}`,
        body && { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) },
      ),
    );
  const hello = { id: 'one', message: { id: 'm', role: 'user', parts: [{ type: 'text', text: 'Hello' }] } };
  await (await send({ scopes: ['acme'] }, undefined, '', hello)).body!.cancel();
  expect(await client.list()).toMatchObject([{ scope: 'acme' }]);
  for (const [scopes, tenant] of [
    [[], undefined],
    [['globex'], { scope: 'acme' }],
    [['acme', 'globex'], undefined],
  ] as const)
    for (const [path, body] of [['', hello], ['/one/stop', {}], ['/one/messages'], ['/one/stream']] as const)
      expect((await send({ scopes }, tenant, path, body)).status).toBe(403);
  expect(await (await send({ scopes: ['globex'] }, undefined, '/one/messages')).json()).toEqual([]);
  expect(await (await send({ scopes: ['acme'] }, undefined, '/one/messages')).json()).toMatchObject([{ role: 'user' }]);
});
