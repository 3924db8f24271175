import { freePort } from '../../src/dev-server/ports';
import { runEntry } from '../support/processes';
import { eventually } from '../support/rig';

test('`npm start` tells the whole story with no terminal, and leaves nothing behind', async () => {
  const { code, stdout, stderr } = await runEntry('examples/demo.ts');
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(
    /is draining.*is paused.*refused \(checkpoint-corrupt\).*is valid.*purchase.*email.*completed/s,
  );
  expect(stdout).toContain('Quotes asked for: 1. Charges at the shop: 1. Emails delivered: 1.');

  const ports = stdout.match(/(?<=127\.0\.0\.1:)\d+/g)!.map(Number);
  expect(ports).toHaveLength(4);
  // Another test may be given one of them for a while. A server that was left behind would keep its port for good.
  for (const port of ports) expect(await eventually(() => freePort(port))).toBe(port);
});
