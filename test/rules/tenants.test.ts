import { defineAgent, effect, tool } from 'holdpoint';
import { z } from 'zod';
import { scenario } from './support/scenario';

const by = 'reviewer';
const Refund = z.object({ order: z.int(), cents: z.int() });
const ORDER = { order: 1001, cents: 80_00 };

async function shop(options: any = {}, kind: 'plan' | 'run' = 'plan') {
  const refunds: unknown[] = [];
  const refund = effect({
    input: Refund,
    key: ({ order }) => `order-${order}`,
    run: (_, { scope }) => refunds.push(scope ?? 'none'),
    ...options,
  });
  const common = { name: 'refunder', version: 1, input: Refund, tools: { refund } };
  const agent: any =
    kind === 'run'
      ? defineAgent({
          ...common,
          run: ({ input, step }) =>
            step('refund', 'refund', input).then(
              () => 'done',
              () => 'rejected',
            ),
        })
      : defineAgent({
          ...common,
          plan: ({ input, completed }): any =>
            completed.refund
              ? { done: completed.refund.outcome }
              : { steps: [{ name: 'refund', tool: 'refund', input }] },
        });
  const on = await scenario({ agents: [agent] });
  return { ...on, refunds, begin: (more = {}, input = ORDER) => on.start(agent, input, more) };
}

test('children inherit the scope and the context, which all code can read', async () => {
  const seen: Record<string, unknown> = {};
  const note = (where: string, { scope, context }) => void (seen[where] = { scope, context });
  const pay = effect({
    input: z.null(),
    approval: {
      when: (_, tenant) => (note('rule', tenant), true),
      approvers: (_, tenant) => (note('approvers', tenant), [by]),
    },
    describe: (_, tenant) => (note('describe', tenant), 'Pay'),
    recover: { lookup: (_, context) => (note('lookup', context), { applied: true, result: 1 }) },
    run: (_, context) => (note('effect', context), Promise.reject(new Error('Lost.'))),
  });
  const common = { version: 1, input: z.null() };
  const child = defineAgent({
    ...common,
    name: 'child',
    tools: { pay, look: tool({ input: z.null(), run: (_, context) => note('tool', context) }) },
    async run({ step, ...context }) {
      note('function', context as any);
      await step('look', 'look', null);
      await step.record('think', (own) => note('closure', own));
      await step('pay', 'pay', null);
    },
  } as any);
  const parent = defineAgent({
    ...common,
    name: 'parent',
    tools: { child },
    plan: (context): any => (
      note('plan', context as any),
      context.completed.ask ? { done: 1 } : { steps: [{ name: 'ask', tool: 'child', input: null }] }
    ),
  });
  const { start, heldFor, notices } = await scenario({ agents: [parent] });
  const tenant = { scope: 'acme', context: { plan: 'gold' } };
  const task = await start(parent, null, tenant);
  await task.approve((await heldFor(task, 'approval')).request, { by });
  await task.result();
  expect(Object.keys(seen).sort()).toEqual([
    'approvers',
    'closure',
    'describe',
    'effect',
    'function',
    'lookup',
    'plan',
    'rule',
    'tool',
  ]);
  for (const one of Object.values(seen)) expect(one).toEqual(tenant);
  expect(notices[0]).toMatchObject({ type: 'held', tenant, summary: 'Pay' });
  expect(await task.checkpoint()).toMatchObject({ ...tenant, format: 2 });
});

test('a rule with a second parameter of its own keeps its default', async () => {
  const { begin, heldFor } = await shop({ approval: ({ cents }, limit = 50_00) => cents > limit });
  for (const scope of [undefined, 'acme']) await heldFor(await begin({ scope }), 'approval');
});

test("a start never joins another tenant's task, and learns nothing of it", async () => {
  const { begin } = await shop();
  const own = { id: 'job', scope: 'acme', context: { secret: 'tea' } };
  await (await begin(own)).result();
  expect(await (await begin(own)).result()).toBe('done');
  const others = [{ ...own, scope: 'globex' }, { ...own, context: {} }, { id: 'job' }];
  const errors = await Promise.all(
    [...others.map((one) => begin(one)), begin(own, { ...ORDER, cents: 1 })].map((start) =>
      start.catch((error) => error),
    ),
  );
  expect(new Set(errors.map(({ code, message }) => `${code} ${message}`)).size).toBe(1);
  expect(errors[0]).toMatchObject({ code: 'task-conflict', message: expect.not.stringMatching(/acme|tea/) });
});

test.each([
  { scope: '' },
  { scope: 'acme ' },
  { scope: 7 },
  { scope: null },
  { context: [] },
  { context: { when: new Date() } },
  { context: { big: 'x'.repeat(5000) } },
])('bad tenant %# is refused', async (tenant) => {
  await expect((await shop()).begin(tenant)).rejects.toMatchObject({
    code: 'invalid-input',
    message: expect.stringMatching(/scope|context/),
  });
});

test('a business key is applied once in each scope', async () => {
  const { begin, refunds } = await shop();
  for (const scope of ['acme', 'globex', 'acme']) await (await begin({ scope })).result();
  expect(refunds).toEqual(['acme', 'globex']);
});

describe.each(['plan', 'run'] as const)('with %s, a scoped key whose unscoped twin is in the ledger', (kind) => {
  test('holds for a person, who is told nothing of the other task', async () => {
    const { begin, refunds, heldFor } = await shop({}, kind);
    await (await begin({ id: 'older' })).result();
    const [same, other] = [await begin({ scope: 'acme' }), await begin({ scope: 'globex' })];
    const hold = await heldFor(same, 'approval');
    expect(hold.reason).toMatch(/^(?!.*older).*may have been done already/);
    await same.reject(hold.request, { by });
    await other.approve((await heldFor(other, 'approval')).request, { by });
    expect([await same.result(), await other.result(), refunds]).toEqual(['rejected', 'done', ['none', 'globex']]);
  });

  test('is asked about again if it was approved before the twin came, and never of the customer', async () => {
    const { begin, refunds, heldFor } = await shop({ approval: { inline: true, approvers: ['customer', by] } }, kind);
    const task = await begin({ scope: 'acme', by: 'customer' });
    const first = await heldFor(task, 'approval');
    const older = await begin();
    await older.approve((await heldFor(older, 'approval')).request, { by });
    await older.result();
    await task.approve(first.request, { by: 'customer' });
    const { request, reason } = await heldFor(task, 'approval');
    expect([reason, refunds]).toEqual([expect.stringMatching(/done already/), ['none']]);
    await expect(task.approve(request, { by: 'customer' })).rejects.toMatchObject({ code: 'not-an-approver' });
    await task.approve(request, { by });
    expect([await task.result(), refunds]).toEqual(['done', ['none', 'acme']]);
  });
});

test("a twin's request is open to no more people than the policy names, and keeps its warning through an edit", async () => {
  const approvers = ({ cents }, { scope }) => (scope && cents > 100_00 ? ['cfo'] : ['clerk']);
  const { begin, heldFor, refunds } = await shop({ approval: { approvers }, edit: true });
  const older = await begin();
  await older.approve((await heldFor(older, 'approval')).request, { by: 'clerk' });
  await older.result();

  const own = await begin({ scope: 'acme', by: 'clerk' });
  const { request } = await heldFor(own, 'approval');
  for (const name of ['intern', 'clerk'])
    await expect(own.approve(request, { by: name })).rejects.toMatchObject({ code: 'not-an-approver' });
  const task = await begin({ scope: 'globex' });
  await task.approve((await heldFor(task, 'approval')).request, { by: 'clerk', input: { ...ORDER, cents: 900_00 } });
  expect([(await heldFor(task, 'approval')).reason, refunds]).toEqual([
    expect.stringMatching(/other approvers.*done already/),
    ['none'],
  ]);
});

test('with no tenant, a rule with a parameter of its own asks as it always did, and one that wants a tenant gets one', async () => {
  const old = await shop({ approval: ({ cents }, limit) => cents > (limit ?? 50_00) });
  await old.heldFor(await old.begin(), 'approval');
  const fresh = await shop({ approval: (_, { scope }) => scope === 'acme' });
  await (await fresh.begin()).result();
  expect([old.refunds, fresh.refunds]).toEqual([[], ['none']]);
});

test('approvers are worked out from the call and the scope, and again after an edit', async () => {
  const approvers = ({ cents }, { scope }) => [cents > 100_00 ? `cfo@${scope}` : `clerk@${scope}`];
  const describe = ({ cents }) => `Refund\n${cents}`;
  const { begin, heldFor, refunds } = await shop({ approval: { approvers }, edit: true, describe });
  const task = await begin({ scope: 'acme' });
  const { request } = await heldFor(task, 'approval');
  await expect(task.approve(request, { by: 'clerk@globex' })).rejects.toMatchObject({ code: 'not-an-approver' });
  expect((await task.approve(request, { by: 'clerk@acme', input: { ...ORDER, cents: 900_00 } })).message).toMatch(
    /saved, but not approved.*cfo@acme/,
  );
  const again = await heldFor(task, 'approval');
  expect([refunds, (await task.checkpoint()).pending[0]!.summary]).toEqual([[], 'Refund 90000']);
  await task.approve(again.request, { by: 'cfo@acme' });
  expect(await task.result()).toBe('done');
});

test.each([() => [], () => undefined, async () => [by], () => [by, 'Reviewer'], () => JSON.parse('{')])(
  'approvers function %# holds the task, and lets nobody decide',
  async (approvers) => {
    const { begin, heldFor } = await shop({ approval: { approvers, count: 2 }, describe: () => JSON.parse('{') });
    expect((await heldFor(await begin(), 'failure')).reason).toMatch(/approvers of refund cannot be worked out/);
  },
);

test('lists, fleet holds and shared budgets select by scope', async () => {
  const { begin, client, heldFor, refunds } = await shop({ cost: ({ cents }) => ({ cents }) });
  await client.fleet.pause('incident', { scope: 'acme' });
  await client.budgets.set('trial', { scope: 'globex', period: '1d', limits: { cents: 1 } });
  const [acme, globex, initech, none] = [
    await begin({ scope: 'acme' }),
    await begin({ scope: 'globex' }),
    await begin({ scope: 'initech' }),
    await begin(),
  ];
  await Promise.all([heldFor(acme, 'fleet'), heldFor(globex, 'budget'), initech.result(), none.result()]);
  expect([refunds, await client.list({ scope: 'acme', limit: 1 })]).toMatchObject([
    ['initech', 'none'],
    [{ task: acme.id, scope: 'acme' }],
  ]);
  await expect(client.fleet.pause('incident', { scope: 'globex' })).rejects.toThrow(
    /already holds tasks with scope acme/,
  );
  expect((await client.budgets.set('trial', { limits: { cents: 2 } })).selector).toEqual({ scope: 'globex' });
});

test('scopes are refused while a worker of 0.1.0 uses the store', async () => {
  const { begin, client, tamper } = await shop();
  await tamper((db) => db.workers.put({ id: 'old', taskQueue: 'another', agents: [], until: db.now + 60_000 }));
  const scope = 'acme';
  for (const use of [
    () => begin({ scope }),
    () => client.fleet.pause('one', { scope }),
    () => client.budgets.set('one', { scope, period: '1d', limits: { cents: 1 } }),
  ])
    await expect(use()).rejects.toThrow(/0\.1\.0.*knows nothing of scopes/);
});
