import { setImmediate as tick } from 'node:timers/promises';
import { turnsAt } from '../../src/client/turns';
import { HoldpointError } from '../../src/protocol/errors';

test.each([
  ['no-worker', 40],
  ['store-unavailable', 40],
  ['timeout', 9],
])('of 40 commands that wait to be sent again, when the first fails with %s, %i have gone', async (code, count) => {
  const turns = turnsAt({}, 'task');
  const failures = [];
  let gone = 0;
  for (let n = 0; n < 40; n++)
    void turns.toResend(Infinity, new Promise((_, reject) => failures.push(reject))).then(() => gone++);
  await tick();
  expect(gone).toBe(8);
  failures[0](new HoldpointError(code, 'No verdict came.'));
  await tick();
  expect(gone).toBe(count);
});
