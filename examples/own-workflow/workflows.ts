import { ActivityFailure, ApplicationFailure, proxyActivities } from '@temporalio/workflow';

// In a project of your own, this is 'holdpoint/workflows'.
export * from '../../src/workflows';

type Order = { id: string; sku: string; cents: number };

const { pay } = proxyActivities<{ pay: (order: Order) => Promise<{ id: string }> }>({ startToCloseTimeout: '30s' });

export async function checkout(order: Order): Promise<string> {
  try {
    return `Paid with ${(await pay(order)).id}.`;
  } catch (error) {
    if (!(error instanceof ActivityFailure && error.cause instanceof ApplicationFailure)) throw error;
    if (error.cause.type === 'holdpoint-in-doubt') return `May have been paid: ${error.cause.message}`;
    return `Not paid: ${error.cause.message}`;
  }
}
