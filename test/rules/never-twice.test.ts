import { ignoringItsSignal, PAID, refusal, second, shopping, TEA } from './support/shopping';

// The ten rules of docs/reference/effects.md. Unless a test says otherwise, a claim's deadline is at 60 seconds, and it settles at 120.

describe('rule 1', () => {
  test.each([
    [59_999, 1],
    [60_000, 2],
  ])('a worker that stalls for %d ms after its claim charges in attempt %d', async (stall, attempt) => {
    const { shop, start, at, advance, trail } = await shopping((shop) => ({
      run: async (order, { attempt }) => ({ ...(await shop.buy(order)), attempt }),
    }));
    const claimed = at('after claim').hold();
    const task = await start();
    await advance(stall);
    claimed.open();

    expect(await task.result()).toMatchObject({ attempt });
    const evidence = (await trail(task)).filter(({ type }) => type === 'evidence' || type === 'attempt');
    expect(evidence).toMatchObject(attempt === 1 ? [] : [{ type: 'evidence', claim: 1, applied: false }]);
    expect(shop.charges).toHaveLength(1);
  });
});

describe('rule 2', () => {
  test("a lookup's no does not count while the request can still land", async () => {
    const { shop, start, advance } = await shopping((shop) => ({ recover: { lookup: shop.lookup } }));
    const request = shop.hold('before charge');
    const task = await start();
    await advance({ to: second(119) });
    expect(await task.checkpoint()).toMatchObject({ pending: [{ retryAt: second(120) }] });
    expect(shop.calls).toEqual(['charge tea', 'lookup tea']);
    request.open();

    await advance('1s');
    expect(await task.result()).toMatchObject({ id: 'charge-1' });
    expect(shop.calls).toEqual(['charge tea', 'lookup tea', 'lookup tea']);
    expect(shop.charges).toHaveLength(1);
  });

  test('a hasty no is refused, with the time from which it would count', async () => {
    const { shop, start, heldFor, advance } = await shopping();
    shop.next('reply lost');
    const task = await start();
    const { request } = await heldFor(task, 'in-doubt');
    await advance(119_999);
    await expect(task.resolve(request, { by: 'operator', applied: false })).rejects.toMatchObject(
      refusal('too-early', second(120)),
    );
    await task.resolve(request, PAID);
    expect(await task.result()).toBe('paid');
    expect(shop.count('charge')).toBe(1);
  });

  test("a person's no counts from when they looked, however late it is delivered", async () => {
    const { shop, start, heldFor, advance, signal, answerNo } = await shopping();
    shop.next('request lost');
    const task = await start();
    const hold = await heldFor(task, 'in-doubt');
    await advance({ to: hold.settlesAt });
    const early = { request: hold.request, by: 'operator', applied: false, at: hold.claimedAt };
    expect(await signal(task, 'resolve', early)).toMatchObject({ code: 'too-early' });
    expect(shop.charges).toEqual([]);

    await answerNo(task, hold);
    expect(await task.result()).toMatchObject(TEA);
    expect(shop.charges).toHaveLength(1);
  });

  test("a person's no does not count while a worker knows that the attempt is still running", async () => {
    const { shop, start, heldFor, advance, answerNo } = await shopping(ignoringItsSignal);
    const request = shop.hold('before charge');
    const task = await start();
    await advance('61s');
    await expect(answerNo(task, await heldFor(task, 'in-doubt'))).rejects.toMatchObject(
      refusal('too-early', 'still running'),
    );
    request.open();
    expect(await task.result()).toMatchObject({ id: 'charge-1' });
    expect(shop.count('charge')).toBe(1);
  });

  describe("a lookup's no waits for an attempt that is still running", () => {
    async function overrunning(...mishaps: 'request lost'[]) {
      const scene = await shopping((shop) => ({ ...ignoringItsSignal(shop), recover: { lookup: shop.lookup } }));
      scene.shop.next(...mishaps);
      const request = scene.shop.hold('before charge');
      const task = await scene.start();
      await scene.advance({ to: second(120 + 599) });
      expect(await task.checkpoint()).toMatchObject({
        status: 'running',
        holds: [],
        pending: [{ doubt: true, error: expect.stringContaining('still running') }],
      });
      expect(scene.shop.count('lookup')).toBeGreaterThan(2);
      expect(scene.shop.count('charge')).toBe(1);
      return { ...scene, request, task };
    }

    test('and takes its result when it ends', async () => {
      const { shop, request, task } = await overrunning();
      request.open();
      expect(await task.result()).toMatchObject({ id: 'charge-1' });
      expect(shop.count('charge')).toBe(1);
    });

    test('and counts only after a fresh settling time, if it ends with no answer', async () => {
      const { shop, request, task, advance, ledger } = await overrunning('request lost');
      request.open();
      await advance('59s');
      expect(await ledger()).toMatchObject([{ open: [{ n: 1, settles: Date.parse(second(120 + 599 + 60)) }] }]);
      expect(await task.result()).toMatchObject({ id: 'charge-1' });
      expect([shop.count('charge'), shop.charges.length]).toEqual([2, 1]);
    });

    test('and asks a person at its first look after ten minutes of that', async () => {
      const { shop, request, task, advance, heldFor } = await overrunning();
      await advance({ to: (await task.checkpoint()).pending[0]!.retryAt! });
      expect(await task.checkpoint()).toMatchObject({ status: 'paused' });
      expect((await heldFor(task, 'in-doubt')).reason).toContain('has ignored its signal, and is still running');

      request.open();
      expect(await task.result()).toMatchObject({ id: 'charge-1' });
      expect(shop.count('charge')).toBe(1);
    });
  });
});

test('rule 3: a retry that applied nothing leaves the doubt about the attempt before it', async () => {
  const { shop, start, heldFor } = await shopping({ recover: { retryWithin: '1h' } });
  shop.next('reply lost', 'declined');
  const task = await start();
  expect(await task.settled()).toMatchObject({ status: 'paused', holds: [{ kind: 'in-doubt', claim: 2 }] });
  await task.resolve((await heldFor(task, 'in-doubt')).request, PAID);
  expect(await task.result()).toBe('paid');
  expect(shop.charges).toHaveLength(1);
});

test("rule 4: an old attempt that applied nothing does not release a newer attempt's claim", async () => {
  const { shop, start, heldFor, answerNo, freeze, thaw, addWorker, workers, trail, ledger } = await shopping();
  shop.next('declined', 'reply lost');
  const oldRequest = shop.hold('before charge');
  const task = await start();
  const zombie = workers()[0]!;
  await freeze(zombie);
  oldRequest.open();
  await addWorker();
  await answerNo(task, await heldFor(task, 'in-doubt'));
  const { request } = await heldFor(task, 'in-doubt');

  await thaw(zombie);
  expect(await trail(task)).toContainEqual(expect.objectContaining({ type: 'evidence', claim: 1, applied: false }));
  expect(await ledger()).toMatchObject([{ open: [{ n: 2 }] }]);
  await task.resolve(request, PAID);
  expect(await task.result()).toBe('paid');
  expect(shop.charges).toHaveLength(1);
});

test.each([
  [180_000, [0, 20, 40, 60]],
  [179_999, [0, 20, 40]],
])(
  "rules 5 and 6: retries stop when a whole one no longer fits the first claim's %d ms",
  async (retryWithin, times) => {
    const { shop, start, heldFor, ledger } = await shopping({
      recover: { retryWithin },
      retry: { attempts: 8, backoff: '20s', maxBackoff: '20s' },
    });
    shop.honoursKeys = true;
    shop.always = 'reply lost';
    const task = await start();
    const { request } = await heldFor(task, 'in-doubt');

    expect((await ledger())[0]!.open.map(({ at }) => new Date(at).toISOString())).toEqual(times.map(second));
    await task.resolve(request, PAID);
    expect(await task.result()).toBe('paid');
    expect(shop.charges).toHaveLength(1);
  },
);

test('rule 7: a slow no does not clear a claim that another task made meanwhile', async () => {
  const { shop, start, advance, idle, ledger } = await shopping((shop) => ({
    key: ({ sku }) => sku,
    recover: { lookup: shop.lookup },
  }));
  shop.next('request lost');
  const first = await start();
  await advance('119s');
  const slowNo = shop.hold('after lookup');
  await advance('1s');
  await slowNo.reached;
  const charged = shop.hold('after charge');
  const other = await start();
  await charged.reached;

  slowNo.open();
  expect(await ledger()).toMatchObject([{ open: [{ n: 2, task: other.id }] }]);
  charged.open();
  await idle();
  expect(await first.result()).toEqual(await other.result());
  expect(shop.charges).toHaveLength(1);
});

test('rule 8: a no that is delivered again does not answer the next claim', async () => {
  const { shop, start, heldFor, advance, answerNo } = await shopping();
  shop.next('request lost', 'reply lost');
  const task = await start();
  const first = await heldFor(task, 'in-doubt');
  await answerNo(task, first);
  const next = await heldFor(task, 'in-doubt');
  await advance({ to: next.settlesAt });

  expect(await task.resolve(first.request, { by: 'operator', applied: false })).toMatchObject({ outcome: 'duplicate' });
  await expect(task.resolve(first.request, PAID)).rejects.toMatchObject({ code: 'already-decided' });
  await task.resolve(next.request, PAID);
  expect(await task.result()).toBe('paid');
  expect(shop.charges).toHaveLength(1);
});

describe('rule 9', () => {
  async function timedOut(place: 'before charge' | 'after charge') {
    const scene = await shopping(ignoringItsSignal);
    const call = scene.shop.hold(place);
    const task = await scene.start();
    await scene.advance('61s');
    return { ...scene, call, task, hold: await scene.heldFor(task, 'in-doubt') };
  }

  test('a late result lifts the hold', async () => {
    const { shop, call, task } = await timedOut('after charge');
    call.open();
    expect(await task.result()).toMatchObject({ id: 'charge-1' });
    expect(shop.charges).toHaveLength(1);
  });

  test("a late result does not overwrite a person's", async () => {
    const { call, task, hold, ledger } = await timedOut('after charge');
    await task.resolve(hold.request, PAID);
    expect(await task.result()).toBe('paid');
    call.open();
    expect(await ledger()).toMatchObject([
      { applied: { result: 'paid' }, evidence: [{ contradicts: false, result: { id: 'charge-1' } }] },
    ]);
  });

  test('a result that proves a no wrong is reported, and stops the second run if there is still time', async () => {
    const { shop, start, heldFor, answerNo, freeze, thaw, addWorker, workers, trail, warnings } = await shopping();
    const request = shop.hold('before charge');
    const task = await start();
    const zombie = workers()[0]!;
    await freeze(zombie);
    await addWorker();
    const hold = await heldFor(task, 'in-doubt');
    await task.pause();
    await answerNo(task, hold);
    request.open();
    await thaw(zombie);
    expect((await task.checkpoint()).completed).toHaveLength(1);
    await task.resume();

    expect(await task.result()).toMatchObject({ id: 'charge-1' });
    expect(shop.charges).toHaveLength(1);
    expect(await trail(task)).toContainEqual(expect.objectContaining({ type: 'evidence', contradicts: true }));
    expect(warnings).toContainEqual(expect.stringContaining(`${hold.key} succeeded after it was ruled out`));
  });
});

test('rule 10: a dispatch that the workflow gave up on starts nothing when it arrives', async () => {
  const { shop, start, at, addWorker, advance, thaw, ledger } = await shopping();
  const stale = at('call', { call: 'step' }).freeze();
  const fresh = at('call', { call: 'step' }).hold();
  const task = await start();
  await addWorker();
  await advance('1m');
  await fresh.reached;
  // Any command tells the store which dispatches are awaited.
  await task.message('hello');

  await thaw(await stale);
  expect([shop.calls, await ledger()]).toEqual([[], []]);
  fresh.open();
  expect(await task.result()).toMatchObject(TEA);
  expect(shop.charges).toHaveLength(1);
});
