import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { findTemporalCli } from '../../src/dev-server/find-cli';
import { heldFor, until } from '../support/rig';
import { sharedTemporalAddress } from '../support/shared-servers';
import { restocking } from './shop';

async function temporalWorkflow(id: string, ...args: string[]) {
  const cli = await findTemporalCli();
  if (!('path' in cli)) throw new Error('This test needs the Temporal CLI on PATH, or TEMPORAL_CLI_PATH.');
  const target = ['--workflow-id', id, '--address', sharedTemporalAddress(), '--output', 'json'];
  return (await promisify(execFile)(cli.path, ['workflow', ...args, ...target], { env: process.env })).stdout;
}

test("a task is steered with Temporal's own command line, by hand-typed JSON and by no input", async () => {
  const { start, shop, mail } = await restocking();
  const quoting = shop.hooks.hold('before', { kind: 'quote' });
  const task = await start();
  const signal = (name: string, input?: string) =>
    temporalWorkflow(task.id, 'signal', '--name', name, ...(input ? ['--input', input] : []));
  const query = async () => JSON.parse(await temporalWorkflow(task.id, 'query', '--name', 'checkpoint')).queryResult[0];
  async function holds(...kinds: string[]) {
    await until(
      task,
      ({ status, holds }) =>
        status === 'paused' &&
        holds
          .map(({ kind }) => kind)
          .sort()
          .join() === kinds.join(),
    );
    // The store has a hold before the workflow does, and it is the workflow that answers a query.
    await task.settled();
  }

  await quoting.reached;
  await signal('pause');
  await until(task, ({ status }) => status === 'draining');
  quoting.release();
  await holds('operator');
  expect(await query()).toMatchObject({ status: 'paused', completed: [{ name: 'price' }], seal: { sequence: 1 } });
  await signal('resume');
  await holds('approval');

  await signal('pause', '{ "by": "operator", "reason": "audit" }');
  await holds('approval', 'operator');
  const held = await query();
  expect(held.holds).toContainEqual(expect.objectContaining({ by: 'operator', reason: 'audit' }));
  await signal('resume', `{"by": "operator", "checkpoint": ${JSON.stringify(held.seal)}}`);
  await holds('approval');

  await signal('approve');
  await until(task, ({ verdicts }) => verdicts?.at(-1)?.command === 'approve');
  const parked = await query();
  expect(parked.verdicts.at(-1)).toMatchObject({ outcome: 'refused', code: 'invalid-command' });
  expect(shop.charges()).toHaveLength(0);
  await signal('approve', `{"request": "${parked.holds[0].request}", "by": "reviewer"}`);

  const { request } = await heldFor(task, 'approval', 'tell');
  await signal('reject', `{"request": "${request}", "by": "reviewer", "reason": "wrong address"}`);
  await expect(task.result()).rejects.toThrow('rejected by reviewer: wrong address');
  expect(shop.charges()).toHaveLength(1);
  expect(mail.messages()).toHaveLength(0);
});
