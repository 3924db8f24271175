import fc from 'fast-check';
import { defineAgent, effect, steps, tool } from 'holdpoint';
import { z } from 'zod';
import { agentsByName } from '../../src/agent/agent';
import { exact, sizeOf } from '../../src/protocol/json';

const call = { input: z.null(), run: () => null };
const agent = { name: 'agent', version: 1, input: z.null(), tools: {}, plan: () => ({ done: null }) };

test.each<[string, () => unknown]>([
  ['tool.timeout: expected a duration', () => tool({ ...call, timeout: '30' as any })],
  ['Unrecognized key: "approval"', () => tool({ ...call, approval: true } as any)],
  ['Unrecognized key: "aproval"', () => effect({ ...call, aproval: true } as any)],
  ['effect.approval', () => effect({ ...call, approval: 'yes' as any })],
  ['count is more than the approvers', () => effect({ ...call, approval: { approvers: ['one'], count: 2 } })],
  ['no retry could fit', () => effect({ ...call, recover: { retryWithin: '1m' } })],
  ['agent.tools.bare: expected a tool()', () => defineAgent({ ...agent, tools: { bare: call as any } })],
  ['agent.budget.cents', () => defineAgent({ ...agent, budget: { cents: 0.1 } })],
  ["a migration's key", () => defineAgent({ ...agent, migrations: { 2: () => ({}) } })],
  ['agent.state.initial', () => defineAgent({ ...agent, state: { schema: z.int(), initial: 0.5 } })],
  ['Two agents are named agent', () => agentsByName([defineAgent(agent), defineAgent(agent)])],
  ['must end with .done', () => steps((flow): any => flow)],
])('a mistake in a definition is refused at once: %s', (message, define) => {
  expect(define).toThrow(message);
});

test('a value is kept exactly, or refused', () => {
  const anything = fc.anything({
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSparseArray: true,
    withTypedArray: true,
    stringUnit: 'binary',
  });
  const seen = { kept: 0, refused: 0 };
  fc.assert(
    fc.property(anything, (value) => {
      let copy;
      try {
        copy = exact(value, 'value');
      } catch (error) {
        seen.refused++;
        return expect(error).toMatchObject({ code: 'invalid-value', message: expect.stringMatching(/^value/) });
      }
      seen.kept++;
      expect(JSON.parse(JSON.stringify(copy))).toEqual(value ?? null);
      expect(() => exact(value, 'value', sizeOf(copy) - 1)).toThrow('over the limit');
    }),
    { seed: 7, numRuns: 1000 },
  );
  expect(Math.min(seen.kept, seen.refused)).toBeGreaterThan(100);
});

test('a value that is huge only when written out is refused without being written out', () => {
  let doubling: unknown = 'x'.repeat(1000);
  for (let level = 0; level < 80; level++) doubling = [doubling, doubling];
  expect(() => exact(doubling, 'result')).toThrow('result is over the limit');
});
