import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineSearchAttributeKey } from '@temporalio/common';
import { startDevServer, type DevServer, type DevServerOptions } from '../../src/dev-server';

const folder = mkdtempSync(join(tmpdir(), 'holdpoint-dev-server-'));
const servers: DevServer[] = [];

afterAll(async () => {
  await Promise.all(servers.map((server) => server.stop()));
  rmSync(folder, { recursive: true });
});

async function start(options: DevServerOptions) {
  const server = await startDevServer(options);
  servers.push(server);
  return server;
}

test('a server restarted on the same port and file keeps its workflows and search attributes', async () => {
  const team = defineSearchAttributeKey('Team', 'KEYWORD');
  const options = { dbFile: join(folder, 'new/temporal.db'), searchAttributes: [team] };
  const first = await start(options);
  await first.environment.client.workflow.start('any', {
    workflowId: 'kept',
    taskQueue: 'idle',
    typedSearchAttributes: [{ key: team, value: 'buying' }],
  });
  await first.stop();

  const second = await start({ ...options, port: first.port });
  const kept = await second.environment.client.workflow.getHandle('kept').describe();
  expect(second.address).toBe(`127.0.0.1:${first.port}`);
  expect(second.uiAddress).toBeUndefined();
  expect(kept.typedSearchAttributes.get(team)).toBe('buying');
});

test('it serves the UI, takes dynamic configuration, and refuses a port that is in use', async () => {
  const server = await start({ ui: true, dynamicConfig: { 'limit.maxIDLength': 100 } });

  expect(await (await fetch(server.uiAddress!)).text()).toMatch(/<!doctype html>/i);
  await expect(
    server.environment.client.workflow.start('any', { workflowId: 'x'.repeat(101), taskQueue: 'idle' }),
  ).rejects.toMatchObject({ cause: { details: expect.stringMatching(/length exceeds limit/i) } });
  await expect(start({ port: server.port })).rejects.toThrow(`Port ${server.port} on 127.0.0.1 is in use`);
});
