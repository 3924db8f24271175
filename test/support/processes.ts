import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { join, resolve } from 'node:path';
import type { Writable } from 'node:stream';

export const projectRoot = join(__dirname, '..', '..');

/** With `--require`, lets Node run the project's TypeScript. */
export const sourceLoader = join(__dirname, 'from-source.js');

export interface SpawnOptions {
  /** Added to this process's environment. `undefined` removes a variable. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Written to stdin, which is then closed. Without it, stdin stays open. */
  input?: string | Buffer;
  nodeArgs?: string[];
  /** In a process group of its own, as a terminal would start it. */
  detached?: boolean;
  /** Another Node than this one. */
  node?: string;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

export interface Spawned {
  /** The Node process that runs the entry. There is no wrapper between. */
  pid: number;
  stdin: Writable;
  /** Settles once the process has ended and its output is read. */
  exited: Promise<Exit>;
  stdout(): string;
  stderr(): string;
  /** The first matching line of stdout or stderr, past or future. Rejects, with all output, on exit or timeout. */
  waitForLine(pattern: string | RegExp, timeoutMs?: number): Promise<string>;
  signal(signal: NodeJS.Signals): void;
  /** Sends the signal and waits for the exit. */
  stop(signal?: NodeJS.Signals): Promise<Exit>;
}

const running = new Set<Spawned>();

/** Runs a TypeScript file from source. A relative `entry` is taken from the project's root. */
export function spawnEntry(entry: string, args: string[] = [], options: SpawnOptions = {}): Spawned {
  const nodeArgs = [...(options.nodeArgs ?? []), '--require', sourceLoader];
  const child = spawn(options.node ?? process.execPath, [...nodeArgs, resolve(projectRoot, entry), ...args], {
    cwd: options.cwd ?? projectRoot,
    detached: options.detached,
    // tsx looks for the tsconfig in the working folder, and without its paths `holdpoint` would resolve to dist.
    env: { ...process.env, TSX_TSCONFIG_PATH: join(projectRoot, 'tsconfig.json'), ...options.env },
  });
  // A process may exit without reading its input. Its exit code says more than the broken pipe would.
  child.stdin.on('error', () => undefined);
  if (options.input !== undefined) child.stdin.end(options.input);

  const output = { stdout: '', stderr: '' };
  const changes = new EventEmitter().setMaxListeners(0);
  let ended = false;
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text: string) => {
      output[stream] += text;
      changes.emit('change');
    });
  }
  // A killed process can leave a child of its own holding the pipes open, and then 'close' would never come.
  child.once('exit', () => {
    const abandon = setTimeout(() => [child.stdout, child.stderr].forEach((stream) => stream.destroy()), 5000);
    child.once('close', () => clearTimeout(abandon));
  });
  const exited = once(child, 'close').then(([code, signal]): Exit => {
    ended = true;
    running.delete(spawned);
    changes.emit('change');
    return { code, signal, ...output };
  });

  const wholeLines = (text: string) => text.split(/\r?\n/).slice(0, ended ? undefined : -1);

  async function waitForLine(pattern: string | RegExp, timeoutMs = 120_000): Promise<string> {
    const matches = (line: string) =>
      typeof pattern === 'string' ? line.includes(pattern) : line.search(pattern) >= 0;
    const timeout = AbortSignal.timeout(timeoutMs);
    for (;;) {
      const line = [output.stdout, output.stderr].flatMap(wholeLines).find(matches);
      if (line !== undefined) return line;
      if (ended || timeout.aborted) {
        const what = ended ? 'exited' : `ran for ${timeoutMs} ms`;
        throw new Error(`${entry} ${what} without printing ${String(pattern)}:\n${output.stdout}${output.stderr}`);
      }
      await once(changes, 'change', { signal: timeout }).catch(() => undefined);
    }
  }

  const spawned: Spawned = {
    pid: child.pid!,
    stdin: child.stdin,
    exited,
    stdout: () => output.stdout,
    stderr: () => output.stderr,
    waitForLine,
    signal: (signal) => void child.kill(signal),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
  };
  running.add(spawned);
  return spawned;
}

/** Runs a TypeScript file to its end, with stdin closed. */
export function runEntry(entry: string, args: string[] = [], options: SpawnOptions = {}): Promise<Exit> {
  return spawnEntry(entry, args, { input: '', ...options }).exited;
}

/** Ends every process spawned here that still runs. Jest calls this after each test file. */
export async function stopProcesses(graceMs = 3000): Promise<void> {
  await Promise.all(
    [...running].map(async (spawned) => {
      // SIGTERM comes first so that a process can stop servers of its own, which SIGKILL would orphan.
      const force = setTimeout(() => spawned.signal('SIGKILL'), graceMs);
      await spawned.stop();
      clearTimeout(force);
    }),
  );
}
