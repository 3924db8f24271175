// How soon a chain of quick steps stops, by the steps' own account.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { STYLES, witness, type Style } from './agents';
import type { Holdpoint, Plain } from './contestants';
import { reportAlone, timed } from './measure';

const SAMPLES = 10;

export async function stopping({ temporal }: Plain, { start, client }: Holdpoint): Promise<void> {
  /** A task that is some way into its chains, with the time at which each of its steps began. */
  async function underWay(style: Style, lasts: number) {
    const began: number[] = [];
    witness.onStep = () => began.push(Date.now());
    const task = await start({ steps: 900, lasts }, style);
    while (began.length < 3) await sleep(5);
    await sleep(Math.random() * 400);
    return { task, began, workflow: temporal.workflow.getHandle(task.id) };
  }
  async function sampled(measure: string, unit: string, most: number, sample: () => Promise<number>) {
    const samples = [];
    while (samples.length < SAMPLES) samples.push(await sample());
    reportAlone(measure, unit, samples, most);
  }

  for (const style of STYLES) {
    for (const lasts of [0, 20]) {
      await sampled(
        `Steps of ${lasts} ms that begin after Temporal has taken a pause signal (${style})`,
        'steps',
        1,
        async () => {
          const { task, began, workflow } = await underWay(style, lasts);
          await workflow.signal('pause');
          const before = began.length;
          await task.settled();
          const trail = (await client.records.trail(task.id)).map(({ type }) => type);
          if (trail.lastIndexOf('claimed') > trail.indexOf('held'))
            throw new Error('A step was admitted under a hold.');
          return began.length - before;
        },
      );
    }
    await sampled(`From a terminate until the last step begins (${style})`, 'ms', 1000, async () => {
      const { began, workflow } = await underWay(style, 5);
      const sent = Date.now();
      await workflow.terminate();
      await sleep(1500);
      return Math.max((began.at(-1) ?? 0) - sent, 0);
    });
    await sampled(`From a pause whose deadline is now until the step's abort (${style})`, 'ms', 1000, async () => {
      const running = new Promise<{ signal: AbortSignal }>((resolve) => (witness.onStep = resolve));
      const task = await start({ steps: 1, lasts: 50_000 }, style);
      const { signal } = await running;
      await sleep(Math.random() * 250);
      const [took] = await Promise.all([timed(() => once(signal, 'abort')), task.pause({ deadline: 0 })]);
      return took;
    });
  }
}
