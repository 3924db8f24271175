import { startShop } from '../../examples/services/shop';
import type { Db } from '../../src/store/store';
import { heldFor, onEnd, rig, uniqueId, type RigOptions } from '../support/rig';
import { ordersAt } from './orders';

export async function ordering(options: RigOptions = {}) {
  const shop = await startShop();
  onEnd(() => shop.stop());
  const agent = ordersAt(shop.url);
  const made = await rig({ agents: [agent], ...options });
  const start = (cents = 20_00, id = uniqueId()) =>
    made.client.start(agent, { id, input: { sku: id, cents }, by: 'starter' });
  async function finish(id?: string) {
    const task = await start(20_00, id);
    await task.approve((await heldFor(task, 'approval')).request, { by: 'reviewer' });
    return { task, result: await task.result() };
  }
  const store = await made.openStore();
  /** Changes the store behind the product's back. */
  const tamper = <T>(work: (db: Db) => T | Promise<T>) => store.write({ gate: 'exclusive' }, work);
  const dump = () =>
    store.read((db) =>
      Promise.all(
        [db.tasks, db.changes, db.checkpoints, db.audit, db.effects, db.verdicts].map((table) => table.scan()),
      ),
    );
  return { ...made, shop, agent, start, finish, tamper, dump, records: made.client.records };
}
