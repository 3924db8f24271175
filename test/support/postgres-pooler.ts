import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { nobody } from '../../examples/services/postgres';
import { isRoot } from '../../examples/services/postgres-programs';
import { freePort, LOOPBACK } from '../../src/dev-server/ports';
import { findProgram, pathFolders } from '../../src/dev-server/programs';
import { onEnd, scratchFolder } from './rig';

const program = findProgram('pgbouncer', [...pathFolders(process.env), '/usr/sbin']);

/** Skipped where PgBouncer is not installed, except in CI. */
export const pooledTest = program || process.env.CI ? test : test.skip;

/** Puts PgBouncer, in transaction mode, before a database until the test ends, and gives the URL that leads through it. */
export async function startPooler(databaseUrl: string): Promise<string> {
  if (!program) throw new Error('This test needs PgBouncer: `apt-get install pgbouncer`, or `brew install pgbouncer`.');
  const url = new URL(databaseUrl);
  const [folder, port] = [scratchFolder(), await freePort()];
  const settings = `
[databases]
* = host=${url.hostname} port=${url.port} user=${url.username} password=${url.password}
[pgbouncer]
listen_addr = ${LOOPBACK}
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`;
  writeFileSync(join(folder, 'pgbouncer.ini'), settings);
  // It refuses to run as root.
  const account = isRoot ? nobody() : undefined;
  if (account) chownSync(folder, account.uid, account.gid);
  const child = spawn(program, ['pgbouncer.ini'], { cwd: folder, stdio: ['ignore', 'ignore', 'pipe'], ...account });
  const exited = once(child, 'exit');
  onEnd(() => (child.kill('SIGKILL'), exited));

  await new Promise<void>((resolve, reject) => {
    let last = '';
    createInterface(child.stderr).on('line', (line) => (last = line).includes('process up') && resolve());
    exited.then(() => reject(new Error(`PgBouncer did not start: ${last}`)), reject);
  });
  url.port = String(port);
  return url.href;
}
