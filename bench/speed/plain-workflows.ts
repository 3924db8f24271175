import { condition, defineUpdate, proxyActivities, setHandler } from '@temporalio/workflow';

const { nothing } = proxyActivities<{ nothing: (n: number) => Promise<number> }>({ startToCloseTimeout: '1m' });

/** The same steps as bare activities: no ledger, gate or checkpoint. */
export async function plainSteps(steps: number): Promise<void> {
  for (let n = 0; n < steps; n++) await nothing(n);
}

export async function idle(): Promise<void> {
  setHandler(defineUpdate('ping'), () => undefined);
  await condition(() => false);
}
