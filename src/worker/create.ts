import { NativeConnection, Worker, type NativeConnectionPlugin, type WorkerOptions } from '@temporalio/worker';
import type { Agent } from '../agent/agent';
import { convertersOf, missingPlugins, type Config } from '../protocol/config';
import { HoldpointError } from '../protocol/errors';
import { noServer, taskQueueOf, temporalSettings } from '../client/settings';
import { attach } from './attach';
import { withBundle, workflowsPath } from './bundle';

export interface HoldpointWorkerOptions extends Config {
  agents: Iterable<Agent>;
  /** Temporal's own worker options. With no `connection` or `namespace`, they come from Temporal's configuration. */
  temporal?: Partial<WorkerOptions>;
}

export interface HoldpointWorker {
  readonly taskQueue: string;
  /** Where the store is, with no password. */
  readonly store: string;
  /** Serves until `shutdown`, SIGTERM or SIGINT, then finishes the steps in flight and closes what it opened. */
  run(): Promise<void>;
  /** Resolves when `run` has. */
  shutdown(): Promise<void>;
}

const REPLACED =
  "A plugin has put its own workflows in the place of holdpoint's. Add `export * from 'holdpoint/workflows'` to that file, " +
  'and give its path as `temporal.workflowsPath`.';

export async function createWorker({ temporal = {}, ...holdpoint }: HoldpointWorkerOptions): Promise<HoldpointWorker> {
  const { connectionOptions, namespace } = temporalSettings();
  const taskQueue = temporal.taskQueue ?? taskQueueOf(holdpoint);
  const cleanUp: (() => Promise<void>)[] = [];
  const close = async () => {
    for (const step of cleanUp.splice(0).reverse()) await step();
  };
  try {
    const converters = convertersOf(holdpoint, temporal.dataConverter);
    const hasWorkflows = Boolean(temporal.workflowsPath ?? temporal.workflowBundle);
    let { connection } = temporal;
    if (!connection) {
      const plugins = missingPlugins<NativeConnectionPlugin>(holdpoint, temporal.plugins);
      const own = await NativeConnection.connect({ ...connectionOptions, plugins }).catch((error: unknown) => {
        throw noServer(connectionOptions.address, error);
      });
      cleanUp.push(() => own.close());
      connection = own;
    }
    const ownCodecs = temporal.dataConverter?.payloadCodecs;
    const attached = await attach(
      {
        namespace,
        // Steps mostly wait on the network, and a fleet's drain is only as quick as its steps get slots.
        maxConcurrentActivityTaskExecutions: 1000,
        maxCachedWorkflows: 2500,
        // Each step has its own timeout, so there is nothing to cut short.
        shutdownGraceTime: '24h',
        ...temporal,
        dataConverter: {
          ...temporal.dataConverter,
          ...converters,
          payloadCodecs: ownCodecs?.length ? ownCodecs : holdpoint.codecs,
        },
        ...(temporal.workflowsPath ? { workflowBundle: undefined } : !hasWorkflows && { workflowsPath }),
        connection,
        taskQueue,
      },
      holdpoint,
      () => worker.getState() !== 'RUNNING',
    );
    cleanUp.push(() => attached.close());
    const { options } = attached;
    if (!hasWorkflows && (options.workflowsPath !== workflowsPath || options.workflowBundle))
      throw new HoldpointError('invalid-definition', REPLACED);
    const worker: Worker = await Worker.create(hasWorkflows ? options : await withBundle(options));

    let running: Promise<void> | undefined;
    const run = () => (running ??= worker.run().finally(close));
    return {
      taskQueue: options.taskQueue,
      store: attached.store,
      run,
      shutdown() {
        // A worker that never ran holds its connection until it has.
        const stopped = run();
        if (worker.getState() === 'RUNNING') worker.shutdown();
        return stopped;
      },
    };
  } catch (error) {
    await close();
    throw error;
  }
}
