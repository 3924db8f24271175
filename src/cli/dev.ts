import { readFile, rm, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { startDevServer, type DevServer } from '../dev-server';
import { freePort } from '../dev-server/ports';
import { temporalSettings } from '../client/settings';
import { SEARCH_ATTRIBUTES } from '../protocol/names';
import { facts, indent, shellWord } from '../present/text';
import { createWorker } from '../worker';
import { withoutPassword, type Session } from './session';
import { describeWorker, installRuntime, serve, type WorkerFlags } from './worker';

export interface DevFlags extends WorkerFlags {
  port?: number;
  uiPort?: number;
  db: string;
}

const USUAL = { port: 7233, uiPort: 8233, namespace: 'default' };

const ifFree = (port: number) => freePort(port).catch(() => undefined);

/** A second server would take other ports without complaint, and then both would own the same workflows. */
async function refuseSecondServer(portFile: string): Promise<void> {
  const port = Number(await readFile(portFile, 'utf8').catch(() => ''));
  if (!port || (await ifFree(port))) return;
  throw new Error(
    `A dev server for this data is already running on port ${port}. Use it or stop it. If that port is now something else's, delete ${portFile}.`,
  );
}

/** The variables with which another terminal, in this folder, reaches this server and these tasks. */
function settingsFor({ address, port }: DevServer): Record<string, string> {
  const { connectionOptions, namespace = USUAL.namespace } = temporalSettings();
  const found = port === USUAL.port && /^(localhost|127\.0\.0\.1):7233$/.test(connectionOptions.address ?? address);
  const inherited = ['HOLDPOINT_CONFIG', 'HOLDPOINT_STORE', 'HOLDPOINT_TASK_QUEUE'].flatMap((name) => {
    const value = process.env[name];
    return value ? [[name, withoutPassword(value)] as const] : [];
  });
  return {
    ...(!found && { TEMPORAL_ADDRESS: address }),
    ...(namespace !== USUAL.namespace && { TEMPORAL_NAMESPACE: USUAL.namespace }),
    ...Object.fromEntries(inherited),
  };
}

export async function dev(session: Session, module: string, flags: DevFlags): Promise<void> {
  const agents = [...(await session.agents(module)).values()];
  const dbFile = resolve(flags.db);
  const portFile = `${dbFile}.port`;
  await refuseSecondServer(portFile);

  // A terminal sends Ctrl-C to the server too, so the worker drains without it. The store records what finishes.
  installRuntime(flags, { connectionWarnings: false });
  // From here on, dying of a signal would leave the server running.
  const stop = session.stopRequested();
  const server = await startDevServer({
    port: flags.port ?? (await ifFree(USUAL.port)),
    ui: true,
    uiPort: flags.uiPort ?? (await ifFree(USUAL.uiPort)),
    dbFile,
    searchAttributes: Object.values(SEARCH_ATTRIBUTES),
  });
  try {
    await writeFile(portFile, String(server.port));
    const temporal = { connection: server.environment.nativeConnection, namespace: USUAL.namespace };
    // No version is current on a new server, so a versioned worker would be given nothing.
    const { workerDeploymentOptions, ...config } = await session.config();
    if (workerDeploymentOptions) session.note('The dev server does not use Worker Versioning.');
    const worker = await createWorker({ ...config, agents, temporal });
    const { address, uiAddress: ui } = server;
    const { about, rows } = describeWorker(worker, agents);
    const env = settingsFor(server);
    const next = [
      ...Object.entries(env).map(([name, value]) => `export ${name}=${shellWord(value)}`),
      session.commandLine('start', agents[0]?.name ?? 'AGENT', '--id', 'task-1', '--input', 'JSON'),
      session.commandLine('status', 'task-1'),
    ];
    const text = [
      'The dev server and its worker are ready. Ctrl-C stops them, and keeps the tasks.',
      indent(facts([['Temporal UI', ui], ['Server', address], ...rows])),
      '\nIn another terminal, in this folder:',
      indent(next.join('\n')),
    ];
    session.announce({ ui, address, ...about, env }, text.join('\n'));
    await serve(session, worker, stop);
  } finally {
    await server.stop();
    await rm(portFile, { force: true });
  }
}
