import fc from 'fast-check';
import { defineAgent, effect, tool } from 'holdpoint';
import { z } from 'zod';
import { LIMITS } from '../../src/protocol/limits';
import { encryption } from '../support/codec';
import { eventsSoFar, textIn } from '../support/events';
import { latch, scenario } from './support/scenario';

const types = (events) => events.map(({ type, status }) => (status ? `${type} ${status}` : type));

function writer(write, options = {}) {
  return defineAgent({
    name: 'writer',
    version: 1,
    input: z.null(),
    tools: { write: tool({ input: z.unknown(), run: (_, context) => write(context), ...options }) },
    plan: ({ completed }) => (completed.one ? { done: 1 } : { steps: [{ name: 'one', tool: 'write', input: null }] }),
  });
}

test("a task's steps, holds, verdicts and end come in order, with its children's", async () => {
  const pay = effect({ input: z.object({ cents: z.int().default(5) }), approval: true, run: () => 'paid' });
  const common = { version: 1, input: z.null() };
  const child = defineAgent({ ...common, name: 'child', tools: { pay }, run: ({ step }) => step('pay', 'pay', {}) });
  const parent = defineAgent({
    ...common,
    name: 'parent',
    tools: { child },
    run: async ({ step }) => (await step.message('go'), step('ask', 'child', null)),
  });
  const { start, heldFor, client } = await scenario({ agents: [parent] });
  const task = await start(parent, null);
  await task.message('Go.', { by: 'customer', id: 'first' });
  const { request, task: childId } = await heldFor(task, 'approval');
  await task.approve(request, { by: 'reviewer' });
  await task.result();

  const all = await eventsSoFar(task);
  const own = await eventsSoFar(client.task(childId!));
  expect(types(own)).toEqual([
    ...['started', 'step-planned', 'held', 'status paused', 'lifted', 'verdict', 'status running'],
    ...['step-started', 'step-ended', 'ended completed'],
  ]);
  expect(own[2]).toMatchObject({ hold: { request }, input: { cents: 5 }, policy: { count: 1 } });
  expect(own[8]).toMatchObject({ step: 'pay', outcome: 'done', result: 'paid' });
  expect(types(all.filter((event) => event.task === childId))).toEqual(types(own));
  expect(types(all.slice(0, 4))).toEqual(['started', 'step-planned', 'turn-ended', 'message']);
  expect(all[3]).toMatchObject({ id: 'first', body: 'Go.', by: 'customer' });
  expect(all.slice(-3)).toMatchObject([
    { task: childId, type: 'ended' },
    { type: 'step-ended', step: 'ask' },
    { task: task.id, type: 'ended' },
  ]);

  for (const [n, { cursor }] of all.entries()) expect(await eventsSoFar(task, cursor)).toEqual(all.slice(n + 1));
  for (const after of [own[0]!.cursor, '', '7', 7 as any])
    await expect(eventsSoFar(task, after)).rejects.toThrow(/not a cursor from the events of task task-1/);
});

test('tokens are read while the call runs, go through the codec, and are pruned when it is saved', async () => {
  const [first, second] = [latch(), latch()];
  const agent = writer(async ({ stream }) => {
    stream.reasoning('Hm. ');
    stream.text('Dear ');
    await first.pass();
    stream.text('custo');
    await second.pass();
    stream.text('mer');
  });
  const { start, advance, sql, client } = await scenario({ agents: [agent], codecs: [encryption()] });
  const task = await start(agent, null);
  await advance(100);
  const early = await eventsSoFar(task);
  expect(early.slice(-3)).toMatchObject([
    { type: 'reply-started', step: 'one' },
    { type: 'reasoning', text: 'Hm. ' },
    { text: 'Dear ' },
  ]);
  first.open();
  await advance(100);
  expect(await sql("SELECT n FROM events WHERE reply <> ''")).toHaveLength(2);
  expect(await sql("SELECT n FROM events WHERE doc NOT LIKE '~%'")).toEqual([]);
  second.open();
  await task.result();

  expect(await sql("SELECT n FROM events WHERE reply <> ''")).toEqual([]);
  expect((await eventsSoFar(task, early.at(-1)!.cursor)).slice(0, 2)).toMatchObject([
    { text: 'customer' },
    { type: 'reply-saved' },
  ]);
  expect(textIn(await eventsSoFar(task))).toBe('Dear customer');
  await advance('1d');
  await client.records.prune({ olderThan: '1h' });
  expect(await sql('SELECT n FROM events')).toEqual([]);
  expect(await eventsSoFar(task)).toMatchObject([{ type: 'ended', status: 'completed', pruned: true }]);
});

test('whatever is lost, and whenever a reader reconnects, it has the text once', async () => {
  const moves = fc.constantFrom(
    'word',
    'word',
    'word',
    'tick',
    'tick',
    'read',
    'read',
    'read one',
    'throw',
    'kill',
    'freeze',
    'withdraw',
    'lose commit',
    'lose answer',
  );
  const property = fc.asyncProperty(fc.array(moves, { minLength: 10, maxLength: 30 }), async (script) => {
    const calls: any[] = [];
    const agent = writer(({ stream }) => new Promise((end, fail) => calls.push({ stream, end, fail, said: '' })), {
      retry: { attempts: 99, backoff: 1 },
      timeout: '1d',
    });
    const on = await scenario({ agents: [agent] });
    const task = await on.start(agent, null);
    const seen: any[] = [];
    const read = async (most?: number) => seen.push(...(await eventsSoFar(task, seen.at(-1)?.cursor)).slice(0, most));
    for (const [n, move] of script.entries()) {
      const [call, count] = [calls.at(-1), calls.length];
      if (move === 'word') {
        // Those that were given up on go on writing.
        for (const { stream } of calls) stream.text(`w${n} `);
        call.said += `w${n} `;
      }
      if (move === 'withdraw') call.said = (call.stream.withdraw(), '');
      if (move === 'tick') await on.advance(2000);
      if (move.startsWith('read')) await read(move === 'read' ? undefined : 1);
      if (move.startsWith('lose')) void on.at(move === 'lose commit' ? 'before commit' : 'after commit').fail();
      if (move === 'throw') call.fail(new Error('Lost.'));
      if (move === 'kill') await on.kill();
      const [frozen] = move === 'freeze' ? on.workers() : [];
      if (frozen) await on.freeze(frozen).then(() => on.addWorker());
      while (['throw', 'kill', 'freeze'].includes(move) && calls.length === count) await on.advance('5s');
      if (frozen)
        await on
          .thaw(frozen)
          .then(() => on.advance(100))
          .then(() => on.kill(frozen, { replace: false }));
    }
    calls.at(-1).end(null);
    await task.result();
    await read();
    const late = await eventsSoFar(task);
    expect([textIn(seen), textIn(late)]).toEqual([calls.at(-1).said, calls.at(-1).said]);
    const others = (events) => events.filter(({ type }) => type !== 'text').map((event) => ({ ...event, cursor: '' }));
    expect(others(seen)).toEqual(others(late));
    expect(await on.sql("SELECT n FROM events WHERE reply <> ''")).toEqual([]);
  });
  await fc.assert(property, { seed: 16, numRuns: 40 });
});

test("a plan and a recorded closure stream too, and a call's text has a limit", async () => {
  const common = { version: 1, input: z.null(), tools: {} };
  const planner = defineAgent({
    ...common,
    name: 'planner',
    plan: ({ stream }) => (stream.text('Planned.'), { done: 1 }),
  });
  const long = 'x'.repeat(LIMITS.streamed - 1);
  const closure = defineAgent({
    ...common,
    name: 'closure',
    run: ({ step }) => step.record('say', ({ stream }) => [long, 'yz', 'more'].forEach(stream.text)),
  });
  const { start } = await scenario({ agents: [planner, closure] });
  expect(textIn(await eventsSoFar(await start(planner, null)))).toBe('Planned.');
  expect(textIn(await eventsSoFar(await start(closure, null))).slice(long.length)).toMatch(
    /^y\n\[The rest is left out.*\]$/,
  );
});

test('a codec that refuses a row of events does not stop the task', async () => {
  const small = {
    decode: async (all) => all,
    encode: async (all) => (all[0].data.length > 20_000 ? Promise.reject(new Error('Too large.')) : all),
  };
  const agent = writer(({ stream }) => (stream.text('x'.repeat(15_000)), 'y'.repeat(15_000)));
  const { start } = await scenario({ agents: [agent], codecs: [small] });
  const task = await start(agent, null);
  expect(await task.result()).toBe(1);
  expect((await eventsSoFar(task)).find(({ type }) => type === 'step-ended')).toMatchObject({
    result: { $omitted: 15_002 },
  });
});

test('a reader ends with a task whose worker wrote no events, and when its signal fires', async () => {
  const gate = latch();
  const agent = writer(() => gate.pass());
  const { start, sql, client } = await scenario({ agents: [agent] });
  const task = await start(agent, null);
  const { cursor: after } = (await eventsSoFar(task)).at(-1)!;
  const leaving = new AbortController();
  const waiting = task.events({ after, signal: leaving.signal })[Symbol.asyncIterator]().next();
  leaving.abort(new Error('Gone.'));
  await expect(waiting).rejects.toThrow('Gone.');
  gate.open();
  await task.result();
  await sql('DELETE FROM events');
  expect((await task.events()[Symbol.asyncIterator]().next()).value).toMatchObject({
    type: 'ended',
    status: 'completed',
  });
  await expect(client.task('nobody').events()[Symbol.asyncIterator]().next()).rejects.toMatchObject({
    code: 'unknown-task',
  });
  await sql('DROP TABLE events');
  await expect(eventsSoFar(task)).rejects.toThrow(/has no events yet.*holdpoint setup/);
});
