import type { ClientPlugin } from '@temporalio/client';
import type { NativeConnection, WorkerOptions, WorkerPlugin } from '@temporalio/worker';
import { joinInterceptors, missingPlugins, type Config } from '../protocol/config';

type Plugin = WorkerPlugin & ClientPlugin;

/** A plugin that has configured the worker already, and keeps its other hooks. */
function applied(plugin: Plugin): Plugin {
  if (!plugin.configureWorker) return plugin;
  const changed: Partial<Plugin> = {
    configureWorker: undefined,
    // The activities' client is made from the worker's data converter, to which this would add its codec again.
    configureClient: (options) => ({
      ...(plugin.configureClient?.(options) ?? options),
      dataConverter: options.dataConverter,
    }),
  };
  return new Proxy(changed as Plugin, {
    get(_, name) {
      const value: unknown = Reflect.get(Object.hasOwn(changed, name) ? changed : plugin, name);
      return typeof value === 'function' ? (value.bind(plugin) as unknown) : value;
    },
  });
}

/**
 * Adds what the configuration has and the options lack. Then lets the plugins configure the worker, as `Worker.create`
 * would, and keeps that from doing so again.
 * A plugin may set the codec, the namespace or the task queue, and the store has to know those first.
 */
export async function configureWorker(given: WorkerOptions, config: Config): Promise<WorkerOptions> {
  const inherited: Plugin[] = given.connection?.plugins ?? [];
  const present = [...(given.plugins ?? []), ...inherited];
  const plugins = [...present, ...missingPlugins<Plugin>(config, present)];
  const { workerDeploymentOptions = config.workerDeploymentOptions } = given;
  let options: WorkerOptions = {
    ...given,
    ...(workerDeploymentOptions && { workerDeploymentOptions }),
    interceptors: joinInterceptors(given.interceptors, config.interceptors),
    plugins,
  };
  for (const plugin of plugins) options = (await plugin.configureWorker?.(options)) ?? options;

  const { connection } = options;
  const own = (options.plugins ?? []).filter((plugin) => !connection?.plugins.includes(plugin));
  options = { ...options, plugins: own.map(applied) };
  if (!connection?.plugins.length) return options;
  // The connection may serve other workers too, so this one gets a view of it.
  const view = Object.create(connection, { plugins: { value: connection.plugins.map(applied) } }) as NativeConnection;
  return { ...options, connection: view };
}
