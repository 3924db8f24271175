import { openConnections } from '../agent/connections';
import type { WorkerRecord } from '../store/records';

const EVERY = 15_000;

/** Gives the latest health of this process's connections, and has them tried again when that is due. It never waits. */
export function watchConnections(): () => WorkerRecord['connections'] {
  let latest: WorkerRecord['connections'];
  let due = 0;
  async function check(): Promise<void> {
    due = Infinity;
    latest = await Promise.all(
      [...openConnections].map(async (one) => ({ name: one.name, problem: (await one.health()).problem })),
    );
    due = latest.some(({ problem }) => problem) ? 0 : Date.now() + EVERY;
  }
  return () => {
    if (Date.now() >= due) void check();
    return latest?.length ? latest : undefined;
  };
}
