import type { Command } from 'commander';
import { action } from '../session';

export function register(program: Command): void {
  program
    .command('setup')
    .description('create or upgrade the store, and register the search attributes')
    .action(action((session) => (require('../setup') as typeof import('../setup')).setup(session)));

  program
    .command('check <module>')
    .description('before a deploy, say which live tasks the new code could not resume')
    .action(
      action((session, module: string) => (require('../check') as typeof import('../check')).check(session, module)),
    );

  program
    .command('doctor')
    .description('check the server, the store, the workers and the search attributes')
    .action(action((session) => (require('../doctor') as typeof import('../doctor')).doctor(session)));
}
