// The workflows file that the fixtures were recorded with.
export * from '../../src/workflows';
import { proxyActivities } from '@temporalio/workflow';

const { pay } = proxyActivities<{ pay(order: object): Promise<string> }>({ startToCloseTimeout: '1m' });

export async function checkout(id: string) {
  return [await pay({ id: `${id} deposit`, cents: 50 }), await pay({ id: `${id} rest`, cents: 500 })];
}
