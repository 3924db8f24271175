import type { PayloadCodec } from '@temporalio/common';
import type { WorkerOptions } from '@temporalio/worker';
import { HoldpointError } from './errors';
import { isObject } from './json';
import type { Notifier } from './notice';
import type { Duration } from './time';

/** What workers, clients, the command line and the console must agree on. Keep it in one module. */
export interface Config {
  /** A SQLite path or a PostgreSQL URL. Defaults to `HOLDPOINT_STORE`, then to `.holdpoint/store.db`. */
  store?: string;
  /** Defaults to `HOLDPOINT_TASK_QUEUE`, then to `holdpoint`. */
  taskQueue?: string;
  /** Applied to Temporal's payloads and to what the store keeps. */
  codecs?: PayloadCodec[];
  /** The module that exports your own `payloadConverter`, as in Temporal's data converter. */
  payloadConverterPath?: string;
  /** The same for a `failureConverter`. */
  failureConverterPath?: string;
  /** Temporal plugins, for connections, clients, workers and the workflow bundle. A codec that one sets covers the store too. */
  plugins?: { readonly name: string }[];
  /** As in Temporal's worker options. Clients use those under `client` too. */
  interceptors?: WorkerOptions['interceptors'];
  /** Worker Versioning, as in Temporal's worker options. Tasks follow the current build, whatever the default behaviour. */
  workerDeploymentOptions?: WorkerOptions['workerDeploymentOptions'];
  notifiers?: Notifier[];
  /** The ISO 4217 code, such as `USD`, in which people are shown money. Nothing is converted. */
  currency?: string;
  /** How long a worker may be silent before its steps count as lost. Ten seconds, unless set. */
  heartbeatTimeout?: Duration;
  /** Which steps get an activity, and so a row in Temporal's timeline, of their own. Quick ones share one, unless this is `every-step`. */
  timeline?: 'slow-steps' | 'every-step';
}

export type Converters = Pick<Config, 'payloadConverterPath' | 'failureConverterPath'>;

/** The converters that Temporal's own options name, or else those of the configuration. */
export function convertersOf(config: Converters, own: Converters = {}): Converters {
  return {
    payloadConverterPath: own.payloadConverterPath ?? config.payloadConverterPath,
    failureConverterPath: own.failureConverterPath ?? config.failureConverterPath,
  };
}

/** Those of the configuration's plugins that a client, a worker or a connection does not have already. */
export function missingPlugins<Plugin>({ plugins = [] }: Config, present: readonly { name: string }[] = []): Plugin[] {
  return plugins.filter(({ name }) => !present.some((plugin) => plugin.name === name)) as Plugin[];
}

/** Both sets of interceptors, kind by kind, with none twice. */
export function joinInterceptors<Kinds extends object>(own: Kinds | undefined, more: Kinds | undefined): Kinds {
  const join = (a: unknown, b: unknown): unknown => {
    if (!a || !b || a === b) return a ?? b;
    if (Array.isArray(a) && Array.isArray(b)) return [...new Set<unknown>([...(a as unknown[]), ...(b as unknown[])])];
    if (isObject(a) && isObject(b))
      return Object.fromEntries(Object.keys({ ...a, ...b }).map((kind) => [kind, join(a[kind], b[kind])]));
    throw new HoldpointError(
      'invalid-definition',
      'Interceptors in the older form, with `calls`, cannot be joined to others. Give them as a list.',
    );
  };
  return join(own ?? {}, more) as Kinds;
}
