import { execFile, execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chown, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, LOOPBACK } from '../../src/dev-server/ports';
import { findPostgres, isRoot } from './postgres-programs';

export interface Postgres {
  /** The `postgres` database, as a superuser. It stays the same across restarts. */
  url: string;
  port: number;
  /** Begins an outage, keeping the data. With `crash`, the next start has to recover from the log. */
  interrupt(options?: { crash?: boolean }): Promise<void>;
  /** Brings the server back on the same port, interrupting it first if it runs. */
  restart(options?: { crash?: boolean }): Promise<void>;
  /** Stops the server for good and deletes its data. Safe to repeat. */
  stop(): Promise<void>;
}

type Account = { uid: number; gid: number } | undefined;

/** Starts a throwaway PostgreSQL on loopback. Commits are durable unless `settings` says otherwise. */
export async function startPostgres(options: { settings?: Record<string, string | number> } = {}): Promise<Postgres> {
  const programs = await findPostgres();
  const account = isRoot ? nobody() : undefined;
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-postgres-'));
  const password = randomUUID();
  const port = await freePort();
  const settings = {
    listen_addresses: LOOPBACK,
    port,
    unix_socket_directories: '',
    max_connections: 300,
    ...options.settings,
  };
  let halt: ((signal: NodeJS.Signals) => Promise<void>) | undefined;

  const server: Postgres = {
    url: `postgres://postgres:${password}@${LOOPBACK}:${port}/postgres`,
    port,
    async interrupt({ crash = false } = {}) {
      await halt?.(crash ? 'SIGQUIT' : 'SIGINT');
    },
    async restart(how) {
      await server.interrupt(how);
      halt = await launch(programs, folder, settings, account);
    },
    async stop() {
      await server.interrupt({ crash: true });
      await rm(folder, { recursive: true, force: true });
    },
  };

  try {
    await createCluster(programs, folder, password, account);
    await server.restart();
  } catch (error) {
    await server.stop();
    throw error;
  }
  return server;
}

export function nobody(): Account {
  const id = (flag: string) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

async function createCluster(programs: string, folder: string, password: string, account: Account): Promise<void> {
  await writeFile(join(folder, 'password'), password);
  if (account) {
    for (const path of [folder, join(folder, 'password')]) await chown(path, account.uid, account.gid);
  }
  const access = ['--username=postgres', '--auth=scram-sha-256', '--pwfile=password'];
  const args = ['--pgdata=data', '--encoding=UTF8', '--locale=C', '--no-sync', ...access];
  await promisify(execFile)(join(programs, 'initdb'), args, { cwd: folder, ...account });
}

async function launch(programs: string, folder: string, settings: Record<string, string | number>, account: Account) {
  const args = Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
  const child = spawn(join(programs, 'postgres'), ['-D', 'data', ...args], {
    cwd: folder,
    stdio: ['ignore', 'ignore', 'pipe'],
    ...account,
  });
  const exited = once(child, 'exit');

  await new Promise<void>((resolve, reject) => {
    let log = '';
    child.stderr.setEncoding('utf8').on('data', function watch(text: string) {
      log += text;
      if (!log.includes('ready to accept connections')) return;
      // The pipe must keep draining, or the server blocks once it is full.
      child.stderr.off('data', watch).resume();
      resolve();
    });
    exited.then(() => reject(new Error(`PostgreSQL did not start:\n${log}`)), reject);
  });

  return async (signal: NodeJS.Signals) => {
    child.kill(signal);
    await exited;
  };
}
