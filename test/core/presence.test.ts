import { systemClock } from '../../src/engine/clock';
import { createRuntime } from '../../src/engine/runtime';
import { announce } from '../../src/worker/presence';
import { eventually, onEnd, rig } from '../support/rig';

test('a worker goes on vouching for its steps when one renewal of its row fails', async () => {
  const store = await (await rig()).openStore();
  const options = { id: 'worker', store, clock: systemClock, notifiers: [], heartbeat: 150, private: false };
  const runtime = createRuntime({ ...options, agents: new Map() });
  runtime.running.set('step', { execution: { interrupt: AbortSignal.abort() }, ended: Promise.resolve() } as any);
  onEnd(await announce(runtime, 'queue'));

  const write = store.write.bind(store);
  const written: unknown[] = [];
  let hasFailed = false;
  jest.spyOn(store, 'write').mockImplementation((locks, work) =>
    write(locks, (db) => {
      const put = db.workers.put.bind(db.workers);
      db.workers.put = (row) => {
        if (row.id !== 'worker') return put(row);
        if (!hasFailed) throw ((hasFailed = true), new Error('The connection was lost.'));
        written.push(row.running?.holders);
        return put(row);
      };
      return work(db);
    }),
  );
  await eventually(() => written.length > 0);
  expect(written[0]).toEqual(['step']);
});
