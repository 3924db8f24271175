import type { Hold } from 'holdpoint';
import { presentHold, type Situation } from '../../src/present/hold';
import { hasInvisible } from '../../src/present/invisible';
import { plain } from '../../src/present/phrase';
import { flagsOf } from '../../src/present/remedy';

const since = '2030-01-01T00:00:00.000Z';
const step = { name: 'buy', tool: 'purchase', input: null, attempts: 1 };
const failure: Hold = { kind: 'failure', since, request: 'req-1', step: 'buy', tool: 'purchase' };
const overrun = {
  kind: 'budget',
  since,
  scope: 'task',
  name: 'order',
  limit: 'micros',
  max: 5e6,
  used: 4e6,
  need: 2e6,
} as const;

function commandsFor(hold: Hold, situation: Partial<Situation> = {}) {
  const { remedies } = presentHold(hold, {
    task: 'order',
    status: 'paused',
    holds: [hold],
    pending: [step],
    ...situation,
  });
  return remedies.map((remedy) => [remedy.command, remedy.target, ...flagsOf(remedy)].join(' '));
}

test('a failed step that may have been applied is resolved, and never rejected', () => {
  expect(commandsFor(failure, { pending: [{ ...step, doubt: true }] })).toEqual([
    'resume order',
    'resolve order --request req-1 --applied',
    'resolve order --request req-1 --not-applied',
    'resolve order --request req-1 --not-applied --no-retry',
  ]);
});

test('no resume is offered while the task is over its budget, and nothing while it is ending', () => {
  const pause: Hold = { kind: 'operator', since };
  expect(commandsFor(failure, { holds: [failure, overrun] })).toEqual(['reject order --request req-1']);
  expect(commandsFor(pause, { holds: [pause, overrun] })).toEqual([]);
  expect(commandsFor(failure, { status: 'draining', error: 'Cancelled.' })).toEqual([]);
});

test.each([
  [{}, 'budget order --cents 1000'],
  [{ need: 20_000_001 }, 'budget order --cents 2401'],
  [{ limit: 'steps', max: 0, used: 0, need: 1 }, 'budget order --steps 1'],
  [{ limit: 'repeats', max: 2, used: 5, need: 0 }, 'budget order --repeats 6'],
  [{ scope: 'fleet', name: 'daily', limit: 'time', max: 100, used: 1500, need: 0 }, 'budget daily --shared --time 2s'],
] as const)('the suggested raise lets the task go on: %j', (changes, command) => {
  expect(commandsFor({ ...overrun, ...changes })).toEqual([command]);
});

const situation = { task: 'order', status: 'paused', holds: [], pending: [] } satisfies Situation;

test('an approval that has gone stale is not counted', () => {
  const given = [
    { by: 'early', at: new Date(Date.now() - 7200_000).toISOString() },
    { by: 'late', at: new Date().toISOString() },
  ];
  const approval = { request: 'req-1', given, policy: { count: 3, staleAfter: 3600_000 } } as any;
  const { facts } = presentHold({ ...failure, kind: 'approval' } as Hold, {
    ...situation,
    pending: [{ ...step, approval }],
  });
  expect(Object.fromEntries(facts.map(([name, words]) => [name, plain(words)]))).toMatchObject({
    'So far': '1 of 3 approvals: late',
    'Gone stale': 'early',
  });
});

test('a shared budget says how many wait and what they need, in the currency', () => {
  const diagnosis = { thrown: [], missing: [], sharers: { tasks: 4, need: 1200e6, used: 4e6 } };
  const { advice } = presentHold({ ...overrun, scope: 'fleet' }, { ...situation, diagnosis, currency: 'EUR' });
  expect(advice.map(plain).join()).toContain(
    '4 tasks wait on it. Their next calls need €1,200.00 in all, which a limit of €1,204.00 allows.',
  );
});

test.each([
  ['Dear\tcustomer,\r\n👩‍💻 ❤️ 10\u00a0€', false],
  ['می\u200cخواهم', false],
  ['pay\u200dpal', true],
  ['\u202e001', true],
  ['one\rtwo', true],
  ['a\ufe0f', true],
  ['😀\u{e0041}', true],
])('only what can deceive is marked: %j', (text, marked) => {
  expect(hasInvisible({ text })).toBe(marked);
});
