// A worker whose metrics Temporal's Prometheus exporter serves, at the address in its first argument.
import { setTimeout as sleep } from 'node:timers/promises';
import { Runtime } from '@temporalio/worker';
import { defineAgent, effect, NotApplied, steps, tool } from 'holdpoint';
import { createWorker } from 'holdpoint/worker';
import { z } from 'zod';

Runtime.install({ telemetryOptions: { metrics: { prometheus: { bindAddress: process.argv[2]! } } } });

const paying = { input: z.null(), cost: () => ({ cents: 25 }) };
const agent = defineAgent({
  name: 'metered',
  version: 1,
  input: z.null(),
  tools: {
    pay: effect({ ...paying, key: () => 'order-1', run: () => 'paid' }),
    decline: effect({
      ...paying,
      retry: { backoff: 1 },
      run: (_, { attempt }) => (attempt === 1 ? Promise.reject(new NotApplied('Declined.')) : 'paid'),
    }),
    drop: effect({ input: z.null(), run: () => Promise.reject(new Error('The line dropped.')) }),
    slow: tool({ input: z.null(), run: (_, { signal }) => sleep(60_000, null, { signal }) }),
  },
  plan: steps((flow) =>
    flow
      .step('pay', 'pay', () => null)
      .step('pay again', 'pay', () => null)
      .step('decline', 'decline', () => null)
      .step('drop', 'drop', () => null)
      .step('slow', 'slow', () => null)
      .done(() => null),
  ),
});

void createWorker({
  agents: [agent],
  notifiers: [
    function log(notice) {
      console.log(notice.type);
    },
  ],
}).then((worker) => {
  console.log('ready');
  return worker.run();
});
