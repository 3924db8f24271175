import { setTimeout as sleep } from 'node:timers/promises';
import type { Call } from './channel';
import type { Member } from './family';
import type { Run } from './run';

function isAlone(call: Call, family: Member[]): boolean {
  return family.every(({ checkpoint: { task, seal, running = [] } }) =>
    call.task.startsWith(task) ? running.every((step) => task === call.task && step === call.step) : seal !== undefined,
  );
}

/** Kills the worker while the call is held, so that the call never reports back. */
export async function killWorker(run: Run, call: Call): Promise<void> {
  // Steps beside this one drain first. Killed at a point that nobody chose, they could not be resolved truthfully.
  const inCompany = (await run.readFamily()).some(({ checkpoint }) => checkpoint.pending.length > 1);
  if (inCompany) {
    await run.task.pause({ by: 'rehearsal', wait: false });
    while (!isAlone(call, await run.readFamily())) await sleep(50);
  }
  await run.replaceWorker('kill');
  // This tells Temporal what the heartbeat timeout would, without the wait. If that has passed, there is nothing to tell.
  await run.rehearsal.stage.temporal.activity
    .fail(call.token, new Error('The rehearsal killed its worker.'))
    .catch(() => undefined);
  if (inCompany) await run.task.resume({ by: 'rehearsal' });
}
