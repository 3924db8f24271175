import { iso } from '../../src/protocol/time';
import { runEntry } from '../support/processes';
import { rig } from '../support/rig';
import { busyCrew, startMany } from './crew';

test("each of the report's checks fails when the records show its fault", async () => {
  const { agent, busy, open } = busyCrew(1);
  const { client, env, openStore } = await rig({ agents: [agent] });
  const [task] = await startMany(client, agent, 1);
  await busy;
  const reason = 'one\n# two `[three](http://example.com)`';
  const { id: fleet, closedAt } = await client.fleet.pause('deploy', { reason, onProgress: open });
  expect(await client.fleet.report('deploy')).toMatchObject({
    ok: false,
    state: 'paused',
    times: { total: undefined },
  });
  await client.fleet.resume('deploy');
  await task!.result();

  const clean = await client.fleet.report('deploy');
  expect(clean).toMatchObject({ ok: true, slowest: [{ task: task!.id, step: 'send-0', tool: 'send' }] });
  expect(client.fleet.markdown(clean)).toContain(": `one # two '[three](http://example.com)'`\n");
  expect(client.fleet.markdown(clean).match(/^- \[x\]/gm)).toHaveLength(5);

  const store = await openStore();
  await store.write({ gate: 'shared' }, async (db) => {
    const member = (await db.members.get(fleet, task!.id))!;
    db.members.put({ ...member, validated: false, pending: ['forgotten'] });
    const trail = await db.audit.find({ task: task!.id });
    const claim = trail.find(({ type }) => type === 'claimed')!;
    db.audit.put({ ...claim, n: trail.length + 1, at: iso(Date.parse(closedAt) + 1) });
    const entry = (await db.effects.find({ task: task!.id })).find(({ step }) => step === 'send-1')!;
    db.effects.put({ ...entry, evidence: [{ at: db.now, claim: 2, contradicts: false, result: 'another' }] });
  });
  const { ok, checks } = await client.fleet.report('deploy');
  const failed = Object.entries(checks).map(([name, { failures }]) => [name, failures.map(({ step }) => step)]);
  expect([ok, Object.fromEntries(failed)]).toEqual([
    false,
    {
      checkpointsValidated: [undefined],
      stepsAdmitted: ['send-0'],
      effectsRepeated: ['send-0', 'send-1'],
      stepsSkipped: ['forgotten'],
      doubtsOpen: [],
    },
  ]);
  const commands = ['report', 'resume'].map((verb) => runEntry('src/cli/main.ts', ['fleet', verb, 'deploy'], { env }));
  for (const ran of await Promise.all(commands))
    expect(ran).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('stepsAdmitted, effectsRepeated, stepsSkipped'),
    });

  // A task that the gate missed altogether is no member.
  await store.write({ gate: 'shared' }, (db) => db.members.delete({ fleet }));
  expect(await client.fleet.report('deploy')).toMatchObject({
    ok: false,
    checks: { stepsAdmitted: { failures: [{ task: task!.id, step: 'send-0' }] } },
  });
});
