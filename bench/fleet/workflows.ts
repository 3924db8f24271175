import { condition, defineSignal, proxyActivities, setHandler } from '@temporalio/workflow';

const { slowStep } = proxyActivities<{ slowStep: () => Promise<void> }>({ startToCloseTimeout: '1m' });

/** The usual way to pause on plain Temporal: a signal sets a flag, which is checked between steps. */
export async function plainLoop(): Promise<void> {
  let paused = false;
  setHandler(defineSignal('pause'), () => void (paused = true));
  for (;;) {
    await condition(() => !paused);
    await slowStep();
  }
}
