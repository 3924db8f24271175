import { userInfo } from 'node:os';
import type { Command } from 'commander';
import type { Agent } from '../agent/agent';
import type { HoldpointClient } from '../client';
import type { Link } from '../client/link';
import type { Config } from '../protocol/config';
import { shellWord, visible } from '../present/text';
import { UsageError } from './exit';

export interface GlobalOptions {
  json?: boolean;
  by?: string;
  config?: string;
  store?: string;
  taskQueue?: string;
  envFile?: string[];
}

export function withoutPassword(store: string): string {
  return store.replace(/^(\w+:\/\/[^:/]*):.*@/, '$1@').replace(/([?&]\w*password=)[^&]*/g, '$1');
}

/** Sends to stderr what a user's module prints as it loads, as dotenv does, which would spoil a piped checkpoint. */
async function keepingStdout<T>(load: () => Promise<T>): Promise<T> {
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  try {
    return await load();
  } finally {
    process.stdout.write = write;
  }
}

/** One run of one command. What it needs is loaded and opened on first use, and closed when it ends. */
export class Session {
  readonly json: boolean;
  private configuration?: Promise<Config>;
  private linking?: Promise<Link>;

  constructor(readonly options: GlobalOptions) {
    this.json = options.json ?? false;
  }

  /** Who gives the command. */
  get by(): string {
    if (this.options.by !== undefined) return this.options.by;
    try {
      return userInfo().username;
    } catch {
      // A container may run as a user that has no name.
      const name = process.env.USER ?? process.env.LOGNAME;
      if (name) return name;
      throw new UsageError('This system user has no name. Say who you are with --by.');
    }
  }

  /** The configuration module, with the flags laid over it. */
  config(): Promise<Config> {
    const { loadConfig } = require('../load/config') as typeof import('../load/config');
    const { config, store, taskQueue } = this.options;
    return (this.configuration ??= keepingStdout(() => loadConfig(config)).then((loaded) => {
      return { ...loaded, store: store ?? loaded.store, taskQueue: taskQueue ?? loaded.taskQueue };
    }));
  }

  /** The Temporal connection and the store beneath the client. */
  link(): Promise<Link> {
    const { Link } = require('../client/link') as typeof import('../client/link');
    return (this.linking ??= this.config().then((config) => new Link(config)));
  }

  async client(): Promise<HoldpointClient> {
    const { clientOn } = require('../client/client') as typeof import('../client/client');
    return clientOn(await this.link());
  }

  async agents(path: string): Promise<Map<string, Agent>> {
    // First, since it may set the environment that the agents read.
    await this.config();
    const { loadAgents } = require('../load/agents') as typeof import('../load/agents');
    return keepingStdout(() => loadAgents(path));
  }

  /** Writes the command's outcome to stdout: `value` under `--json`, and otherwise `text`, if there is one. */
  print(value: unknown, text?: string | (() => string)): void {
    const readable = this.json ? undefined : typeof text === 'function' ? text() : text;
    process.stdout.write(`${visible(readable ?? JSON.stringify(value ?? null, null, 2))}\n`);
  }

  /** Like `print`, for a command that goes on running. Its JSON is one line, so a script knows when it has all of it. */
  announce(value: unknown, text: string): void {
    process.stdout.write(`${visible(this.json ? JSON.stringify(value) : text)}\n`);
  }

  /** Writes progress or a warning to stderr, which leaves stdout to the outcome. */
  note(text: string): void {
    process.stderr.write(`${visible(text)}\n`);
  }

  /** A command to show, with the flags that make it reach the same tasks as this one. */
  commandLine(...words: string[]): string {
    const { config, store, taskQueue, envFile = [] } = this.options;
    const flags = { '--config': config, '--store': store && withoutPassword(store), '--task-queue': taskQueue };
    const given = Object.entries(flags).flatMap(([flag, value]) => (value === undefined ? [] : [flag, value]));
    given.push(...envFile.flatMap((file) => ['--env-file', file]));
    const end = words.includes('--') ? words.indexOf('--') : words.length;
    return ['holdpoint', ...words.toSpliced(end, 0, ...given)].map(shellWord).join(' ');
  }

  /** A command about one task, budget or fleet hold, whose name may look like a flag. */
  commandFor(command: string, name: string, ...flags: string[]): string {
    return this.commandLine(
      ...command.split(' '),
      ...(name.startsWith('-') ? [...flags, '--', name] : [name, ...flags]),
    );
  }

  /** Resolves at SIGINT or SIGTERM, for a command that serves until then. A second one ends the process. */
  stopRequested(): Promise<NodeJS.Signals> {
    const signals = ['SIGINT', 'SIGTERM'] as const;
    return new Promise((resolve) => {
      const stop = (signal: NodeJS.Signals) => {
        // Ctrl-C arrives twice under npm and npx, from the terminal and from them.
        setTimeout(() => signals.forEach((name) => process.off(name, stop)), 1000).unref();
        resolve(signal);
      };
      for (const name of signals) process.on(name, stop);
    });
  }

  async close(): Promise<void> {
    await (await this.linking?.catch(() => undefined))?.close();
  }
}

/** Makes a commander action of a handler, which gets the session, the command's arguments and then its options. */
export function action<Args extends unknown[]>(handler: (session: Session, ...args: Args) => Promise<void>) {
  return async function (this: Command, ...args: unknown[]): Promise<void> {
    const session = new Session(this.optsWithGlobals<GlobalOptions>());
    try {
      await handler(session, ...(args as Args));
    } finally {
      await session.close();
    }
  };
}
