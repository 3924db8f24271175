import { defineAgent, effect, tool } from 'holdpoint';
import { z } from 'zod';
import { eventsSoFar, textIn } from '../support/events';
import { latch, scenario } from './support/scenario';

const by = 'reviewer';
const WAIT = { wait: { message: true } };

/** Asks for a refund, itself or through a child, and withdraws it at "never mind". `reading` holds the plan at each message. */
async function clerk({
  approval = true as any,
  viaChild = false,
  listen = true,
  reading = undefined as any,
  decide = undefined as any,
} = {}) {
  const refunds: unknown[] = [];
  const refund = effect({ input: z.null(), approval, run: () => refunds.push('refund') });
  const common = { version: 1, input: z.null() };
  const child = defineAgent({
    ...common,
    name: 'child',
    tools: { refund },
    run: ({ step }) => step('refund', 'refund', null),
  });
  const agent = defineAgent({
    ...common,
    name: 'clerk',
    listen,
    tools: { refund: viaChild ? child : refund, look: tool({ input: z.null(), run: () => 'seen' }) },
    async plan(context) {
      const { completed, pending = [], messages } = context;
      if (completed.refund) return { done: completed.refund.outcome };
      if (pending.length === 0) return { steps: [{ name: 'refund', tool: 'refund', input: null }] };
      if (messages.length > 0) await reading?.();
      const withdraw = messages.some(({ body }) => body === 'never mind') ? ['refund'] : [];
      return decide?.(context) ?? { ...WAIT, withdraw, read: messages.length, state: pending };
    },
  });
  const on = await scenario({ agents: [agent] });
  return { ...on, agent, refunds, task: await on.start(agent, null, { by: 'customer' }) };
}

describe.each([false, true])('with the request in a child: %s', (viaChild) => {
  test('a message is answered while the request stays open', async () => {
    const { task, heldFor, refunds } = await clerk({ viaChild });
    const { request } = await heldFor(task, 'approval');
    await task.message('Any news?');
    expect(await task.settled()).toMatchObject({
      format: 2,
      messages: [],
      holds: [{ request }],
      state: [{ name: 'refund', held: true, begun: viaChild }],
    });
    await task.approve(request, { by });
    expect([await task.result(), refunds]).toEqual(['done', ['refund']]);
  });

  test('"never mind" withdraws the call, and a late reviewer is told', async () => {
    const { task, heldFor, refunds } = await clerk({ viaChild });
    const { request } = await heldFor(task, 'approval');
    await task.message('never mind');
    expect([await task.result(), refunds]).toEqual(['failed', []]);
    await expect(task.approve(request, { by })).rejects.toMatchObject({ code: 'task-ended' });
  });

  test.each([
    ['never mind', 'failed', []],
    ['Any news?', 'done', ['refund']],
  ])('an approval that comes while "%s" is being read waits for the plan', async (text, outcome, made) => {
    const gate = latch();
    const { task, heldFor, refunds, advance, notices } = await clerk({ viaChild, reading: gate.pass });
    const { request } = await heldFor(task, 'approval');
    await task.message(text);
    await gate.reached;
    expect((await task.approve(request, { by })).message).toMatch(/approved by reviewer.*may withdraw the call/);
    await advance('1m');
    expect(refunds).toEqual([]);
    gate.open();
    expect([await task.result(), refunds]).toEqual([outcome, made]);
    const told = notices.filter((notice: any) => notice.withdrawn);
    expect(told).toMatchObject(made.length > 0 ? [] : [{ type: 'lifted', hold: { request } }]);
  });
});

test('a message that comes once the effect has begun is heard after it', async () => {
  const { task, heldFor, refunds, at } = await clerk();
  const { request } = await heldFor(task, 'approval');
  const running = at('after run', { step: 'refund' }).hold();
  await task.approve(request, { by });
  await running.reached;
  await task.message('never mind');
  running.open();
  expect([await task.result(), refunds]).toEqual(['done', ['refund']]);
});

test('a plan that is killed as it reads, or fails, lets no approved call past the message', async () => {
  let broken = true;
  const { task, heldFor, refunds, at } = await clerk({
    reading: () => (broken ? Promise.reject(new Error('Down.')) : undefined),
  });
  const { request } = await heldFor(task, 'approval');
  void at('after run', { call: 'plan' }).kill();
  await task.message('never mind');
  await task.approve(request, { by });
  await heldFor(task, 'failure');
  broken = false;
  await task.resume();
  expect([await task.result(), refunds]).toEqual(['failed', []]);
});

const looksFirst = ({ completed, messages }) =>
  completed.look
    ? { ...WAIT, withdraw: ['refund'] }
    : { steps: [{ name: 'look', tool: 'look', input: null }], read: messages.length };

test.each([
  ['looks something up first', looksFirst, false],
  ['looks something up first, with the request in a child', looksFirst, true],
  [
    'reads one message at a time',
    ({ messages: [first] }) => ({
      ...WAIT,
      read: first ? 1 : 0,
      withdraw: first?.body === 'never mind' ? ['refund'] : [],
    }),
    false,
  ],
])('an approved call waits for a plan that %s', async (_, decide, viaChild) => {
  const { task, heldFor, refunds } = await clerk({ decide, viaChild });
  const { request } = await heldFor(task, 'approval');
  await task.pause();
  await task.message('Wait.');
  await task.message('never mind');
  await task.approve(request, { by });
  await task.resume();
  expect([await task.result(), refunds]).toEqual(['failed', []]);
});

test('a deploy that adds listen reaches a task that is waiting, and one that removes it frees a child', async () => {
  const deaf = await clerk({ listen: false });
  await deaf.heldFor(deaf.task, 'approval');
  await deaf.deploy([{ ...deaf.agent, listen: true }]);
  await deaf.task.message('never mind');
  expect([await deaf.task.result(), deaf.refunds]).toEqual(['failed', []]);

  const gate = latch();
  const { task, heldFor, agent, addWorker, kill, workers, advance } = await clerk({
    viaChild: true,
    reading: gate.pass,
  });
  const { request } = await heldFor(task, 'approval');
  await task.message('Any news?');
  await task.approve(request, { by });
  await kill(workers()[0], { replace: false });
  await addWorker([{ ...agent, listen: false }]);
  await advance('1h');
  expect((await task.checkpoint()).result).toBe('done');
});

test('a plan may run other steps while a request is open, and hears when they end', async () => {
  const decide = ({ completed, messages }) =>
    completed.look
      ? { ...WAIT, state: completed.look.result }
      : { steps: [{ name: 'look', tool: 'look', input: null }], read: messages.length };
  const { task, heldFor } = await clerk({ decide });
  const { request } = await heldFor(task, 'approval');
  await task.message('Look it up.');
  expect(await task.settled()).toMatchObject({ state: 'seen', holds: [{ request }] });
  await task.reject(request, { by });
  expect(await task.result()).toBe('rejected');
});

test.each([
  [{ done: 1 }, /While steps are pending/],
  [{ wait: { for: '1h' } }, /While steps are pending/],
  [{ ...WAIT, withdraw: ['other'] }, /other is not in `pending`/],
  [{ steps: [{ name: 'refund', tool: 'refund', input: null }] }, /already pending/],
])('the decision %j is refused while a step is pending', async (decision, problem) => {
  const { task, heldFor } = await clerk({ decide: () => decision });
  await heldFor(task, 'approval');
  await task.message('Hello.');
  expect((await heldFor(task, 'failure')).reason).toMatch(problem);
});

test('without listen, a message waits for the batch, and the task stays in format 1', async () => {
  const { task, heldFor } = await clerk({ listen: false });
  await heldFor(task, 'approval');
  await task.message('never mind');
  expect(await task.settled()).toMatchObject({
    format: 1,
    messages: [{ body: 'never mind' }],
    holds: [{ kind: 'approval' }],
  });
});

test('inline lets the starter decide beside the approvers', async () => {
  const { task, heldFor } = await clerk({ listen: false, approval: { approvers: [by], inline: true } });
  const { request } = await heldFor(task, 'approval');
  expect((await task.checkpoint()).format).toBe(2);
  await expect(task.approve(request, { by: 'another customer' })).rejects.toMatchObject({ code: 'not-an-approver' });
  await task.approve(request, { by: 'customer' });
  expect(await task.result()).toBe('done');
  expect(() => effect({ input: z.null(), approval: { inline: true, notStarter: true }, run() {} })).toThrow(
    /inline.*notStarter/,
  );
});

describe('an interrupt', () => {
  test('withdraws an open request, tells its reviewers, and waits for a message', async () => {
    const { task, heldFor, refunds, notices, advance } = await clerk({ listen: false });
    const { request } = await heldFor(task, 'approval');
    await task.interrupt({ by: 'customer' });
    await advance('1h');
    await expect(task.approve(request, { by })).rejects.toMatchObject({
      code: 'request-changed',
      message: expect.stringMatching(/no longer wants it/),
    });
    expect(notices).toMatchObject([{ type: 'held' }, { type: 'lifted', withdrawn: 'the agent no longer wants it' }]);
    expect((await eventsSoFar(task)).map(({ type }) => type)).toContain('turn-ended');
    expect((await task.interrupt()).outcome).toBe('duplicate');
    await task.message('Go on.');
    expect([await task.result(), refunds]).toEqual(['failed', []]);
  });

  test('aborts a plan that is streaming, and drops its reply and its decision', async () => {
    const bought: unknown[] = [];
    let talking: any;
    const agent = defineAgent({
      name: 'talker',
      version: 1,
      input: z.null(),
      tools: { buy: effect({ input: z.null(), run: () => bought.push(1) }) },
      async plan({ messages, stream, signal, spend }) {
        if (messages.length > 0) return (stream.text('Second.'), { done: 1 });
        talking = stream;
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
        spend({ tokens: 7 });
        return { steps: [{ name: 'buy', tool: 'buy', input: null }] };
      },
    });
    const { start, advance } = await scenario({ agents: [agent] });
    const task = await start(agent, null);
    talking.text('First');
    await advance(100);
    const seen = await eventsSoFar(task);
    await task.interrupt();
    talking.text(' and more.');
    await advance(100);
    await task.message('Again.');
    await task.result();
    expect([textIn(seen), textIn([...seen, ...(await eventsSoFar(task, seen.at(-1)!.cursor))])]).toEqual([
      'First',
      'Second.',
    ]);
    expect([bought, (await task.checkpoint()).spend.tokens]).toEqual([[], 7]);
  });

  test('is refused for a function', async () => {
    const agent = defineAgent({
      name: 'f',
      version: 1,
      input: z.null(),
      tools: {},
      run: ({ step }) => step.sleep('nap', '1h'),
    });
    const task = await (await scenario({ agents: [agent] })).start(agent, null);
    await expect(task.interrupt()).rejects.toThrow(/only an agent with a plan/);
  });
});

test('the same call after each of many messages is not taken for a loop', async () => {
  const agent = defineAgent({
    name: 'patient',
    version: 1,
    input: z.null(),
    listen: true,
    tools: { look: tool({ input: z.null(), run: () => 'seen' }) },
    plan({ messages, completed }) {
      const n = Object.keys(completed).length;
      return n === 8
        ? { done: n }
        : messages.length > 0
          ? { read: 1, steps: [{ name: `look-${n}`, tool: 'look', input: null }] }
          : WAIT;
    },
  });
  const { start, idle } = await scenario({ agents: [agent] });
  const task = await start(agent, null);
  for (let n = 0; n < 8; n++) await task.message('Again.').then(idle);
  expect((await task.settled()).status).toBe('completed');
});
