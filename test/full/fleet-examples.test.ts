import { runEntry } from '../support/processes';

jest.setTimeout(900_000);

test('the deploy window: 200 agents go on from their places on an altered table and a new version', async () => {
  const { code, stdout, stderr } = await runEntry('examples/deploy-window/main.ts');
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toContain('Fleet hold deploy is paused: 200 of 200 tasks sealed, 0 steps in flight.');
  expect(stdout).toContain('- [x] Checkpoints validated: 200 of 200');
  expect(stdout).toContain('Each of 2400 orders has one invoice, in queue order');
});

test('the incident: a freeze with no worker stops retries and later tasks, and the fleet comes back', async () => {
  const { code, stdout, stderr } = await runEntry('examples/incident/main.ts');
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toContain('The shop has had no call since the freeze.');
  expect(stdout).toContain('Each of the 33 tasks was charged once.');
  expect(stdout).toContain('Every check passed.');
});
