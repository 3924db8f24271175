import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker, type WorkerOptions } from '@temporalio/worker';
import { defineAgent, effect, tool } from 'holdpoint';
import { createClient } from 'holdpoint/client';
import { createWorker } from 'holdpoint/worker';
import { z } from 'zod';

Runtime.install({ logger: new DefaultLogger('ERROR') });

/** Called as a gated effect starts. */
export const witness = { onGated: (): void => undefined };

const tools = {
  effect: effect({ input: z.int(), run: (n) => n }),
  cheap: tool({ input: z.int(), cheap: true, run: (n) => n }),
  gated: effect({ input: z.int(), approval: true, run: () => witness.onGated() }),
};

const Job = z.object({ tool: z.enum(['effect', 'cheap', 'gated']), steps: z.int(), park: z.boolean().optional() });

/** Takes one step at a time, and then ends or waits. */
export const stepper = defineAgent({
  name: 'stepper',
  version: 1,
  input: Job,
  state: { schema: z.int(), initial: 0 },
  tools,
  plan: ({ input: { tool, steps, park }, state: n }) => {
    if (n < steps) return { steps: [{ name: `step ${n}`, tool, input: n }], state: n + 1 };
    return park ? { wait: { message: true } } : { done: n };
  },
});

export async function startPlain(address: string, options: Partial<WorkerOptions> = {}) {
  const [connection, native] = await Promise.all([
    Connection.connect({ address }),
    NativeConnection.connect({ address }),
  ]);
  const taskQueue = randomUUID();
  const worker = await Worker.create({
    connection: native,
    taskQueue,
    workflowsPath: require.resolve('./plain-workflows'),
    activities: { nothing: async (n: number) => n },
    ...options,
  });
  const running = worker.run();
  const temporal = new Client({ connection });
  return {
    temporal,
    start: (type: 'plainSteps' | 'idle', ...args: unknown[]) =>
      temporal.workflow.start(type, { workflowId: randomUUID(), taskQueue, args }),
    stop: async () => {
      worker.shutdown();
      await running;
      await Promise.all([connection.close(), native.close()]);
    },
  };
}

export async function startHoldpoint(address: string, store: string, options: Partial<WorkerOptions> = {}) {
  const [connection, native] = await Promise.all([
    Connection.connect({ address }),
    NativeConnection.connect({ address }),
  ]);
  const config = { store, taskQueue: randomUUID() };
  const worker = await createWorker({ ...config, agents: [stepper], temporal: { connection: native, ...options } });
  void worker.run();
  const client = createClient({ ...config, client: new Client({ connection }) });
  return {
    start: (input: z.input<typeof Job>) => client.start(stepper, { id: randomUUID(), input }),
    stop: async () => {
      await worker.shutdown();
      await Promise.all([client.close(), connection.close(), native.close()]);
    },
  };
}
