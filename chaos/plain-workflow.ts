import { proxyActivities } from '@temporalio/workflow';
import { TIMES, type Basket, type Purchase, type Receipts } from './terms';

const { buy } = proxyActivities<{ buy: (purchase: Purchase) => Promise<string> }>({
  startToCloseTimeout: TIMES.timeout,
  heartbeatTimeout: TIMES.heartbeat,
  retry: { initialInterval: 100, maximumInterval: 500 },
});

/** The control: the same purchases, as ordinary activities that Temporal retries. */
export async function plainTask(basket: Basket): Promise<Receipts> {
  const receipts: Receipts = {};
  for (const batch of basket) await Promise.all(batch.map(async (item) => (receipts[item.sku] = await buy(item))));
  return receipts;
}
