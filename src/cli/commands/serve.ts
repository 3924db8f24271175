import { Option, type Command } from 'commander';
import type { DevFlags } from '../dev';
import { nonEmpty, port } from '../flags';
import { action } from '../session';
import type { WorkerFlags } from '../worker';

const logLevel = () =>
  new Option('--log-level <level>', "how much of Temporal's log goes to stderr")
    .choices(['debug', 'info', 'warn', 'error'])
    .default('warn');

export function register(program: Command): void {
  program
    .command('dev <module>')
    .description('run a Temporal dev server that keeps its data, its UI, and a worker')
    .option('--port <port>', "the server's port (default: 7233 if it is free, or else any)", port)
    .option('--ui-port <port>', "the UI's port (default: 8233 if it is free, or else any)", port)
    .option('--db <file>', 'where the server keeps its workflows', nonEmpty, '.holdpoint/temporal.db')
    .addOption(logLevel())
    .action(
      action((session, module: string, flags: DevFlags) =>
        (require('../dev') as typeof import('../dev')).dev(session, module, flags),
      ),
    );

  program
    .command('worker <module>')
    .description('serve every agent that the module exports; SIGTERM drains')
    .addOption(logLevel())
    .action(
      action((session, module: string, flags: WorkerFlags) =>
        (require('../worker') as typeof import('../worker')).worker(session, module, flags),
      ),
    );
}
