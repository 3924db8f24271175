import { NotApplied } from 'holdpoint';
import { heldFor, STORES } from '../support/rig';
import { answerNo, lookupAt, TEA } from './buyer';
import { goingAstray, shopping } from './shopping';

describe('with no way to recover', () => {
  test.each(STORES)('a lost reply is never sent again, and the hold says what to look for (%s)', async (kind) => {
    const { shop, start, attempts } = await shopping({ cost: ({ cents }) => ({ cents }) }, { kind });
    shop.hooks.dropReply();
    const task = await start();
    const hold = await heldFor(task, 'in-doubt');

    expect(hold).toMatchObject({ step: 'buy', tool: 'purchase', key: shop.charges()[0]?.key });
    expect(Date.parse(hold.settlesAt) - Date.parse(hold.claimedAt)).toBe(120_000);
    expect(await task.checkpoint()).toMatchObject({ pending: [{ input: TEA, doubt: true }], completed: [] });
    await expect(task.resume()).rejects.toMatchObject({ code: 'still-held' });
    for (const verdict of ['approve', 'reject'] as const)
      await expect(task[verdict](hold.request, { by: 'operator' })).rejects.toMatchObject({ code: 'invalid-command' });

    await task.resolve(hold.request, { by: 'operator', applied: true, result: { id: 'charge-1' } });
    expect(await task.result()).toEqual({ id: 'charge-1' });
    expect(attempts()).toHaveLength(1);
    expect((await task.checkpoint()).spend.micros).toBe(5_000_000);
  });

  test('a person who finds nothing has it run again, under the same key and approval, and paid for once', async () => {
    const { shop, start } = await shopping((shop) => ({
      ...goingAstray(shop),
      approval: true,
      cost: ({ cents }) => ({ cents }),
    }));
    const task = await start();
    await task.approve((await heldFor(task, 'approval')).request, { by: 'reviewer' });
    const hold = await heldFor(task, 'in-doubt');
    await answerNo(task, hold);

    expect(await task.result()).toMatchObject(TEA);
    expect(shop.charges()).toMatchObject([{ key: hold.key }]);
    expect((await task.checkpoint()).spend.micros).toBe(5_000_000);
  });

  test('a plain resolve signal is enough, and a cancelled task keeps its doubt on record', async () => {
    const { shop, start, temporal } = await shopping();
    shop.hooks.on('after', () => 'drop');
    const [resolved, cancelled] = await Promise.all([start(), start()]);
    const { request } = await heldFor(resolved, 'in-doubt');
    await temporal.workflow.getHandle(resolved.id).signal('resolve', { request, by: 'operator', applied: true });
    expect(await resolved.result()).toBeNull();

    await heldFor(cancelled, 'in-doubt');
    await cancelled.cancel();
    expect(await cancelled.checkpoint()).toMatchObject({ status: 'cancelled', holds: [{ kind: 'in-doubt' }] });
    expect(shop.charges()).toHaveLength(2);
  });

  test('a result that cannot be stored is applied all the same, and waits for one that can', async () => {
    const { shop, start } = await shopping((shop) => ({
      run: async (order) => ({ ...(await shop.client.buy(order)), total: 500n }),
    }));
    const task = await start();
    const { request, reason } = await heldFor(task, 'in-doubt');
    expect(reason).toMatch(/was applied.*result\.total/);
    for (const applied of [false, true])
      await expect(task.resolve(request, { by: 'operator', applied })).rejects.toThrow(/known to have been applied/);

    await task.resolve(request, { by: 'operator', applied: true, result: { total: 500 } });
    expect(await task.result()).toEqual({ total: 500 });
    expect(shop.charges()).toHaveLength(1);
  });
});

describe('NotApplied', () => {
  test('is tried again with nobody asked, and reaches the plan as failed when it is final', async () => {
    const { shop, start, attempts } = await shopping({ cost: ({ cents }) => ({ cents }) });
    shop.hooks.refuse(429);
    expect(await (await start()).result()).toMatchObject(TEA);
    expect(attempts()).toHaveLength(2);

    shop.hooks.refuse(402);
    const declined = await start();
    expect(await declined.result()).toEqual({ failed: expect.stringContaining('402') });
    expect((await declined.checkpoint()).spend.micros).toBe(0);
    expect(attempts()).toHaveLength(3);
    expect(shop.charges()).toHaveLength(1);
  });

  test('with retryAfter uses up no attempt', async () => {
    let refusals = 2;
    const { start, shop } = await shopping((shop) => ({
      retry: { attempts: 1 },
      run(order) {
        if (refusals-- > 0) throw new NotApplied('Rate limited.', { retryAfter: 0 });
        return shop.client.buy(order);
      },
    }));
    expect(await (await start()).result()).toMatchObject(TEA);
    expect(shop.charges()).toHaveLength(1);
  });
});

describe('retryWithin', () => {
  const options = { recover: { retryWithin: '1h' } } as const;

  test.each(STORES)('runs again under the same key (%s)', async (kind) => {
    const { shop, start, attempts } = await shopping(options, { kind, honourKeys: true });
    shop.hooks.dropReply();
    expect(await (await start()).result()).toMatchObject({ id: 'charge-1' });
    expect(attempts()).toHaveLength(2);
    expect(shop.charges()).toHaveLength(1);
  });

  test('out of attempts asks a person, and never tells the plan that the step failed', async () => {
    const { shop, start, attempts } = await shopping(options, { honourKeys: true });
    shop.hooks.on('after', () => ({ status: 500 }));
    const task = await start();
    const { request } = await heldFor(task, 'in-doubt');
    expect(attempts()).toHaveLength(3);
    await task.resolve(request, { by: 'operator', applied: true, result: 'paid' });
    expect(await task.result()).toBe('paid');
    expect(shop.charges()).toHaveLength(1);
  });
});

describe('lookup', () => {
  test.each(STORES)('takes a yes at once, even when the step is out of attempts (%s)', async (kind) => {
    const { shop, start, attempts } = await shopping(
      ({ url }) => ({ recover: lookupAt(url), retry: { attempts: 1 } }),
      { kind },
    );
    shop.hooks.dropReply();
    expect(await (await start()).result()).toMatchObject({ id: 'charge-1' });
    expect(attempts()).toHaveLength(1);
  });

  test('runs again after a no', async () => {
    const { shop, start } = await shopping((shop) => ({
      ...goingAstray(shop),
      timeout: 2000,
      recover: lookupAt(shop.url),
    }));
    expect(await (await start()).result()).toMatchObject({ id: 'charge-1' });
    expect(shop.charges()).toHaveLength(1);
  });

  test('takes over from retryWithin when the attempts are used up', async () => {
    const { shop, start, attempts, lookups } = await shopping(
      ({ url }) => ({ recover: { retryWithin: '1h', ...lookupAt(url) } }),
      { honourKeys: true },
    );
    shop.hooks.on('after', ({ kind }) => (kind === 'charge' ? { status: 500 } : undefined));
    expect(await (await start()).result()).toMatchObject({ id: 'charge-1' });
    expect([attempts().length, lookups().length, shop.charges().length]).toEqual([3, 1, 1]);
  });

  test('asks a person after anything but a clear answer', async () => {
    const answers = {
      unknown: () => ({ applied: 'unknown' }),
      nothing: () => undefined,
      falsy: () => ({ applied: 0 }),
      throws: () => Promise.reject(new Error('The search is down.')),
    };
    const asked: string[] = [];
    const lookup = ({ sku }) => (asked.push(sku), answers[sku]());
    const { shop, start, attempts } = await shopping({ recover: { lookup } });
    shop.hooks.on('after', () => 'drop');

    await Promise.all(
      Object.keys(answers).map(async (sku) => {
        const task = await start({ sku, cents: 1 });
        const { request, reason } = await heldFor(task, 'in-doubt');
        expect(reason).toContain(sku === 'throws' ? 'The search is down.' : 'could not tell');
        await task.resolve(request, { by: 'operator', applied: true, result: sku });
        expect(await task.result()).toBe(sku);
      }),
    );
    expect(asked.sort()).toEqual(['falsy', 'nothing', 'throws', 'throws', 'throws', 'unknown']);
    expect(attempts()).toHaveLength(4);
  });
});
