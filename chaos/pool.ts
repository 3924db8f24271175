import { setTimeout as sleep } from 'node:timers/promises';
import { spawnEntry, type Spawned } from '../test/support/processes';
import type { Trap } from './terms';
import type { WorkerSettings } from './worker';

const SIZE = 2;
/** The SDK cuts off workflow code that seems to have run for 5 s, as it does after a freeze, and Node does not survive that. */
const CUT_OFF = 'async hook stack has become corrupted';

/** Worker processes, each replaced when it is killed. */
export class Pool {
  /** What workers printed before they ended by themselves, which none should. */
  readonly crashes: string[] = [];
  private readonly workers: Promise<Spawned>[];
  private readonly expected = new Set<Spawned>();
  private readonly frozen = new Set<Spawned>();
  private readonly spawned: Spawned[] = [];

  constructor(private readonly settings: WorkerSettings) {
    this.workers = Array.from({ length: SIZE }, (_, slot) => this.spawn(slot));
  }

  private spawn(slot: number): Promise<Spawned> {
    const worker = spawnEntry('chaos/worker.ts', [JSON.stringify(this.settings)]);
    this.spawned.push(worker);
    const ready = worker.waitForLine('ready', 300_000).then(() => worker);
    ready.catch(() => undefined);
    void worker.exited.then(({ code, signal, stderr }) => {
      if (this.expected.has(worker)) return;
      const cutOff = this.frozen.has(worker) && stderr.includes(CUT_OFF);
      if (signal !== 'SIGKILL' && !cutOff) this.crashes.push(`ended with ${signal ?? code}: ${stderr.slice(-2000)}`);
      this.workers[slot] = this.spawn(slot);
    });
    return ready;
  }

  async ready(): Promise<void> {
    await Promise.all(this.workers);
  }

  /**
   * Sets a trap in the worker that `pick` (from 0 to 1) chooses, and waits until it has died, or has been frozen for
   * `freeze` milliseconds and woken. Gives the number of steps that were at the trap's point.
   */
  async strike(trap: Trap, pick: number, freeze: number, onSprung: () => void): Promise<number> {
    const worker = await this.workers[Math.floor(pick * SIZE)]!;
    const seen = worker.stdout().length;
    const heard = (word: string) =>
      Number(new RegExp(`^${word} (\\d+)\\n`, 'm').exec(worker.stdout().slice(seen))?.[1]);
    let dead = false;
    void worker.exited.then(() => (dead = true));
    if (trap.signal === 'SIGSTOP') this.frozen.add(worker);
    worker.stdin.write(`${JSON.stringify(trap)}\n`);
    while (!dead && Number.isNaN(heard('sprung'))) await sleep(20);
    onSprung();

    if (trap.signal === 'SIGKILL') await worker.exited;
    else await sleep(freeze);
    // Again and again, since a starved worker may not have stopped yet.
    for (; !dead && Number.isNaN(heard('woke')); await sleep(50)) worker.signal('SIGCONT');
    const injected = dead || heard('woke') >= freeze / 2;
    return (injected && heard('sprung')) || 0;
  }

  async stop(): Promise<void> {
    for (const worker of this.spawned) this.expected.add(worker);
    await Promise.all(this.spawned.map((worker) => worker.stop('SIGKILL')));
  }
}
