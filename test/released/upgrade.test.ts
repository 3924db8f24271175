import type { StartOptions, TaskFilter, TaskHandle } from 'holdpoint/client';
import { startShop } from '../../examples/services/shop';
import { isLabelled } from '../../src/store/labels';
import { eventually, heldFor, onEnd, rig, STORES, uniqueId, until } from '../support/rig';
import { launch, releaseClient, type Code } from './release';
import { CENTS, type Basket } from './shopper';

const operator = { by: 'operator' };
const reviewer = { by: 'reviewer' };

/** Both stores in the soak, and otherwise this one. */
const shortOn = (kind: (typeof STORES)[number]) => (process.env.HOLDPOINT_FULL ? STORES : [kind]);

/** One server, store and task queue, with the release's client, and a shop that ignores idempotency keys unless told. */
async function deployment(kind: (typeof STORES)[number], honourKeys = false) {
  const shop = await startShop({ honourKeys });
  onEnd(shop.stop);
  const { env, client: current, temporal, openStore } = await rig({ kind });
  const release = await releaseClient(env);
  const chargeOf = (sku: string) => shop.charges().find((charge) => charge.sku === sku)?.id;

  return {
    shop,
    release,
    current,
    temporal,
    openStore,
    startWorker: (code: Code, slots = 100) => launch(code, 'worker.ts', [shop.url, code, String(slots)], env),
    start: async (input: Basket, options: Partial<StartOptions> = {}) => {
      const id = uniqueId();
      await release.client.start('shopper', { id, input, ...options });
      return { id, task: release.task(id) };
    },
    /** Answers a doubt with what the shop has. */
    resolve: async (task: TaskHandle) => {
      const { request, step } = await heldFor(task, 'in-doubt');
      await task.resolve(request, { ...operator, applied: true, result: { charge: chargeOf(step), code: 'release' } });
    },
    /** The result of a task for which each SKU was bought by that code. */
    bought: (codes: Record<string, Code>) =>
      Object.fromEntries(Object.entries(codes).map(([sku, code]) => [sku, { charge: chargeOf(sku), code }])),
    charged: () =>
      shop
        .charges()
        .map(({ sku }) => sku)
        .sort(),
  };
}

async function approve(task: TaskHandle) {
  await task.approve((await heldFor(task, 'approval')).request, reviewer);
}

test.each(STORES)(
  "on %s, the current code finishes what the release left held, steered by the release's client",
  async (kind) => {
    const { shop, release, current, startWorker, start, resolve, bought, charged } = await deployment(kind);
    const old = await startWorker('release');
    const three = (name: string, second: 'buy' | 'gated' = 'buy'): Basket => [
      { [`${name}-1`]: 'buy' },
      { [`${name}-2`]: second },
      { [`${name}-3`]: 'buy' },
    ];
    const inFlight = ['paused-1', 'fleet-1'].map((sku) => shop.hooks.hold('after', { sku }));
    shop.hooks.dropReply({ sku: 'doubt-2' });
    const window = uniqueId('window');
    const tasks = {
      paused: await start(three('paused')),
      parked: await start(three('parked', 'gated')),
      doubt: await start(three('doubt')),
      budget: await start(three('budget'), { budget: { cents: CENTS } }),
      fleet: await start(three('fleet'), { tags: [window] }),
    };
    const { paused, parked, doubt, budget, fleet } = tasks;
    await Promise.all(inFlight.map(({ reached }) => reached));
    await paused.task.pause({ ...operator, wait: false });
    await release.fleet.pause(window, { ...operator, tags: [window], wait: false });
    for (const call of inFlight) call.release();
    await heldFor(paused.task, 'operator');
    const { request } = await heldFor(parked.task, 'approval');
    await heldFor(doubt.task, 'in-doubt');
    await heldFor(budget.task, 'budget');
    await heldFor(fleet.task, 'fleet');
    const saved = await Promise.all(Object.values(tasks).map(({ id }) => release.records.checkpoint(id)));
    expect(await old.stop()).toMatchObject({ code: 0 });

    await startWorker('current');
    expect(await Promise.all(saved.map(({ task }) => current.records.checkpoint(task)))).toEqual(saved);
    expect(charged()).toEqual(['budget-1', 'doubt-1', 'doubt-2', 'fleet-1', 'parked-1', 'paused-1']);

    await expect(paused.task.resume({ checkpoint: saved[1] })).rejects.toMatchObject({ code: 'checkpoint-foreign' });
    await paused.task.resume({ ...operator, checkpoint: saved[0] });
    await parked.task.approve(request, reviewer);
    await resolve(doubt.task);
    await budget.task.budget({ cents: 3 * CENTS }, operator);
    await release.fleet.resume(window, operator);

    for (const [name, { id, task }] of Object.entries(tasks)) {
      const second = name === 'doubt' ? 'release' : 'current';
      expect(await task.result()).toEqual(
        bought({ [`${name}-1`]: 'release', [`${name}-2`]: second, [`${name}-3`]: 'current' }),
      );
      expect(await task.checkpoint()).toMatchObject({ format: 1, status: 'completed' });
      for (const { records } of [release, current]) expect(await records.verify(id)).toMatchObject({ intact: true });
    }
    expect(charged()).toEqual(
      Object.keys(tasks)
        .flatMap((name) => [1, 2, 3].map((n) => `${name}-${n}`))
        .sort(),
    );
    expect((await release.fleet.report(window)).checks).toMatchObject({
      checkpointsValidated: { ok: true, checked: 1 },
      effectsRepeated: { ok: true },
    });
  },
);

test.each(shortOn('postgres'))(
  'on %s, old and new workers serve one task side by side, and it stays in format 1',
  async (kind) => {
    const { shop, release, startWorker, start, bought, charged } = await deployment(kind);
    // With one slot each, two steps that are at the shop together are on different workers.
    const newer = await startWorker('current', 1);
    const { id, task } = await start([{ tea: 'gated' }, { cup: 'buy', pot: 'buy' }, { jam: 'gated' }, { bun: 'buy' }]);
    const pair = ['cup', 'pot'].map((sku) => shop.hooks.hold('after', { sku }));
    await approve(task);
    await Promise.race(pair.map(({ reached }) => reached));
    await startWorker('release', 1);
    await Promise.all(pair.map(({ reached }) => reached));
    for (const call of pair) call.release();
    await heldFor(task, 'approval', 'jam');
    await task.pause(operator);

    const checkpoint = await task.checkpoint();
    expect(await release.records.verify(id, { checkpoint })).toMatchObject({ intact: true });
    expect(await newer.stop()).toMatchObject({ code: 0 });
    await approve(task);
    await task.resume(operator);

    const rest = { tea: 'current', jam: 'release', bun: 'release' } as const;
    const result = await task.result();
    expect([
      bought({ ...rest, cup: 'current', pot: 'release' }),
      bought({ ...rest, cup: 'release', pot: 'current' }),
    ]).toContainEqual(result);
    expect(charged()).toEqual(['bun', 'cup', 'jam', 'pot', 'tea']);
    const sealed = await release.records.checkpoints(id);
    expect(sealed.length).toBeGreaterThan(2);
    for (const { seal } of sealed)
      expect(await release.records.checkpoint(id, seal.sequence)).toMatchObject({ format: 1 });
    expect(await release.records.verify(id)).toMatchObject({ intact: true });
  },
);

test.each(shortOn('sqlite'))(
  'on %s, a default that the release never showed is asked for again, in a format that only new workers touch',
  async (kind) => {
    const { current, temporal, openStore, startWorker, start, bought, charged } = await deployment(kind);
    let worker = await startWorker('release');
    async function deploy(code: Code) {
      expect(await worker.stop()).toMatchObject({ code: 0 });
      worker = await startWorker(code);
    }
    const { id, task: asTheRelease } = await start([{ tea: 'gatedWithDefault' }]);
    const unseen = await heldFor(asTheRelease, 'approval');

    await deploy('current');
    await asTheRelease.approve(unseen.request, reviewer);
    const task = current.task(id);
    const asked = await until(task, ({ status, pending }) => status === 'paused' && pending[0]?.approval?.round === 2);
    expect(asked).toMatchObject({
      format: 2,
      holds: [{ kind: 'approval', reason: expect.stringContaining('cents') }],
      pending: [{ input: { sku: 'tea' }, effective: { sku: 'tea', cents: CENTS } }],
    });

    await deploy('release');
    const store = await openStore();
    const stored = () => store.read((db) => db.tasks.get(id));
    const before = await stored();
    // As the Temporal UI sends it, since no verdict can come yet.
    await temporal.workflow
      .getHandle(id)
      .signal('approve', { ...reviewer, request: asked.pending[0]!.approval!.request });
    await until(task, ({ problem }) => problem?.includes('has it in a newer format'));
    expect(await stored()).toEqual(before);
    expect(charged()).toEqual([]);

    await deploy('current');
    expect(await task.result()).toEqual(bought({ tea: 'current' }));
    expect(charged()).toEqual(['tea']);
    expect(await current.records.verify(id)).toMatchObject({ intact: true });
  },
);

test.each(shortOn('sqlite'))(
  'on %s, gated calls with a default that the release left in doubt are recovered, and not asked for again',
  async (kind) => {
    const { shop, release, startWorker, start, resolve, bought, charged } = await deployment(kind, true);
    const old = await startWorker('release');
    const tools = ['gatedWithDefault', 'retried', 'lookedUp'] as const;
    const tasks = await Promise.all(
      tools.map(async (tool) => {
        const reply = shop.hooks.hold('after', { sku: tool });
        const { id, task } = await start([{ [tool]: tool }]);
        await approve(task);
        await reply.reached;
        // The pause keeps the release from recovering the call itself.
        await task.pause({ ...operator, wait: false });
        reply.release('drop');
        expect(await task.settled()).toMatchObject({ status: 'paused', pending: [{ doubt: true }] });
        return { id, task, tool };
      }),
    );
    await old.stop();

    await startWorker('current');
    for (const { id, task, tool } of tasks) {
      const asked = tool === 'gatedWithDefault';
      if (asked) await resolve(task);
      await task.resume(operator);
      expect(await task.result()).toEqual(bought({ [tool]: asked ? 'release' : 'current' }));
      expect(await release.records.verify(id)).toMatchObject({ intact: true });
    }
    expect(charged()).toEqual(tools.toSorted());
    const sent = shop.calls().flatMap(({ kind, sku }) => (kind === 'charge' ? [sku] : []));
    expect(sent.sort()).toEqual(['gatedWithDefault', 'lookedUp', 'retried', 'retried']);
  },
);

test.each(shortOn('sqlite'))(
  'on %s, lists find what a worker of the release wrote, though no newer worker saw it come or go',
  async (kind) => {
    const { current, openStore, startWorker, start } = await deployment(kind);
    const store = await openStore();
    async function visitByCurrent() {
      const worker = await startWorker('current');
      await eventually(() => store.read(isLabelled));
      const parked = await start([{ [uniqueId()]: 'gated' }]);
      await heldFor(parked.task, 'approval');
      await worker.stop();
      return parked;
    }
    const ids = async (filter: TaskFilter) => (await current.list(filter)).map(({ task }) => task);
    const earlier = await visitByCurrent();

    const old = await startWorker('release');
    const parked = await start([{ tea: 'gated' }], { tags: ['old'] });
    await heldFor(parked.task, 'approval');
    const ended = await start([{ jam: 'buy' }], { tags: ['old'] });
    await approve(earlier.task);
    await Promise.all([ended.task.result(), earlier.task.result()]);
    await old.stop();
    expect([await ids({ tags: ['old'] }), await ids({ hold: 'approval' })]).toEqual([
      [ended.id, parked.id],
      [parked.id],
    ]);

    const later = await visitByCurrent();
    expect(await ids({ tags: ['old'], agent: 'shopper' })).toEqual([ended.id, parked.id]);
    expect(await ids({ hold: 'approval' })).toEqual([later.id, parked.id]);
  },
);
