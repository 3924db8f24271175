import { runEntry } from '../support/processes';

test('the cost cap example stops a runaway, pages once and finishes', async () => {
  const { code, stdout } = await runEntry('examples/cost-cap/main.ts');
  expect(stdout.split('\n').filter(Boolean).slice(1)).toEqual([
    'Paged (critical): Task shelf-1 (fill-shelf) is stopped by a money limit',
    '  Task shelf-1 has used 96.00 of its money limit of 100.00, and the next call needs 12.00.',
    'The task is paused, with 17 steps done and buy-8 pending.',
    'The shop has made 8 charges.',
    expect.stringMatching(/^Resume refused \(over-budget\).*holdpoint budget shelf-1/),
    'The operator mends the count and raises the cap to 150.00.',
    'The page is resolved.',
    'The task is done: it bought 10, and the shop has made 10 charges.',
  ]);
  expect(code).toBe(0);
});
