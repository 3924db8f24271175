import { proxyActivities } from '@temporalio/workflow';

export * from '../../../src/workflows';

export function greeting(name: string) {
  return proxyActivities<{ greet(name: string): Promise<string> }>({ startToCloseTimeout: '1m' }).greet(name);
}
