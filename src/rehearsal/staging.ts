import type { ClientConnectConfig } from '@temporalio/envconfig';
import { loadConfig } from '../load';
import type { Config } from '../protocol/config';
import { temporalSettings } from '../client/settings';
import type { Setup } from './channel';

/** How to reach the server. A rehearsal's own dev server gets none of the credentials that are meant for another. */
export function settingsOf({ local, address, namespace }: Setup['temporal']): Required<ClientConnectConfig> {
  const settings: ClientConnectConfig = local ? { connectionOptions: {} } : temporalSettings();
  return {
    connectionOptions: { ...settings.connectionOptions, ...(address && { address }) },
    namespace: namespace ?? settings.namespace ?? 'default',
  };
}

/** What a rehearsal takes from the configuration. It has a task queue of its own, on which no build is current, and tells nobody. */
export async function configOf({ config }: Setup['temporal']): Promise<Config> {
  if (config === undefined) return {};
  const { store, taskQueue, workerDeploymentOptions, notifiers, heartbeatTimeout, ...shared } =
    await loadConfig(config);
  return shared;
}
