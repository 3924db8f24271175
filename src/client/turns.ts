import pLimit from 'p-limit';
import { HoldpointError } from '../protocol/errors';
import { LONGEST_TIMER } from '../protocol/time';
import type { Link } from './link';

// The server buffers one query for a workflow and rejects the rest, and a workflow remembers only its latest verdicts.

/** A workflow keeps the verdicts of 10 messages. */
const UNANSWERED = 8;
/** If no verdict comes for this long there may be no worker, and every command must then be queued with Temporal. */
const STALL = 1000;

/** What one client has under way for one task. */
class Turns {
  private lastQuery?: Promise<unknown>;
  private commands = 0;
  private readonly waiting: (() => void)[] = [];
  private readonly resending = pLimit(UNANSWERED);
  private readonly resenders = new Set<() => void>();
  private stall?: NodeJS.Timeout;

  constructor(private readonly forget: () => void) {}

  /** Runs one query at a time. If one goes unanswered, those behind it fail with it, or each would wait as long again. */
  async query<T>(run: () => Promise<T>, isUnanswered: (error: unknown) => boolean): Promise<T> {
    const afterFailure = (error: unknown) => {
      if (isUnanswered(error)) throw error;
      return run();
    };
    const query = (this.lastQuery = this.lastQuery?.then(run, afterFailure) ?? run());
    try {
      return await query;
    } finally {
      if (this.lastQuery === query) this.lastQuery = undefined;
      this.tidy();
    }
  }

  /** Sends no more commands at once than the workflow has room to answer. */
  async command<T>(send: () => Promise<T>): Promise<T> {
    if (this.commands++ - this.waiting.length >= UNANSWERED) {
      this.stall ??= setTimeout(() => this.letGo(Infinity), STALL);
      await new Promise<void>((resolve) => this.waiting.push(resolve));
    }
    try {
      return await send();
    } finally {
      this.commands--;
      this.letGo(1);
      this.tidy();
    }
  }

  /** Waits, until the deadline at most, to send a command again for its verdict. In a crowd each would push out the others'. */
  toResend(deadline: number, answered: Promise<unknown>): Promise<void> {
    // If one command gets no answer, all the rest go, or each few would wait as long again to find that out.
    const over = answered.catch((error: unknown) => {
      if (!(error instanceof HoldpointError && error.code === 'timeout')) for (const go of this.resenders) go();
    });
    return new Promise((resolve) => {
      const go = () => (clearTimeout(timer), this.resenders.delete(go), resolve());
      const timer = setTimeout(go, Math.min(Math.max(deadline - Date.now(), 0), LONGEST_TIMER)).unref();
      this.resenders.add(go);
      void this.resending(() => (go(), over));
    });
  }

  private letGo(count: number): void {
    for (const go of this.waiting.splice(0, count)) go();
    if (this.waiting.length > 0) return void this.stall?.refresh();
    clearTimeout(this.stall);
    this.stall = undefined;
  }

  private tidy(): void {
    if (this.commands === 0 && !this.lastQuery) this.forget();
  }
}

const clients = new WeakMap<Link, Map<string, Turns>>();

export function turnsAt(link: Link, task: string): Turns {
  const tasks = clients.get(link) ?? new Map<string, Turns>();
  const turns: Turns = tasks.get(task) ?? new Turns(() => tasks.get(task) === turns && tasks.delete(task));
  clients.set(link, tasks.set(task, turns));
  return turns;
}
