import { AttemptError, defineAgent, effect, steps, tool } from 'holdpoint';
import { z } from 'zod';
import { heldFor, rig, uniqueId, until } from '../support/rig';

const retry = { backoff: 1 };
const double = tool({ input: z.int(), run: (n) => 2 * n });
const base = { name: 'agent', version: 1, input: z.any() };

test('a bad decision holds the task with its cause, saves nothing, and the mended plan goes on', async () => {
  const one = { name: 'one', tool: 'double', input: 1 };
  const cycle: any = {};
  cycle.self = cycle;
  const faults: [() => unknown, string][] = [
    [() => Promise.reject(new Error('no idea')), 'The plan failed: no idea'],
    [() => undefined, 'decision: Invalid input'],
    [() => ({}), 'exactly one of steps, wait, done and fail'],
    [() => ({ steps: [] }), 'at least one step'],
    [
      () => ({ steps: [{ ...one, tool: 'constructor' }] }),
      'the tool constructor, which agent agent does not have (it has: double)',
    ],
    [() => ({ steps: [{ ...one, name: 'first' }] }), 'The step name first is already used'],
    [() => ({ steps: [one, one] }), 'The step name one is already used'],
    [() => ({ steps: [{ ...one, input: 'x' }] }), 'does not fit the tool double: input: Invalid input'],
    [() => ({ steps: [one], state: { count: 'many' } }), 'state.count: Invalid input'],
    [() => ({ steps: [one], artifacts: { report: { at: new Date() } } }), 'artifacts.report.at is a Date'],
    [() => ({ steps: [one], queues: { ['q'.repeat(201)]: 1 } }), 'A name in queues is over 200 characters'],
    [() => ({ done: cycle }), 'done.self contains itself'],
    [() => ({ wait: { for: 'soon' } }), 'expected a duration'],
  ];
  let mended = false;
  const agent = defineAgent({
    ...base,
    tools: { double },
    state: { schema: z.object({ count: z.int() }), initial: { count: 0 } },
    planning: { retry },
    plan: ({ input, results, state }): any => {
      if (!results.first) return { steps: [{ ...one, name: 'first' }], state: { count: 1 } };
      return mended ? { done: state.count } : faults[input]![0]();
    },
  });
  const { client } = await rig({ agents: [agent] });
  const tasks = await Promise.all(faults.map((_, input) => client.start(agent, { id: uniqueId(), input })));
  for (const [index, task] of tasks.entries()) {
    expect((await heldFor(task, 'failure')).reason).toContain(faults[index]![1]);
    expect(await task.checkpoint()).toMatchObject({ state: { count: 1 }, pending: [], artifacts: {} });
  }
  mended = true;
  for (const task of tasks) await task.resume();
  for (const task of tasks) expect(await task.result()).toBe(1);
});

test('values survive exactly, under any name', async () => {
  const odd = JSON.parse(
    '{"__proto__": {"a": 1}, "nul": "\\u0000", "half": "\\ud800", "n": 1e-320, "z": 1, "a": [null]}',
  );
  const echo = tool({ input: z.any(), run: (value) => value });
  const agent = defineAgent({
    ...base,
    tools: { echo },
    plan: ({ results, artifacts, state, completed }) => {
      if (completed.constructor)
        return { done: [results['__proto__'], results.constructor, artifacts['__proto__'], state] };
      const names = ['__proto__', 'constructor'];
      return {
        steps: names.map((name) => ({ name, tool: 'echo' as const, input: odd })),
        artifacts: { ['__proto__']: odd },
        state: odd,
      };
    },
  });
  const { client } = await rig({ agents: [agent], kind: 'postgres' });
  const task = await client.start(agent, { id: uniqueId(), input: null });
  expect(JSON.stringify(await task.result())).toBe(JSON.stringify([odd, odd, odd, odd]));
});

describe('a failing tool', () => {
  async function failing(error: () => Error, options = {}) {
    const attempts: number[] = [];
    const fault = { on: true };
    const flaky = tool({
      input: z.null(),
      retry,
      run: (_, { attempt }) => (attempts.push(attempt), fault.on ? Promise.reject(error()) : 'fine'),
    });
    const agent = defineAgent({
      ...base,
      ...options,
      tools: { flaky },
      plan: ({ completed, results, failed }) =>
        completed.try
          ? { done: failed.try?.error ?? results.try }
          : { steps: [{ name: 'try', tool: 'flaky', input: null }] },
    });
    const { client } = await rig({ agents: [agent] });
    return { attempts, fault, task: await client.start(agent, { id: uniqueId(), input: null }) };
  }

  test('holds when it is out of attempts, and a resume tries again', async () => {
    const { task, attempts, fault } = await failing(() => new Error('down'));
    expect(await heldFor(task, 'failure')).toMatchObject({ step: 'try', reason: 'down' });
    expect(attempts).toEqual([1, 2, 3]);
    fault.on = false;
    await task.resume();
    expect(await task.result()).toBe('fine');
  });

  test('reaches the plan as failed when a person rejects it', async () => {
    const { task, attempts } = await failing(() => new AttemptError('gone', { retry: false }));
    await task.reject((await heldFor(task, 'failure')).request, { by: 'operator', reason: 'skip it' });
    expect([await task.result(), attempts]).toEqual(['gone (operator: skip it)', [1]]);
  });

  test('reaches the plan at once if the agent asks for that', async () => {
    const { task } = await failing(() => new Error('down'), { onFailure: 'plan' });
    expect(await task.result()).toBe('down');
  });

  test('is paused in the middle of its wait', async () => {
    const { task } = await failing(() => new AttemptError('slow down', { retryAfter: '1h' }));
    await until(task, ({ pending }) => pending[0]?.retryAt);
    await task.pause();
    expect(await task.checkpoint()).toMatchObject({ status: 'paused', pending: [{ attempts: 0, error: 'slow down' }] });
    await task.cancel();
    await expect(task.result()).rejects.toMatchObject({ code: 'task-cancelled' });
  });
});

test('a plan can wait for a time or a message, on one timer for each wait', async () => {
  const agent = defineAgent({
    ...base,
    tools: {},
    plan: ({ state, messages }) => {
      if (messages.length > 0) return { done: state };
      return state === null ? { wait: { for: 50 }, state: 'waited' } : { wait: { for: '30d', message: true } };
    },
  });
  const { client, temporal } = await rig({ agents: [agent] });
  const task = await client.start(agent, { id: uniqueId(), input: null });
  await until(task, ({ wait }) => wait?.message);
  const events = async () => (await temporal.workflow.getHandle(task.id).fetchHistory()).events!;
  const timers = async () => (await events()).flatMap((event) => event.timerStartedEventAttributes ?? []);
  await task.message('wake up');
  expect(await task.result()).toBe('waited');
  expect((await timers()).length).toBeLessThanOrEqual(2);
});

test('the builder runs steps side by side, leaves some out, and ends early on a rejection', async () => {
  const send = effect({ input: z.int(), approval: (n) => n > 100, run: () => undefined });
  const agent = defineAgent({
    ...base,
    input: z.int(),
    tools: { double, send },
    plan: steps((flow) =>
      flow
        .step('a', 'double', ({ input }) => input)
        .alongside('b', 'double', ({ input }) => input + 1)
        .stepIf(
          ({ input }) => input > 1,
          'sent',
          'send',
          ({ results }) => results.a + results.b,
        )
        .done(({ results }) => results),
    ),
  });
  const { client } = await rig({ agents: [agent] });
  const start = (input: number) => client.start(agent, { id: uniqueId(), input });
  expect(await (await start(1)).result()).toEqual({ a: 2, b: 4 });
  expect(await (await start(2)).result()).toEqual({ a: 4, b: 6, sent: null });
  const large = await start(50);
  await large.reject((await heldFor(large, 'approval')).request, { by: 'reviewer', reason: 'too much' });
  await expect(large.result()).rejects.toMatchObject({
    code: 'task-failed',
    message: expect.stringContaining('rejected by reviewer: too much'),
  });
});

test('cheap tools share an activity, and a pause still stops them', async () => {
  let count = 0;
  let limit = Infinity;
  const read = tool({ input: z.int(), cheap: true, run: () => ++count });
  const agent = defineAgent({
    ...base,
    tools: { read },
    plan: ({ state }) => {
      const n = Number(state);
      return n >= limit ? { done: n } : { steps: [{ name: `read ${n}`, tool: 'read', input: n }], state: n + 1 };
    },
  });
  const { client, temporal } = await rig({ agents: [agent] });
  const task = await client.start(agent, { id: uniqueId(), input: null });
  await until(task, () => count > 100);
  await task.pause();
  limit = count;
  expect((await task.checkpoint()).spend.steps).toBeGreaterThanOrEqual(2 * limit);
  await task.resume();
  await task.result();
  expect(count - limit).toBeLessThanOrEqual(1);
  const { events } = await temporal.workflow.getHandle(task.id).fetchHistory();
  expect(events!.filter((event) => event.activityTaskScheduledEventAttributes).length).toBeLessThan(count / 2);
});
