import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { temporal as proto } from '@temporalio/proto';
import { defineAgent, effect } from 'holdpoint';
import { z } from 'zod';
import { encryption } from '../support/codec';
import { heldFor, rig, takeLogs, uniqueId } from '../support/rig';

const MARKER = 'marker-4111-1111';

async function whereMarkerIs(codecs: ReturnType<typeof encryption>[]) {
  const pay = effect({
    input: z.string(),
    approval: true,
    run: (card) => Promise.reject(new Error(`the bank choked on ${card}`)),
  });
  const agent = defineAgent({
    name: 'payer',
    version: 1,
    input: z.strictObject({ card: z.string() }),
    tools: { pay },
    plan: ({ input, completed }) => {
      const name = `pay with ${input.card}`;
      return completed[name]
        ? { fail: `gave up on ${input.card}` }
        : { steps: [{ name, tool: 'pay', input: input.card }], state: input };
    },
  });
  const { client, temporal, config } = await rig({ agents: [agent], codecs });
  const refused = uniqueId();
  await expect(client.start('payer', { id: refused, input: { card: '', [MARKER]: 1 } })).rejects.toThrow(MARKER);
  const task = await client.start(agent, { id: uniqueId(), input: { card: MARKER } });
  await task.approve((await heldFor(task, 'approval')).request, { by: 'reviewer', reason: MARKER });
  const doubt = await heldFor(task, 'in-doubt');
  expect(doubt.reason).toContain(MARKER);
  await task.resolve(doubt.request, { by: 'operator', applied: true, result: MARKER });
  await expect(task.result()).rejects.toThrow(`gave up on ${MARKER}`);

  const histories = await Promise.all([refused, task.id].map((id) => temporal.workflow.getHandle(id).fetchHistory()));
  const folder = dirname(config.store);
  const places = {
    history: Buffer.concat(histories.map((history) => proto.api.history.v1.History.encode(history).finish())),
    store: Buffer.concat(readdirSync(folder).map((file) => readFileSync(join(folder, file)))),
    logs: await takeLogs(),
  };
  return Object.entries(places).flatMap(([place, content]) => (content.includes(MARKER) ? [place] : []));
}

test('with a codec, a secret in an input and in error text is in neither the history, the store nor the logs', async () => {
  expect(await whereMarkerIs([encryption()])).toEqual([]);
});

test('with no codec it is in the history and the store, and still not in the logs', async () => {
  expect(await whereMarkerIs([])).toEqual(['history', 'store']);
});
