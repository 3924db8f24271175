import { Client, type ClientOptions, type ClientPlugin, type ConnectionLike } from '@temporalio/client';
import { defaultFailureConverter, defaultPayloadConverter, type DataConverter } from '@temporalio/common';
import { convertersOf, joinInterceptors, missingPlugins, type Config } from '../protocol/config';

// A Temporal client's options, from the configuration. Plugins have their say here and not in `new Client`, since the
// store needs their codecs whether or not Temporal is ever called.

function converterOf(config: Config, given?: Client): DataConverter | undefined {
  const loaded = given?.options.loadedDataConverter;
  const own = loaded?.payloadCodecs ?? [];
  const payloadCodecs = own.length > 0 ? own : (config.codecs ?? []);
  if (!loaded || (config.payloadConverterPath && loaded.payloadConverter === defaultPayloadConverter))
    return { ...convertersOf(config), payloadCodecs };
  const { failureConverterPath } = config;
  if (failureConverterPath && loaded.failureConverter === defaultFailureConverter) {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- as Temporal loads it
    const { failureConverter } = require(failureConverterPath) as Pick<typeof loaded, 'failureConverter'>;
    return { ...loaded, payloadCodecs, failureConverter } as DataConverter;
  }
  return payloadCodecs.length > own.length ? { ...loaded, payloadCodecs } : undefined;
}

/** The options of a client that has all that the configuration asks for, unless the one that is `given` has already. */
export function configure(config: Config, namespace: string, given?: Client): ClientOptions | undefined {
  const dataConverter = converterOf(config, given);
  const plugins = missingPlugins<ClientPlugin>(config, given?.options.plugins);
  if (!dataConverter && plugins.length === 0 && !config.interceptors?.client) return undefined;
  const options: ClientOptions = {
    ...given?.options,
    namespace,
    ...(dataConverter && { dataConverter }),
    interceptors: joinInterceptors(given?.options.interceptors, config.interceptors?.client),
  };
  return plugins.reduce<ClientOptions>((so, plugin) => plugin.configureClient?.(so) ?? so, options);
}

/** A client that no plugin configures a second time. */
export function clientWith(options: ClientOptions | undefined, connection: ConnectionLike): Client {
  const view = Object.create(connection, { plugins: { value: [] } }) as ConnectionLike;
  return new Client({ ...options, connection: view, plugins: [] });
}
