import { runEntry } from '../support/processes';

const full = Boolean(process.env.HOLDPOINT_FULL);

test(
  'the deploy window: agents go on from their places on an altered table and a new version',
  async () => {
    const args = full ? [] : ['--agents', '5', '--orders', '3', '--workers', '1'];
    const [agents, orders] = full ? [200, 2400] : [5, 15];
    const { code, stdout, stderr } = await runEntry('examples/deploy-window/main.ts', args);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(stdout).toContain(`Fleet hold deploy is paused: ${agents} of ${agents} tasks sealed, 0 steps in flight.`);
    expect(stdout).toContain(`- [x] Checkpoints validated: ${agents} of ${agents}`);
    expect(stdout).toContain(`Each of ${orders} orders has one invoice, in queue order`);
  },
  full ? 600_000 : 180_000,
);

test('the incident: a freeze with no worker stops retries and later tasks, and the fleet comes back', async () => {
  const { code, stdout, stderr } = await runEntry('examples/incident/main.ts', full ? [] : ['--agents', '4']);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toContain('The shop has had no call since the freeze.');
  expect(stdout).toContain(`Each of the ${full ? 33 : 7} tasks was charged once.`);
  expect(stdout).toContain('Every check passed.');
});
