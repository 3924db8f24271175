// A worker's side of a fault. It signals itself, so the signal cannot miss the point that it is counted under.
import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Point, Trap } from './terms';

/** How long the first step to reach an armed point waits there for others. */
const GATHER = 100;

let armed: (Trap & { caught: (() => boolean)[]; sprung?: Promise<void> }) | undefined;

export function say(line: string): void {
  writeSync(1, `${line}\n`);
}

export function takeOrders(): void {
  createInterface({ input: process.stdin })
    .on('line', (line) => (armed = { ...(JSON.parse(line) as Trap), caught: [] }))
    // The conductor is gone.
    .on('close', () => process.kill(process.pid, 'SIGKILL'));
}

function spring({ signal }: Trap, steps: number): void {
  armed = undefined;
  say(`sprung ${steps}`);
  const frozen = Date.now();
  process.kill(process.pid, signal);
  say(`woke ${Date.now() - frozen}`);
}

/** Holds the step here if the point is armed. `isStillThere` is false once the step has timed out and moved on. */
export async function pass(point: Point, isStillThere = () => true): Promise<void> {
  const trap = armed;
  if (trap?.point !== point) return;
  trap.caught.push(isStillThere);
  // A claim's transaction holds a lock, behind which the others would wait in vain.
  if (point === 'while claiming') return spring(trap, 1);
  await (trap.sprung ??= sleep(GATHER).then(() => {
    const steps = trap.caught.splice(0).filter((check) => check()).length;
    trap.sprung = undefined;
    if (steps > 0) spring(trap, steps);
  }));
}
