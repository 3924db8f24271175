import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { rehearse } from 'holdpoint/testing';
import { runEntry } from '../support/processes';
import { scratchFolder } from '../support/rig';
import { agentsIn, world } from './world';

test('a sound agent passes, and the shop has one charge for each run', async () => {
  const { shop, watched } = await world();
  const report = await rehearse({
    ...watched,
    module: agentsIn('restock'),
    input: { sku: 'tea', notify: 'buyer@example.com' },
    ignore: ['result.id', 'effects.tell.input.text'],
    sample: 2,
    seed: 15,
  });

  expect(report.failures).toEqual([]);
  expect(report.checks.map(({ name, detail }) => `${name}: ${detail}`)).toEqual([
    'uninterrupted: 3 steps, 2 effect calls',
    'uninterrupted again: same outcome',
    'paused during price: same outcome',
    'killed after buy: 1 call; held in doubt until a person resolved it',
    'the plan called twice: same outcome',
    'tool quote called twice: same outcome',
    'handed a truncated checkpoint: refused as checkpoint-corrupt',
    'handed an edited checkpoint: refused as checkpoint-corrupt',
    'handed an older checkpoint: refused as checkpoint-stale',
    "handed another task's checkpoint: refused as checkpoint-foreign",
    'resumed after those refusals: same outcome',
  ]);
  expect(shop.charges()).toHaveLength(7);
  expect(report.limits).toContain(`The sample left out 6 of the pauses and kills. Its seed was ${report.seed}.`);
}, 600_000);

test('the command fails an agent that keeps state in a module variable, and says why', async () => {
  const { env } = await world();
  const path = join(scratchFolder(), 'report');
  const args = ['rehearse', agentsIn('faulty'), '--agent', 'forgetful', '--input', '{}', '--report', path];
  const { code, stdout, stderr } = await runEntry('src/cli/main.ts', args, { env });

  expect(stderr).toContain('[4/7] FAIL  paused during price');
  expect(stdout).toMatch(/paused during price +FAIL +state-in-memory/);
  expect(stdout).toMatch(/such as a module variable.*\n +result\.price\n {2}- 12000\n {2}\+ 0\n/);
  expect(stdout).toContain('With no witness, it counted calls only.');
  expect(code).toBe(1);
  expect(readFileSync(`${path}.md`, 'utf8')).toContain('```diff\n  result.price\n- 12000\n+ 0\n```');
  expect(JSON.parse(readFileSync(`${path}.json`, 'utf8')).failures).toMatchObject([
    { check: 'paused during price', differences: [{ path: 'result.price', before: 12000, after: 0 }] },
  ]);
}, 600_000);

test("no effect runs without a word from the user, a child agent's included", async () => {
  const { shop, env } = await world();
  const options = { module: agentsIn('family'), input: {}, env, runRealEffects: ['purchase', 'note'] };
  await expect(rehearse(options)).rejects.toThrow('these have no stand-in: buyer.purchase.');
  expect(shop.calls()).toEqual([]);
});
