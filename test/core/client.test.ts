import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Refusal } from 'holdpoint';
import { createClient } from 'holdpoint/client';
import { freePort } from '../../src/dev-server/ports';
import { projectRoot, runEntry } from '../support/processes';
import { heldFor, onEnd, rig, scratchFolder, uniqueId } from '../support/rig';
import { buyerAtShop, TEA } from './buyer';

test('starting again gives the same task, and with another input a refusal, before and after it has run', async () => {
  const { shop, buyer } = await buyerAtShop();
  const { client, startWorker } = await rig();
  const id = uniqueId();
  const again = async () => {
    await expect(client.start(buyer, { id, input: { skus: ['milk'] } })).rejects.toMatchObject({
      code: 'task-conflict',
    });
    return client.start(buyer, { id, input: TEA.input });
  };
  await Promise.all([1, 2].map(() => client.start(buyer, { id, input: TEA.input })));
  const task = await again();
  await startWorker([buyer]);
  expect(await task.result()).toEqual(TEA.result);
  expect(await (await again()).result()).toEqual(TEA.result);
  expect(shop.charges()).toHaveLength(1);
  expect(await client.list({ status: 'completed' })).toMatchObject([{ task: id, agent: { name: 'buyer' } }]);
});

test('bad input is refused with its path, here or by a worker, and leaves the id free', async () => {
  const { buyer } = await buyerAtShop();
  const { client } = await rig({ agents: [buyer] });
  const id = uniqueId();
  for (const agent of [buyer, 'buyer']) {
    const starting = client.start(agent as any, { id, input: { skus: ['tea', 7] } });
    await expect(starting).rejects.toBeInstanceOf(Refusal);
    await expect(starting).rejects.toMatchObject({
      code: 'invalid-input',
      message: expect.stringContaining('input.skus[1]'),
    });
  }
  await expect(client.start('buyer', { id, input: { at: 1n } })).rejects.toThrow('input.at is a bigint');
  await expect(client.start('byuer', { id, input: TEA.input })).rejects.toMatchObject({
    code: 'unknown-agent',
    message: expect.stringContaining('buyer'),
  });
  expect(await (await client.start('buyer', { id, input: TEA.input })).result()).toEqual(TEA.result);
});

test('a command with a bad timeout is not sent', async () => {
  const { buyer } = await buyerAtShop();
  const { client, startWorker } = await rig();
  const task = await client.start(buyer, { id: uniqueId(), input: TEA.input });
  await expect(task.cancel({ timeout: 'soon' as any })).rejects.toThrow('timeout');
  await startWorker([buyer]);
  expect(await task.result()).toEqual(TEA.result);
});

test('a task of an agent that no worker serves is held, and goes on when one does', async () => {
  const { buyer } = await buyerAtShop();
  const { client, startWorker } = await rig({ agents: [] });
  const task = await client.start(buyer, { id: uniqueId(), input: TEA.input, budget: { steps: 30 } });
  expect((await heldFor(task, 'failure')).reason).toContain('serves agent buyer');
  await expect(task.resume()).rejects.toMatchObject({ code: 'agent-incompatible' });
  await startWorker([buyer]);
  await task.resume();
  expect(await task.result()).toEqual(TEA.result);
  expect((await task.checkpoint()).budget.steps).toBe(30);
});

test('a client with no store starts and steers a task', async () => {
  const { buyer } = await buyerAtShop({ approval: true });
  const { config, temporal } = await rig({ agents: [buyer] });
  const client = createClient({
    client: temporal,
    taskQueue: config.taskQueue,
    store: join(scratchFolder(), 'none.db'),
  });
  const task = await client.start(buyer, { id: uniqueId(), input: TEA.input });
  const { request } = await heldFor(task, 'approval');
  await task.pause();
  await task.resume({ checkpoint: await task.checkpoint() });
  await task.approve(request, { by: 'first' });
  expect(await task.result()).toEqual(TEA.result);
  await expect(task.reject(request, { by: 'second' })).rejects.toMatchObject({
    code: 'already-decided',
    message: expect.stringContaining('by first'),
  });
  await expect(client.list()).rejects.toMatchObject({ code: 'no-store' });
});

test('an unknown task is named as such by every call', async () => {
  const task = (await rig()).client.task('no-such-task');
  for (const call of [task.pause(), task.resume(), task.checkpoint(), task.result()].map((one) =>
    one.catch((error) => error),
  )) {
    expect(await call).toMatchObject({ code: 'unknown-task', message: expect.stringContaining('no-such-task') });
  }
});

test('no server is an error that says where it looked', async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const shared = process.env.TEMPORAL_ADDRESS;
  process.env.TEMPORAL_ADDRESS = address;
  const client = createClient();
  process.env.TEMPORAL_ADDRESS = shared;
  onEnd(() => client.close());
  await expect(client.task('any').pause()).rejects.toMatchObject({
    code: 'no-server',
    message: expect.stringContaining(address),
  });
});

test('importing the client loads no worker and no database driver', async () => {
  const entry = join(scratchFolder(), 'entry.ts');
  const imports = ['src/index.ts', 'src/client/index.ts'].map(
    (file) => `require(${JSON.stringify(join(projectRoot, file))});`,
  );
  writeFileSync(entry, `${imports.join('')} console.log(Object.keys(require.cache).join('\\n'));`);
  const { stdout } = await runEntry(entry);
  expect(stdout).toContain('@temporalio/client');
  expect(stdout).not.toMatch(/@temporalio.(worker|core-bridge)|better-sqlite3|node_modules.pg\b|src.activities/);
});
