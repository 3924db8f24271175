import { NativeConnection } from '@temporalio/worker';
import { z } from 'zod';
import type { Agent } from '../agent/agent';
import { createClient, type HoldpointClient, type TaskHandle } from '../client';
import { configSchema } from '../load/config';
import type { Hold } from '../protocol/checkpoint';
import type { Config } from '../protocol/config';
import { DEFAULT_TASK_QUEUE } from '../protocol/names';
import { parseDefinition } from '../protocol/parse';
import type { Duration } from '../protocol/time';
import { openStage } from '../rehearsal/stage';
import { createWorker, type HoldpointWorker } from '../worker';
import { heldFor } from './held-for';

export interface TestEnvironmentOptions extends Pick<
  Config,
  | 'codecs'
  | 'payloadConverterPath'
  | 'failureConverterPath'
  | 'plugins'
  | 'interceptors'
  | 'notifiers'
  | 'currency'
  | 'heartbeatTimeout'
  | 'timeline'
> {
  agents: Iterable<Agent>;
}

export interface TestEnvironment extends AsyncDisposable {
  readonly client: HoldpointClient;
  /** The variables that point the command line, or another process, at this environment. */
  readonly env: Record<string, string>;
  /** Waits until the task is paused with a hold of this kind, and gives the hold. It throws if the task ends first. */
  heldFor<Kind extends Hold['kind']>(
    this: void,
    task: TaskHandle,
    kind: Kind,
    options?: { step?: string; timeout?: Duration },
  ): Promise<Extract<Hold, { kind: Kind }>>;
  /** Shuts the worker down and starts another, as a deploy does. It serves the same agents, unless given others. */
  deploy(this: void, agents?: Iterable<Agent>): Promise<void>;
  /** Waits for running steps, and removes everything. Safe to repeat. */
  close(this: void): Promise<void>;
}

// A whole configuration may be passed in. Its store, task queue and Worker Versioning then give way to the test's own.
const optionsSchema = configSchema.extend({
  agents: z.custom((agents) => Symbol.iterator in Object(agents), 'expected a list of agents'),
});

/** A Temporal dev server, a store, a worker in this process and a client, all of the test's own. Effects run for real. */
export async function testEnvironment(input: TestEnvironmentOptions): Promise<TestEnvironment> {
  parseDefinition(optionsSchema, input, 'options');
  const { agents, ...options } = input;
  let served = [...agents];
  const stage = await openStage();
  const { address = '', store } = stage.place;
  const config = { ...options, store, taskQueue: DEFAULT_TASK_QUEUE, workerDeploymentOptions: undefined };
  const client = createClient({ ...config, client: stage.temporal });
  let connection: NativeConnection | undefined;
  let worker: HoldpointWorker | undefined;

  async function deploy(next: Iterable<Agent> = served) {
    served = [...next];
    await worker?.shutdown();
    connection ??= await NativeConnection.connect({ address });
    const temporal = { connection, namespace: 'default', stickyQueueScheduleToStartTimeout: '1s' } as const;
    worker = await createWorker({ ...config, agents: served, temporal });
    // A failure comes back from `shutdown`.
    worker.run().catch(() => undefined);
  }
  async function closeAll() {
    try {
      await worker?.shutdown();
    } finally {
      await Promise.allSettled([client.close(), connection?.close()]);
      await stage.close();
    }
  }
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= closeAll());

  await deploy().catch((error: unknown) => close().then(() => Promise.reject(error as Error)));
  const env = {
    TEMPORAL_ADDRESS: address,
    TEMPORAL_NAMESPACE: 'default',
    HOLDPOINT_STORE: store,
    HOLDPOINT_TASK_QUEUE: config.taskQueue,
  };
  return { client, env, heldFor, deploy, close, [Symbol.asyncDispose]: close };
}
