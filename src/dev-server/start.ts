import { mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { SearchAttributeKey, SearchAttributeType } from '@temporalio/common';
import { TestWorkflowEnvironment } from '@temporalio/testing';
import { findTemporalCli, type TemporalCli } from './find-cli';
import { freePort, LOOPBACK } from './ports';

export interface DevServerOptions {
  /** Defaults to a free port. */
  port?: number;
  /** Whether to serve the Temporal UI. Defaults to true when `uiPort` is given. */
  ui?: boolean;
  /** Defaults to a free port. */
  uiPort?: number;
  /** Keeps workflows in this SQLite file, so that they outlive the server. Without it they are kept in memory. */
  dbFile?: string;
  /** Temporal's dynamic configuration, such as `{ 'limit.historyCount.suggestContinueAsNew': 100 }`. */
  dynamicConfig?: Record<string, unknown>;
  /** How often a second the server may look for new tasks. Its own default of 20 makes every step wait 100 ms. */
  pollRate?: number;
  /** Where the server's own metrics are served, at `/metrics`. */
  metricsPort?: number;
  searchAttributes?: readonly SearchAttributeKey<SearchAttributeType>[];
}

export interface DevServer {
  /** `host:port`, as `TEMPORAL_ADDRESS` takes it. */
  address: string;
  port: number;
  /** The UI's URL, if it is on. It takes about a second more to connect to the server. */
  uiAddress: string | undefined;
  /** Holds a `client` and a `nativeConnection` to the server. Both close when it stops. */
  environment: TestWorkflowEnvironment;
  /** Safe to repeat. Starting again with the same `port` and `dbFile` then restarts the server. */
  stop(this: void): Promise<void>;
}

/** Starts a Temporal dev server on loopback. */
export async function startDevServer(options: DevServerOptions = {}): Promise<DevServer> {
  const { dbFile, pollRate = 1000, searchAttributes = [], ui = options.uiPort !== undefined } = options;
  const dynamicConfig = { 'history.transferProcessorMaxPollRPS': pollRate, ...options.dynamicConfig };
  const cli = await findTemporalCli();
  // The SDK only waits for the port to answer, so it would mistake another server there for the one that it started.
  const port = await freePort(options.port);
  const uiPort = ui ? await freePort(options.uiPort) : undefined;
  if (dbFile) await mkdir(dirname(dbFile), { recursive: true });

  const environment = await TestWorkflowEnvironment.createLocal({
    server: {
      executable: cli.source === 'download' ? { type: 'cached-download' } : { type: 'existing-path', path: cli.path },
      ip: LOOPBACK,
      port,
      ui,
      uiPort,
      dbFilename: dbFile,
      searchAttributes: [...searchAttributes],
      startupTimeout: '60s',
      // The server shares our stdout and stderr, where its banner would spoil `--json` and its logs bury our own.
      log: { format: 'pretty', level: 'never' },
      extraArgs: [
        '--output',
        'none',
        ...(options.metricsPort ? ['--metrics-port', String(options.metricsPort)] : []),
        ...dynamicConfigArguments(dynamicConfig),
      ],
    },
  }).catch((cause: unknown) => {
    throw new Error(explainFailure(cli, cause), { cause });
  });

  let stopped: Promise<void> | undefined;
  return {
    address: environment.address,
    port,
    uiAddress: ui ? `http://${LOOPBACK}:${uiPort}` : undefined,
    environment,
    stop: () => (stopped ??= environment.teardown()),
  };
}

function dynamicConfigArguments(config: Record<string, unknown>): string[] {
  // TEMPORAL_VERSION_CHECK_DISABLED does the same, but under jest `process.env` is a copy that the server never sees.
  return Object.entries({ 'frontend.enableServerVersionCheck': false, ...config }).flatMap(([key, value]) => [
    '--dynamic-config-value',
    `${key}=${JSON.stringify(value)}`,
  ]);
}

function explainFailure(cli: TemporalCli, cause: unknown): string {
  if (cli.source !== 'download') return `The Temporal dev server (${cli.path}) did not start: ${String(cause)}`;
  return [
    'The Temporal CLI is not installed, and could not be fetched.',
    ...(cli.condaFailure ? [`From conda-forge: ${cli.condaFailure}`] : []),
    `By the SDK's download: ${String(cause)}`,
    'Install it with `brew install temporal`, with `conda install -c conda-forge temporalio-cli`, or as',
    'https://docs.temporal.io/cli describes. Then put `temporal` on PATH, or set TEMPORAL_CLI_PATH to it.',
  ].join('\n');
}
