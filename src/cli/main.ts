#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import * as budget from './commands/budget';
import * as reviewConsole from './commands/console';
import * as deploy from './commands/deploy';
import * as fleet from './commands/fleet';
import * as records from './commands/records';
import * as rehearse from './commands/rehearse';
import * as serve from './commands/serve';
import * as steer from './commands/steer';
import * as tasks from './commands/tasks';
import { loadEnvFiles } from './env-file';
import { exit, EXIT, report, UsageError } from './exit';
import { nonEmpty } from './flags';
import type { GlobalOptions } from './session';

const { version } = require('../../package.json') as { version: string };

/** Commander would keep the last of two values, and `--request a --request b` would look as if it had answered both. */
function refuseRepeats(command: Command): void {
  for (const option of command.options) {
    let seen = false;
    let before: unknown;
    command.on(`option:${option.name()}`, () => {
      const value: unknown = command.getOptionValue(option.attributeName());
      if (seen && !Array.isArray(value) && value !== before)
        throw new UsageError(`${option.long} is given more than once.`);
      [seen, before] = [true, value];
    });
  }
  command.commands.forEach(refuseRepeats);
}

function createProgram(): Command {
  const program = new Command('holdpoint')
    .description('Graceful pause for AI agents, on Temporal.')
    .version(version)
    .option('--json', 'print JSON')
    .option('--by <name>', "who gives the command (default: the system's user name)", nonEmpty)
    .option('--config <module>', 'the configuration module (default: HOLDPOINT_CONFIG, holdpoint.config.*)', nonEmpty)
    .option('--store <location>', 'a SQLite path or a PostgreSQL URL (default: HOLDPOINT_STORE)', nonEmpty)
    .option('--task-queue <name>', "the workers' task queue (default: HOLDPOINT_TASK_QUEUE, holdpoint)", nonEmpty)
    .option(
      '--env-file <file>',
      'set variables that are not set from this file; repeatable',
      (file, files: string[] = []) => [...files, file],
    )
    .hook('preAction', (command) => loadEnvFiles(command.opts<GlobalOptions>().envFile))
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: () => undefined })
    .exitOverride();
  const groups = {
    'Run your agents:': [serve.register],
    'Start and follow tasks:': [tasks.register],
    'Steer a task:': [steer.register],
    'Answer what a task asks:': [steer.registerAnswers, reviewConsole.register],
    'Hold many tasks, and limit spending:': [fleet.register, budget.register],
    'Prepare and check a deployment:': [rehearse.register, deploy.register],
    'Look into the records, and prune them:': [records.register],
  };
  for (const [heading, registers] of Object.entries(groups)) {
    program.commandsGroup(heading);
    for (const register of registers) register(program);
  }
  program.commandsGroup('Get help:').helpCommand(true);
  refuseRepeats(program);
  return program;
}

async function main(): Promise<number> {
  // The reader has all that it wants, as with `| head`.
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EPIPE') process.exit(EXIT.failed);
    });
  }
  const program = createProgram();
  try {
    await program.parseAsync();
    return Number(process.exitCode ?? EXIT.done);
  } catch (error) {
    const json = program.opts<GlobalOptions>().json ?? false;
    if (!(error instanceof CommanderError)) return report(error, json);
    if (error.exitCode === 0) return EXIT.done;
    if (error.code === 'commander.help') return EXIT.usage;
    const problem = error.message.replace(/^error: /, '');
    return report(new UsageError(`${problem}\nAdd --help to see what the command takes.`), json);
  }
}

void main().then(exit);
