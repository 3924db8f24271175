import { randomUUID } from 'node:crypto';
import { DBOS } from '@dbos-inc/dbos-sdk';
import { Client, Connection } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker, type WorkerOptions } from '@temporalio/worker';
import { createClient } from 'holdpoint/client';
import { createWorker } from 'holdpoint/worker';
import type { z } from 'zod';
import { AGENTS, STEPPERS, type Job, type Style } from './agents';

Runtime.install({
  logger: new DefaultLogger('ERROR'),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } },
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
  const worker = await createWorker({ ...config, agents: AGENTS, temporal: { connection: native, ...options } });
  void worker.run();
  const client = createClient({ ...config, client: new Client({ connection }) });
  return {
    client,
    start: (input: z.input<typeof Job>, style: Style = 'plan') =>
      client.start(STEPPERS[style], { id: randomUUID(), input }),
    stop: async () => {
      await worker.shutdown();
      await Promise.all([client.close(), connection.close(), native.close()]);
    },
  };
}

/** The same steps in DBOS, which records each in PostgreSQL after it has run. It has no claim, gate or trail. */
export async function startDbos(url: string) {
  const run = DBOS.registerWorkflow(
    async (steps: number) => {
      for (let n = 0; n < steps; n++) await DBOS.runStep(async () => n, { name: 'nothing' });
    },
    { name: 'steps' },
  );
  DBOS.setConfig({ name: 'bench', systemDatabaseUrl: url, logLevel: 'error', enableOTLP: false });
  await DBOS.launch();
  // DBOS takes `this` for an instance of its own.
  return { run: (steps: number) => run(steps), stop: () => DBOS.shutdown() };
}

export type Plain = Awaited<ReturnType<typeof startPlain>>;
export type Holdpoint = Awaited<ReturnType<typeof startHoldpoint>>;
