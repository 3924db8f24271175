import { runEntry } from '../support/processes';

test('the researcher example runs to its end, and says that its model is scripted', async () => {
  const { code, stdout } = await runEntry('examples/researcher/main.ts');
  expect(stdout).toMatch(/^Model: SCRIPTED.*Paused in the middle of a batch.*was killed.*is completed/s);
  expect(stdout).toContain('Charges at the shop: coffee, grinder, tea. Emails delivered: 1.');
  expect(code).toBe(0);
});
