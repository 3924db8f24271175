import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Client } from '@temporalio/client';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { clientWith, configure } from '../client/configure';
import { connect } from '../client/connect';
import { startDevServer } from '../dev-server';
import { noServer } from '../client/settings';
import type { Setup } from './channel';
import type { Staging } from './options';
import { configOf, settingsOf } from './staging';

/** A Temporal server and a store to run tasks on. */
export interface Stage {
  place: Setup['temporal'];
  temporal: Client;
  close(this: void): Promise<void>;
}

function quietenTemporal(): void {
  try {
    Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });
  } catch {
    // The process has a runtime already, and how that logs is its own choice.
  }
}

/** A dev server and a store that last until `close`, unless `staging` names others. */
export async function openStage(staging?: Staging): Promise<Stage> {
  const cleanUp: (() => Promise<void>)[] = [];
  const close = async () => {
    for (const step of cleanUp.splice(0).reverse()) await step().catch(() => undefined);
  };
  async function ownPlace() {
    quietenTemporal();
    const folder = await mkdtemp(join(tmpdir(), 'holdpoint-'));
    cleanUp.push(() => rm(folder, { recursive: true, force: true }));
    const { address, stop } = await startDevServer();
    cleanUp.push(stop);
    return { local: true, address, store: join(folder, 'store.db') };
  }

  try {
    const place = staging ? { ...staging, local: false } : await ownPlace();
    const { connectionOptions, namespace } = settingsOf(place);
    const config = await configOf(place);
    const connection = await connect({ ...connectionOptions, plugins: config.plugins }).catch((error: unknown) => {
      throw noServer(connectionOptions.address, error);
    });
    cleanUp.push(() => connection.close());
    return { place, temporal: clientWith(configure(config, namespace), connection), close };
  } catch (error) {
    await close();
    throw error;
  }
}
