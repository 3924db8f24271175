import { eventually, rig } from '../support/rig';
import { crew, startMany } from './crew';

const [TASKS, ROUNDS] = process.env.HOLDPOINT_FULL ? [24, 4] : [6, 2];

test('on PostgreSQL no admit slips past a freeze, and no release loses a task that was being turned away', async () => {
  const { agent, sent, itemsOf } = crew();
  const { client, startWorker } = await rig({ kind: 'postgres', agents: [agent] });
  await startWorker([agent]);
  const tasks = await startMany(client, agent, TASKS, 1_000_000);
  async function allGoOn() {
    const from = sent.length;
    await eventually(
      async () => new Set(sent.slice(from).map(({ task }) => task)).size,
      (moving) => moving === TASKS,
    );
  }

  for (let round = 0; round < ROUNDS; round++) {
    await allGoOn();
    await client.fleet.pause('race', { wait: false });
    await client.fleet.resume('race', { wait: false, rate: round % 2 ? 100 : undefined });
    await allGoOn();

    const { closedAt } = await client.fleet.pause('race');
    const atRest = sent.length;
    for (const { id } of tasks) {
      const claims = (await client.records.trail(id)).filter(({ type }) => type === 'claimed');
      expect(claims.filter(({ at }) => at > closedAt)).toEqual([]);
      expect(claims).toHaveLength(itemsOf(id).length);
    }
    expect(sent).toHaveLength(atRest);
    await client.fleet.resume('race');
    expect((await client.fleet.report('race')).checks).toMatchObject({
      checkpointsValidated: { ok: true, checked: TASKS },
      stepsAdmitted: { ok: true },
      effectsRepeated: { ok: true },
      stepsSkipped: { ok: true },
    });
  }

  await Promise.all(tasks.map((task) => task.cancel()));
  for (const { id } of tasks) expect(itemsOf(id)).toEqual(itemsOf(id).map((_, index) => index));
}, 1_200_000);
