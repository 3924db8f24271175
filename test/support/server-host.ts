// Runs the shared servers, and stops them when stdin closes. Being a process of its own, it cleans up even after jest
// is killed, and it keeps Temporal's runtime, which swallows Ctrl-C, out of jest's main process.
import { startDevServer } from '../../src/dev-server';
import { startPostgres } from './postgres';

interface Started {
  env: Record<string, string | undefined>;
  stop(): Promise<void>;
}

const servers: Record<string, () => Promise<Started>> = {
  async postgres() {
    const server = await startPostgres({ settings: { fsync: 'off', full_page_writes: 'off' } });
    return { env: { HOLDPOINT_TEST_POSTGRES: server.url }, stop: () => server.stop() };
  },
  async temporal() {
    const { address, uiAddress, stop } = await startDevServer({ ui: true });
    return { env: { HOLDPOINT_TEST_TEMPORAL: address, HOLDPOINT_TEST_UI: uiAddress, TEMPORAL_ADDRESS: address }, stop };
  },
};

async function main(names: string[]): Promise<void> {
  const dismissed = new Promise((resolve) => {
    process.stdin.on('close', resolve).resume();
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, resolve);
  });
  // If jest dies early, a write to its pipes must not end this process before the servers are stopped.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

  const outcomes = await Promise.allSettled(
    names.map(async (name) => {
      const start = servers[name];
      if (!start)
        throw new Error(`HOLDPOINT_TEST_SERVERS is "temporal,postgres", one of them or "none", not "${name}".`);
      return start();
    }),
  );
  const started = outcomes.filter((outcome) => outcome.status === 'fulfilled').map(({ value }) => value);
  const failures = outcomes.filter((outcome) => outcome.status === 'rejected');

  for (const { reason } of failures) console.error(reason);
  if (failures.length === 0) {
    console.log(JSON.stringify(Object.assign({}, ...started.map(({ env }) => env))));
    await dismissed;
  }
  await Promise.all(started.map((server) => server.stop()));
  process.exit(failures.length === 0 ? 0 : 1);
}

void main(process.argv.slice(2));
