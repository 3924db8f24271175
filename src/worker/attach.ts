import { randomUUID } from 'node:crypto';
import { Context } from '@temporalio/activity';
import { Runtime, type WorkerOptions } from '@temporalio/worker';
import { z } from 'zod';
import { systemClock } from '../activities/clock';
import { fleetActivities } from '../activities/fleet';
import { metricsObserver } from '../activities/metrics';
import { noticeActivities } from '../activities/notice';
import { createRuntime } from '../engine/runtime';
import { taskActivities } from '../activities/task';
import { openTelemetry } from '../activities/tracing';
import type { ActivityGuard } from '../agent/activity';
import { agentsByName, type Agent } from '../agent/agent';
import { aFunction } from '../agent/options';
import type { Config } from '../protocol/config';
import { HoldpointError } from '../protocol/errors';
import { VERSIONED_ACTIVITY } from '../protocol/names';
import { currencySchema, durationSchema, parseDefinition, timelineSchema } from '../protocol/parse';
import { checkSameCodecs } from '../store/codec-check';
import { openStore } from '../store/store';
import { warnOfUnbundled, workflowInterceptorModule } from './bundle';
import { defineGuards, guardedActivities, guardInterceptors } from './guards';
import { configureWorker } from './plugins';
import { announce } from './presence';
import { surviveStrayErrors } from './stray-errors';

export interface AttachOptions extends Pick<
  Config,
  | 'store'
  | 'notifiers'
  | 'currency'
  | 'heartbeatTimeout'
  | 'timeline'
  | 'payloadConverterPath'
  | 'failureConverterPath'
  | 'plugins'
  | 'interceptors'
  | 'workerDeploymentOptions'
> {
  agents: Iterable<Agent>;
  /** Checked against the worker's own codecs, which the store uses. */
  codecs?: Config['codecs'];
}

export interface GuardOptions<Activities = object> extends Partial<AttachOptions> {
  /** Your own activities to guard, by name. A guard's functions take their types from the worker's activity. */
  activities: [keyof Activities] extends [never]
    ? Record<string, ActivityGuard>
    : Record<string, unknown> & {
        [Name in keyof Activities]?: Activities[Name] extends (...args: infer Args) => infer Result
          ? ActivityGuard<Args, Awaited<Result>>
          : never;
      };
}

export interface Attached {
  /** Pass these to `Worker.create`. */
  options: WorkerOptions;
  /** Where the store is, with no password. */
  store: string;
  /** Call it when the worker has stopped. */
  close(): Promise<void>;
}

/** For holdpoint's own tests, where a retry must not hide a broken promise. */
const crash = (error: Error) =>
  void setImmediate(() => {
    throw error;
  });

const settingsSchema = z.object({
  notifiers: z.array(aFunction).optional(),
  currency: currencySchema,
  heartbeatTimeout: durationSchema.refine((millis) => millis >= 1000, 'expected at least one second').prefault('10s'),
  timeline: timelineSchema,
});

type Activity = (...args: never[]) => unknown;

const noConverter = (path: string) =>
  `The configuration has a ${path} that this worker lacks, so the worker and its clients could not read each other. ` +
  'Put it in the `dataConverter` of the options that you pass to withHoldpoint.';

const LATE_CODEC =
  'This worker was given a payload codec after withHoldpoint, so its store would be written in the clear. ' +
  'Put the plugins and the data converter in the options that you pass to withHoldpoint.';

/** For a store with no codec. What `Worker.create` was given in the end shows only in an activity. */
function refusingLateCodec(activities: Record<string, Activity>) {
  const guard =
    (activity: Activity) =>
    (...args: never[]) => {
      const { client, log } = Context.current();
      if (client.options.loadedDataConverter.payloadCodecs.length === 0) return activity(...args);
      log.error(LATE_CODEC);
      throw new HoldpointError('invalid-definition', LATE_CODEC);
    };
  return Object.fromEntries(Object.entries(activities).map(([name, activity]) => [name, guard(activity)]));
}

/**
 * Adds holdpoint to the options of a worker that you already have, creating the store if need be.
 * Its workflows file must also have `export * from 'holdpoint/workflows'`. The store uses the worker's payload codecs,
 * those of its plugins and its connection's plugins included.
 */
export async function withHoldpoint<Activities extends object = object>(
  given: WorkerOptions & { activities?: Activities },
  holdpoint: AttachOptions | GuardOptions<NoInfer<Activities>>,
): Promise<Attached> {
  return attach(given, holdpoint);
}

/** `isRetiring` is for a worker whose grace time keeps its activities from hearing that it is shutting down. */
export async function attach(
  given: WorkerOptions,
  holdpoint: AttachOptions | GuardOptions,
  isRetiring?: () => boolean,
): Promise<Attached> {
  const { heartbeatTimeout: heartbeat } = parseDefinition(settingsSchema, holdpoint, 'options');
  const named = 'activities' in holdpoint ? holdpoint.activities : undefined;
  if (!holdpoint.agents && !named)
    throw new HoldpointError('invalid-definition', 'Give the agents to serve, the activities to guard, or both.');
  const options = await configureWorker(given, holdpoint);
  for (const path of ['payloadConverterPath', 'failureConverterPath'] as const)
    if (holdpoint[path] && !options.dataConverter?.[path])
      throw new HoldpointError('invalid-definition', noConverter(path));
  await warnOfUnbundled(options);
  const guards = await defineGuards(options, named);
  const agents = agentsByName([...(holdpoint.agents ?? []), ...[...guards.own.values()].map(({ agent }) => agent)]);
  const codecs = options.dataConverter?.payloadCodecs ?? [];
  await checkSameCodecs(codecs, holdpoint.codecs, 'worker');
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
    clock: systemClock,
    agents,
    notifiers,
    currency: holdpoint.currency,
    heartbeat,
    isRetiring,
    everyStep: holdpoint.timeline === 'every-step',
    private: codecs.length > 0,
    onBrokenPromise: process.env.HOLDPOINT_ASSERT ? crash : undefined,
    observe: metricsObserver(Runtime.instance().metricMeter),
    tracing: openTelemetry(codecs.length > 0),
  });
  const withdraw = await announce(runtime, options.taskQueue, guards.names.length > 0).catch(async (error: unknown) => {
    await store.close();
    throw error;
  });

  const stopSurviving = surviveStrayErrors(runtime);
  // The throttle is one for the whole worker, so it is left alone where there are other activities.
  const isShared = !holdpoint.agents || Object.keys(options.activities ?? {}).length > 0;
  const activities = {
    ...taskActivities(runtime),
    ...fleetActivities(runtime),
    ...noticeActivities(runtime),
  };
  const workflowModules = [...(options.interceptors?.workflowModules ?? []), workflowInterceptorModule];
  const interceptors = options.workflowBundle
    ? { ...options.interceptors }
    : { ...options.interceptors, workflowModules };
  if (guards.own.size > 0) interceptors.activity = guardInterceptors(runtime, guards, interceptors.activity);
  return {
    options: {
      ...(!isShared && { maxHeartbeatThrottleInterval: heartbeat / 2 }),
      ...options,
      activities: {
        ...options.activities,
        ...guardedActivities(guards, options),
        ...(options.workerDeploymentOptions?.useWorkerVersioning && { [VERSIONED_ACTIVITY]: () => undefined }),
        ...(runtime.private ? activities : refusingLateCodec(activities)),
      },
      interceptors,
    },
    store: store.location,
    async close() {
      runtime.closed = true;
      await withdraw();
      await store.close();
      stopSurviving();
    },
  };
}
