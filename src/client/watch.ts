import { setTimeout as sleep } from 'node:timers/promises';
import type { Standing } from '../protocol/calls';
import { HoldpointError } from '../protocol/errors';
import { VERDICT_QUERY } from '../protocol/names';
import { Closing } from './closing';
import { workflowResult } from './ending';
import { isRateLimited } from './link';
import { newsInStore, rest, type Sought } from './store-news';
import { isOpen, type TaskWorkflow } from './workflow';

// Temporal Cloud bills and limits queries, so a waiter asks the workflow only when it may have something to say.

/** How long a task may report a problem, such as a store outage, before a command that waits on it gives up. */
const PROBLEM_PATIENCE = 20_000;
/** With no help from the store, the time between queries is this share of the time waited. */
const BACKOFF = { share: 1 / 4, least: 10, most: 5000, troubled: 1000 };
/** How long the store may show nothing before the workflow is asked all the same, for what only it knows. */
const SILENCE = { verdict: 3000, most: 45_000 };
/** The store commits before the workflow hears of it. After a long wait, a moment more spares a query. */
const HEAD_START = { share: 1 / 100, most: 300 };

export interface Waiting<T> extends Sought<T> {
  id?: string;
  deadline?: number;
  meanwhile: string;
}

/** Paces the queries of one wait. */
export class Pace<T> {
  private readonly began = Date.now();
  /** Since when the store has shown what the workflow has yet to confirm. */
  private likelySince?: number;

  constructor(private readonly workflow: TaskWorkflow) {}

  private get waited(): number {
    return Date.now() - this.began;
  }

  /** Waits until the next query is due, given the `last` answer. Gives what was sought, if the store has it first. */
  async next(sought: Sought<T>, last: Standing | undefined, signal: AbortSignal): Promise<T | undefined> {
    const over = new AbortController();
    const stop = () => over.abort();
    const silence = sought.stored ? Math.max(SILENCE.verdict, 3 * this.waited) : Infinity;
    const timer = setTimeout(stop, Math.min(silence, SILENCE.most));
    signal.addEventListener('abort', stop);
    if (signal.aborted) stop();
    try {
      const asked = Date.now();
      const news = await newsInStore(this.workflow, last?.problem ? {} : sought, last?.known, over.signal);
      if (typeof news === 'object') return news.found;
      const isFresh = this.likelySince === undefined;
      this.likelySince = news === 'likely' ? (this.likelySince ?? Date.now()) : undefined;
      if (!last) return undefined;
      const backoff = Math.min(
        Math.max((asked - (this.likelySince ?? this.began)) * BACKOFF.share, BACKOFF.least),
        last.problem ? BACKOFF.troubled : BACKOFF.most,
      );
      const headStart = news === 'likely' && isFresh ? Math.min(this.waited * HEAD_START.share, HEAD_START.most) : 0;
      await rest(Math.max(asked + backoff - Date.now(), headStart), over.signal);
      return undefined;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', stop);
      stop();
    }
  }
}

/** Waits out a server that limits its rate. */
async function patiently<T>({ deadline = Infinity, meanwhile }: Waiting<unknown>, call: () => Promise<T>): Promise<T> {
  for (let wait = 250; ; wait = Math.min(2 * wait, BACKOFF.most)) {
    try {
      return await call();
    } catch (cause) {
      if (!isRateLimited(cause)) throw cause;
      if (Date.now() >= deadline)
        throw new HoldpointError('timeout', `Temporal is limiting this client's calls. ${meanwhile}`, { cause });
      await sleep(Math.min(wait * (0.5 + Math.random()), deadline - Date.now()));
    }
  }
}

/** Asks the workflow how a task or a command stands until `check` gives something, or until the store does. */
export async function watch<T>(
  workflow: TaskWorkflow,
  waiting: Waiting<T>,
  check: (standing: Standing) => T | undefined | Promise<T | undefined>,
): Promise<T> {
  const { id, deadline = Infinity, meanwhile } = waiting;
  const pace = new Pace<T>(workflow);
  const closing = new Closing(workflow);
  let troubledSince: number | undefined;

  async function pause(last?: Standing): Promise<T | undefined> {
    const due = new AbortController();
    const timer = setTimeout(() => due.abort(), Math.min(Math.max(deadline + 1 - Date.now(), 0), SILENCE.most));
    closing.alert(() => due.abort());
    return pace.next(waiting, last, due.signal).finally(() => clearTimeout(timer));
  }

  try {
    let found = waiting.stored && (await pause());
    while (found === undefined) {
      const mayHaveClosed = closing.take();
      const standing = await patiently(waiting, () => workflow.query<Standing>(VERDICT_QUERY, [id], meanwhile));
      found = await patiently(waiting, async () => check(standing));
      if (found !== undefined) return found;
      troubledSince = standing.problem ? (troubledSince ?? Date.now()) : undefined;
      if (troubledSince !== undefined && Date.now() > Math.min(troubledSince + PROBLEM_PATIENCE, deadline))
        throw new HoldpointError('store-unavailable', `${standing.problem} ${meanwhile}`);
      if (Date.now() > deadline)
        throw new HoldpointError(
          'timeout',
          `Task ${workflow.id} is still ${standing.status ?? 'starting'}. ${meanwhile}`,
        );
      // A workflow that was terminated goes on answering queries as it last stood.
      if (mayHaveClosed)
        await patiently(waiting, async () => isOpen(await workflow.describe()) || workflowResult(workflow));
      found = await pause(standing);
    }
    return found;
  } finally {
    closing.stop();
  }
}
