import { setTimeout as sleep } from 'node:timers/promises';
import type { Link } from '../link';

/** In milliseconds: how often the store is asked for a reader that has had an event lately, and for one that has not. */
const POLL = { lively: 20, idle: 250 };
const LATELY = 5000;

interface Waiter {
  family: string;
  row: number;
  since: number;
  wake: () => void;
}

/** One question to the store for all of a client's waiting readers. */
class Feed {
  private readonly waiters = new Set<Waiter>();
  private polling = false;

  constructor(private readonly link: Link) {}

  wait(family: string, row: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        this.waiters.delete(waiter);
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const waiter = { family, row, since: Date.now(), wake };
      this.waiters.add(waiter);
      signal?.addEventListener('abort', wake);
      if (signal?.aborted) wake();
      if (!this.polling) void this.poll();
    });
  }

  private async poll(): Promise<void> {
    this.polling = true;
    for (let allAt = Date.now() + POLL.idle; this.waiters.size > 0;) {
      await sleep(POLL.lively);
      const now = Date.now();
      const due = [...this.waiters].filter(({ since }) => now >= allAt || now - since < LATELY);
      if (now >= allAt) allAt = now + POLL.idle;
      if (due.length > 0) await this.ask(due);
    }
    this.polling = false;
  }

  private async ask(waiters: Waiter[]): Promise<void> {
    const seen = new Map<string, number>();
    for (const { family, row } of waiters) seen.set(family, Math.min(row, seen.get(family) ?? row));
    const moved = await this.link
      .store()
      .then((store) => store.read((db) => db.positions.moved(Object.fromEntries(seen))))
      // Each reader then meets the error in its own read.
      .catch(() => seen.keys());
    const families = new Set(moved);
    for (const { family, wake } of waiters) if (families.has(family)) wake();
  }
}

const feeds = new WeakMap<Link, Feed>();

/** Resolves when the family may have a row after this one, or when `signal` fires. */
export function nextRow(link: Link, family: string, row: number, signal?: AbortSignal): Promise<void> {
  const feed = feeds.get(link) ?? new Feed(link);
  feeds.set(link, feed);
  return feed.wait(family, row, signal);
}
