import type { Runtime } from '../activities/runtime';

const FORGET_AFTER = 3_600_000;

/**
 * Tells the store which agents this worker serves, until the returned function is called.
 * That is how a worker without an agent knows whether to leave its task to another or to hold it.
 */
export async function announce(
  { id, store, agents, heartbeat }: Runtime,
  taskQueue: string,
): Promise<() => Promise<void>> {
  const locks = { gate: 'shared', name: 'workers' } as const;
  const served = [...agents.values()].map(({ name, version }) => ({ name, version }));
  const renew = () =>
    store.write(locks, (db) => db.workers.put({ id, taskQueue, agents: served, until: db.now + 1.5 * heartbeat }));

  await store.write(locks, async (db) => {
    const tasks = await db.tasks.scan({}, { limit: 5 });
    // With the wrong codec this worker would only get in the others' way.
    if (tasks[0]?.damage && tasks.every(({ damage }) => damage)) throw tasks[0].damage;
    for (const { key, doc } of await db.workers.scan()) {
      if (!doc || doc.until < db.now - FORGET_AFTER) db.workers.delete(key);
    }
  });
  await renew();
  let renewing = Promise.resolve();
  // An outage shows on the tasks that it stops.
  const timer = setInterval(() => void (renewing = renew().catch(() => undefined)), heartbeat / 2).unref();
  return async () => {
    clearInterval(timer);
    await renewing;
    await store.write(locks, (db) => db.workers.delete({ id })).catch(() => undefined);
  };
}
