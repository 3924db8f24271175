import { setTimeout as sleep } from 'node:timers/promises';
import { nextRow } from '../client/events/feed';
import type { Link } from '../client/link';
import { digest } from '../protocol/digest';
import { familyOf } from '../store/tasks';
import { isIndexed } from './inbox';
import type { Reach } from './reach';
import { sharedReading } from './shared-reading';

// A page asks to be answered when its view may have changed. A mark stands for the view as the page last knew it.

/** In milliseconds: how long one question is kept open, and how often the index of what waits is looked at. */
const [PATIENCE, EVERY] = [20_000, 500];

/** With no events or index to go by, each mark differs, and the page falls back on asking every few seconds. */
const unknown = (signal: AbortSignal) => sleep(2000, undefined, { signal }).then(() => String(Date.now()));

export async function taskChange(link: Link, id: string, mark: string, signal: AbortSignal): Promise<string> {
  const store = await link.store();
  const latest = () => store.read(async (db) => ((await isIndexed(db)) ? db.positions.last(familyOf(id)) : undefined));
  const patience = AbortSignal.timeout(PATIENCE);
  let row = await latest();
  while (String(row) === mark && row !== undefined && !patience.aborted) {
    // For a task that has ended, `nextRow` resolves with no new row, so the sleep paces this loop.
    await Promise.all([
      nextRow(link, familyOf(id), row, AbortSignal.any([signal, patience])),
      sleep(EVERY, undefined, { signal }),
    ]);
    row = await latest();
  }
  return row === undefined ? unknown(signal) : String(row);
}

const latestMarks = new WeakMap<Link, Map<string, Promise<string | undefined>>>();

/** One reading serves everyone with the same scopes for a moment. */
function inboxMark(link: Link, { scopes }: Reach): Promise<string | undefined> {
  const marks = latestMarks.get(link) ?? new Map<string, Promise<string | undefined>>();
  latestMarks.set(link, marks);
  const read = async () =>
    (await link.store()).read(async (db) => ((await isIndexed(db)) ? digest(await db.tally(scopes)) : undefined));
  return sharedReading(marks, JSON.stringify([scopes]), EVERY / 2, read);
}

export async function inboxChange(link: Link, reach: Reach, mark: string, signal: AbortSignal): Promise<string> {
  for (const giveUp = Date.now() + PATIENCE; ; await sleep(EVERY, undefined, { signal })) {
    const latest = await inboxMark(link, reach);
    if (latest !== mark || Date.now() > giveUp) return latest ?? unknown(signal);
  }
}
