import { setTimeout as sleep } from 'node:timers/promises';
import { STYLES, witness, type Style } from './agents';
import type { Holdpoint, Plain } from './contestants';
import { alternate, report, timed } from './measure';

const SAMPLES = 30;
const BURST = 40;

async function parked({ start }: Holdpoint, style: Style) {
  const task = await start({ steps: 0, park: true }, style);
  for await (const { type } of task.events()) if (type === 'turn-ended') break;
  return task;
}

/** With no `rest`, a sample is taken straight after its own setup, and waits behind the server's rationed background work. */
export async function latency(plain: Plain, holdpoint: Holdpoint, rest: number): Promise<void> {
  const idle = await plain.start('idle');
  const update = () => sleep(rest).then(() => timed(() => idle.executeUpdate('ping')));
  for (const style of STYLES) {
    const pause = async () => {
      const task = await parked(holdpoint, style);
      await sleep(rest);
      return timed(() => task.pause());
    };
    const approve = async () => {
      const task = await holdpoint.start({ tool: 'gated', steps: 1 }, style);
      const request = (await task.settled()).pending[0]?.approval?.request ?? '';
      await sleep(rest);
      const started = new Promise((resolve) => (witness.onStep = resolve));
      const [took] = await Promise.all([timed(() => started), task.approve(request, { by: 'reviewer' })]);
      return task.result().then(() => took);
    };
    for (const [measure, ours] of [
      ['Pause of an idle task until sealed', pause],
      ['Approval until the effect starts', approve],
    ] as const)
      report(`${measure}, against an update (${style})`, 'ms', ...(await alternate(SAMPLES, ours, update)), {
        most: 3,
      });
  }
}

export async function burst(holdpoint: Holdpoint, rounds: number): Promise<void> {
  for (const style of STYLES) {
    const commands = (atOnce: boolean) => async () => {
      const task = await parked(holdpoint, style);
      const sends = Array.from({ length: BURST }, (_, n) => () => task.budget({ steps: 1000 + n }));
      return timed(async () => {
        if (atOnce) await Promise.all(sends.map((send) => send()));
        else for (const send of sends) await send();
      });
    };
    const samples = await alternate(rounds, commands(true), commands(false));
    report(`${BURST} commands to one task (${style})`, 'ms', ...samples, { most: 1 }, ['at once', 'one after another']);
  }
}
