import { setImmediate as nextTurn } from 'node:timers/promises';

/** The short waits of the replays under way. The in-memory runner's clock must not move until they are over. */
export const briefWaits = new Set<Promise<unknown>>();

export async function briefly(wait: Promise<unknown>): Promise<void> {
  briefWaits.add(wait);
  await wait;
  briefWaits.delete(wait);
}

/** Turns of the event loop. A function that is kept in memory takes two to hear of a step and ask for the next. */
const MOMENT = 3;

/** What `work` gives, if it waits for no timer and no I/O. */
export async function aMoment<T>(work: Promise<T>): Promise<T | undefined> {
  let isOver = false as boolean;
  async function pass(): Promise<undefined> {
    for (let turns = 0; turns < MOMENT && !isOver; turns++) await nextTurn();
  }
  return Promise.race([work, pass()]).finally(() => (isOver = true));
}
