import { scripted } from '../budgets/agents';
import { listener } from '../notify/listener';
import { rig, uniqueId } from '../support/rig';

test('a notifier that never answers is aborted, and called again with the same notice', async () => {
  const signals: AbortSignal[] = [];
  const ear = listener((_, { signal }) => signals.push(signal) === 1 && new Promise(() => {}));
  const agent = scripted({}, { budget: { steps: 0 } });
  const { client } = await rig({ agents: [agent], notifiers: [ear.notify] });
  await client.start(agent, { id: uniqueId(), input: [] });
  expect(await ear.heard('held', 2)).toEqual(ear.notices[0]);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
});
