import { restockAgent } from '../../examples/restock';
import { startMailServer } from '../../examples/services/mail';
import { startShop } from '../../examples/services/shop';
import { heldFor, onEnd, rig, STORES, uniqueId, until } from '../support/rig';

test.each(STORES)(
  'an agent is paused mid-step, resumes, waits for two approvals and charges once (%s)',
  async (kind) => {
    const [shop, mail] = await Promise.all([startShop(), startMailServer()]);
    onEnd(() => Promise.all([shop.stop(), mail.stop()]));
    const restock = restockAgent({ shop: shop.url, mail: mail.url });
    const { client } = await rig({ kind, agents: [restock] });

    const quoting = shop.hooks.hold('before', { kind: 'quote' });
    const task = await client.start(restock, { id: uniqueId(), input: { sku: 'tea', notify: 'buyer@example.com' } });
    await quoting.reached;
    const pausing = task.pause({ by: 'operator' });
    // The workflow says `draining` as soon as it has the signal, but only the store's hold stops the next plan.
    await until(task, ({ status, holds }) => status === 'draining' && holds.length > 0);
    quoting.release();
    await pausing;

    const checkpoint = await task.checkpoint();
    expect(checkpoint).toMatchObject({ status: 'paused', sequence: 1, completed: [{ name: 'price' }], pending: [] });
    await expect(task.resume({ checkpoint: { ...checkpoint, state: 1 } })).rejects.toMatchObject({
      code: 'checkpoint-corrupt',
    });
    await task.resume({ checkpoint });

    const purchase = await heldFor(task, 'approval', 'buy');
    expect(shop.charges()).toHaveLength(0);
    await task.approve(purchase.request, { by: 'reviewer' });
    const email = await heldFor(task, 'approval', 'tell');
    expect(mail.messages()).toHaveLength(0);
    await task.approve(email.request, { by: 'reviewer' });

    expect(await task.result()).toMatchObject({ sku: 'tea', cents: 120_00 });
    expect(shop.charges()).toHaveLength(1);
    expect(mail.messages()).toHaveLength(1);
  },
);
