import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { JSONRPCMessage, Transport } from '@modelcontextprotocol/client';
import { NotApplied } from '../agent/errors';

export interface Program {
  command: string;
  args?: string[];
  env?: Record<string, string>;
  cwd?: string;
}

/** How long a server has to end by itself, and again after it is asked to. */
const GRACE = 2000;

/** The SDK's own transport leaves the server in the worker's process group, where Ctrl-C ends it in the middle of an effect. */
export class DetachedStdio implements Transport {
  onmessage?: Transport['onmessage'];
  onclose?: () => void;
  /** The SDK knows a stdio transport by these two. */
  readonly stderr = null;
  pid?: number;
  private child?: ChildProcess;
  private ended?: Promise<unknown>;
  private written: Promise<unknown> = Promise.resolve();

  constructor(private readonly program: Program) {}

  async start(): Promise<void> {
    const { command, args = [], env, cwd } = this.program;
    const child = spawn(command, args, {
      env,
      cwd,
      detached: true,
      windowsHide: true,
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    await once(child, 'spawn');
    [this.child, this.pid] = [child, child.pid];
    const stop = () => this.kill('SIGTERM');
    process.once('exit', stop);
    // The server's own child processes would keep its output open, and `close` would never fire.
    child.once('exit', () => this.kill('SIGKILL'));
    this.ended = once(child, 'close').then(() => {
      process.off('exit', stop);
      this.pid = undefined;
      this.onclose?.();
    });
    child.stdin.on('error', () => undefined);
    createInterface(child.stdout).on('line', (line) => this.receive(line));
    // A command that only loads the agents must still end. A request's timer keeps the process alive for its answer.
    for (const handle of [child, child.stdin as Socket, child.stdout as Socket]) handle.unref();
  }

  /** One at a time: Node would join queued writes, and fail them all though the server had read some. */
  send(message: JSONRPCMessage): Promise<void> {
    const write = () =>
      new Promise<void>((resolve, reject) => {
        // A server acts only on a whole line, so a failed write means that nothing ran.
        this.child?.stdin?.write(`${JSON.stringify(message)}\n`, (cause) =>
          cause ? reject(new NotApplied('The MCP server has stopped, so nothing was sent.', { cause })) : resolve(),
        );
      });
    return (this.written = this.written.then(write, write));
  }

  async close(): Promise<void> {
    this.child?.stdin?.end();
    const timers = (['SIGTERM', 'SIGKILL'] as const).map((signal, n) =>
      setTimeout(() => this.kill(signal), (n + 1) * GRACE),
    );
    await this.ended;
    timers.forEach(clearTimeout);
  }

  private receive(line: string): void {
    let message;
    try {
      message = JSON.parse(line) as Partial<JSONRPCMessage> | null;
    } catch {
      // Some servers log to their standard output.
    }
    if (message?.jsonrpc) this.onmessage?.(message as JSONRPCMessage);
  }

  private kill(signal: NodeJS.Signals): void {
    try {
      if (this.pid) process.kill(-this.pid, signal);
    } catch {
      this.child?.kill(signal);
    }
  }
}
