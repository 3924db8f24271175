import { NativeConnection, Worker } from '@temporalio/worker';
import { defineAgent, effect, steps } from 'holdpoint';
import { withHoldpoint } from 'holdpoint/worker';
import { Order, shopClient } from '../../../examples/services/shop-client';

const purchase = effect({
  input: Order,
  run: (order, { signal }) => shopClient(process.argv[2]!).buy(order, undefined, signal),
});
const buyer = defineAgent({
  name: 'buyer',
  version: 1,
  input: Order,
  tools: { purchase },
  plan: steps((flow) => flow.step('buy', 'purchase', ({ input }) => input).done(({ results }) => results.buy.cents)),
});

async function main() {
  const connection = await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS });
  const own = {
    connection,
    taskQueue: process.env.HOLDPOINT_TASK_QUEUE!,
    workflowsPath: require.resolve('./workflows'),
    activities: { greet: async (name: string) => `hello, ${name}` },
  };
  const holdpoint = await withHoldpoint(own, { agents: [buyer] });
  await (await Worker.create(holdpoint.options)).run();
  await holdpoint.close();
  await connection.close();
}
void main();
