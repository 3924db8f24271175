import { randomUUID } from 'node:crypto';
import { Runtime, type WorkerOptions } from '@temporalio/worker';
import { z } from 'zod';
import { fleetActivities } from '../activities/fleet-release';
import { metricsObserver } from '../activities/metrics';
import { noticeActivities } from '../activities/notify';
import { createRuntime } from '../activities/runtime';
import { taskActivities } from '../activities/temporal';
import { agentsByName, type Agent } from '../agent/agent';
import { aFunction } from '../agent/options';
import type { Config } from '../protocol/config';
import { durationSchema, parseDefinition } from '../protocol/parse';
import { openStore } from '../store/store';
import { workflowInterceptorModule } from './bundle';
import { announce } from './presence';

export interface AttachOptions extends Pick<Config, 'store' | 'notifiers' | 'heartbeatTimeout'> {
  agents: Iterable<Agent>;
}

export interface Attached {
  /** Pass these to `Worker.create`. */
  options: WorkerOptions;
  /** Where the store is, with no password. */
  store: string;
  /** Call it when the worker has stopped. */
  close(): Promise<void>;
}

const settingsSchema = z.object({
  notifiers: z.array(aFunction).optional(),
  heartbeatTimeout: durationSchema.refine((millis) => millis >= 1000, 'expected at least one second').prefault('10s'),
});

/**
 * Adds holdpoint to the options of a worker that you already have, creating the store if need be.
 * Its workflows file must also have `export * from 'holdpoint/workflows'`. The store uses the worker's payload codecs.
 */
export async function withHoldpoint(options: WorkerOptions, holdpoint: AttachOptions): Promise<Attached> {
  const { heartbeatTimeout: heartbeat } = parseDefinition(settingsSchema, holdpoint, 'options');
  const agents = agentsByName(holdpoint.agents);
  const codecs = options.dataConverter?.payloadCodecs ?? [];
  const store = await openStore({
    store: holdpoint.store,
    namespace: options.namespace ?? 'default',
    codecs,
    create: true,
  });
  const { notifiers = [] } = holdpoint;
  const runtime = createRuntime({
    id: randomUUID(),
    store,
    agents,
    notifiers,
    heartbeat,
    private: codecs.length > 0,
    observe: metricsObserver(Runtime.instance().metricMeter),
  });
  const withdraw = await announce(runtime, options.taskQueue).catch(async (error: unknown) => {
    await store.close();
    throw error;
  });

  const workflowModules = [...(options.interceptors?.workflowModules ?? []), workflowInterceptorModule];
  return {
    options: {
      // An abort reaches a step in the answer to a heartbeat.
      maxHeartbeatThrottleInterval: Math.min(heartbeat / 4, 1000),
      ...options,
      activities: {
        ...options.activities,
        ...taskActivities(runtime),
        ...fleetActivities(runtime),
        ...noticeActivities(runtime),
      },
      interceptors: options.workflowBundle ? options.interceptors : { ...options.interceptors, workflowModules },
    },
    store: store.location,
    async close() {
      runtime.closed = true;
      await withdraw();
      await store.close();
    },
  };
}
