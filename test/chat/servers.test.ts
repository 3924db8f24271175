import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import express from 'express';
import { createChat } from 'holdpoint/chat';
import { createClient } from 'holdpoint/client';
import { commandLine } from '../support/cli';
import { encryption } from '../support/codec';
import { eventsSoFar, eventsUntil, textIn } from '../support/events';
import { latch, onEnd, rig, STORES, uniqueId } from '../support/rig';
import { clerk } from './agent';
import { openPage } from './page';

const MOUNTS = {
  "Node's http": (chat) => chat,
  Express: (chat) => express().use('/api/chat', chat),
  'Express with a JSON parser': (chat) => express().use(express.json()).use('/api/chat', chat),
};

async function listen(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  onEnd(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/api/chat`;
}

test.each(Object.entries(MOUNTS))('a chat streams and is approved inline, in %s', async (_, mount) => {
  const gate = latch();
  const { agent, made } = clerk(gate.pass);
  const { client } = await rig({ agents: [agent] });
  const api = await listen(mount(createChat({ client, agent, authenticate: () => ({ name: 'customer' }) })));
  const page = await openPage(api, fetch, uniqueId());
  const sent = page.sendMessage({ text: 'Hi' });
  await page.shows('Hello ');
  gate.open();
  await sent;
  await page.sendMessage({ text: 'move' });
  await page.addToolApprovalResponse({ id: page.requests()[0]!, approved: true });
  await page.shows('That is over.', 'ready');
  expect([page.lines()[1], made]).toEqual(['Hello there.', ['move']]);
});

test('a request that is too large is refused before it has all been sent', async () => {
  const { client } = await rig();
  const api = await listen(createChat({ client, agent: 'clerk', authenticate: () => ({ name: 'customer' }) }));
  const sending = request(api, { method: 'POST', headers: { 'content-type': 'application/json' } });
  sending.write(' '.repeat(5e6));
  expect((await once(sending, 'response'))[0].statusCode).toBe(413);
  sending.destroy();
});

test.each(STORES)(
  'on %s, `holdpoint watch` reads through the codec, goes on from a cursor, and exits at the end',
  async (kind) => {
    const gate = latch();
    const { agent } = clerk(gate.pass);
    const { client, env, temporal } = await rig({ agents: [agent], kind, codecs: [encryption()] });
    const codec = JSON.stringify(require.resolve('../support/codec'));
    const cli = commandLine(env, {
      'holdpoint.config.ts': `import { encryption } from ${codec}; export const codecs = [encryption()];`,
    });
    const task = await client.start(agent, { id: uniqueId(), input: null });
    const first = cli.spawn(['watch', task.id, '--json']);
    await task.message('Hi \u001b[2J\n');
    const { cursor } = JSON.parse(await first.waitForLine('"Hello "'));
    await first.stop();
    const second = cli.spawn(['watch', task.id, '--json', '--after', cursor]);
    gate.open();
    await second.waitForLine('turn-ended');
    await task.message('bye');
    expect((await second.exited).code).toBe(0);

    const events = (first.stdout() + second.stdout())
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const others = (all) => all.filter(({ type }) => type !== 'text').map(({ type }) => type);
    expect([textIn(events), others(events)]).toEqual(['Hello there.', others(await eventsSoFar(task))]);
    const { stdout } = await cli.run(['watch', task.id]);
    expect(stdout).toMatch(/Message: "Hi \\u001b\[2J\\n"\n.* {2}\| Hello there\.\n.*Ended as completed\n$/s);
    expect((await cli.run(['watch', task.id, '--after', 'x'])).stderr).toMatch(/not a cursor/);

    const { events: history } = await temporal.workflow.getHandle(task.id).fetchHistory();
    const payloads: any[] = [];
    const collect = (value) =>
      value?.metadata && value.data
        ? payloads.push(value)
        : value && typeof value === 'object' && !ArrayBuffer.isView(value) && Object.values(value).forEach(collect);
    collect(history);
    const plain = (await encryption().decode(payloads)).map(({ data }) => Buffer.from(data!).toString()).join();
    expect([plain.includes('bye'), plain.includes('Hello ')]).toEqual([true, false]);
  },
);

test('a reader may begin before a worker has seen the task, and one that never reads on slows nothing', async () => {
  const { agent } = clerk();
  const { config, temporal, openStore, startWorker } = await rig({ kind: 'postgres' });
  await openStore();
  const client = createClient({ ...config, client: temporal });
  onEnd(() => client.close());
  const task = await client.start(agent, { id: uniqueId(), input: null });
  const stalled = task.events()[Symbol.asyncIterator]().next();
  const reading = eventsUntil(task, ({ type }) => type === 'ended');
  await startWorker([agent]);
  await task.message('Hi');
  await task.message('bye');
  expect([textIn(await reading), (await stalled).value.type]).toEqual(['Hello there.', 'started']);
});
