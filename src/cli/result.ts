import { setTimeout as sleep } from 'node:timers/promises';
import { Pace } from '../client/watch';
import { TaskWorkflow } from '../client/workflow';
import type { Standing } from '../protocol/calls';
import { HoldpointError } from '../protocol/errors';
import { VERDICT_QUERY } from '../protocol/names';
import { line, safe } from '../present/text';
import type { Session } from './session';

/** How long there may be no worker: at first, and once there has been one, which may be in the middle of a deploy. */
const PATIENCE = { first: 5000, later: 30_000 };
const LOOK_EVERY = 1000;

/** Says why the task is not finishing, and throws if nothing is left that could finish it. */
async function watchOver(session: Session, workflow: TaskWorkflow, signal: AbortSignal): Promise<never> {
  let giveUp = Date.now() + PATIENCE.first;
  let said: string | undefined;
  const pace = new Pace(workflow);
  for (;;) {
    await sleep(LOOK_EVERY, undefined, { signal });
    try {
      const standing = await workflow.query<Standing>(VERDICT_QUERY, [], 'It cannot finish without one.');
      const { status, problem } = standing;
      signal.throwIfAborted();
      const paused = safe`Waiting: task ${workflow.id} is paused. To see why: ${session.commandFor('status', workflow.id)}`;
      const news = problem ? `Waiting: ${line(problem)}` : status === 'paused' ? paused : undefined;
      if (news && news !== said) session.note(news);
      said = news;
      await pace.next({ likely: (now) => (now === 'paused') !== (status === 'paused') }, standing, signal);
      giveUp = Date.now() + PATIENCE.later;
    } catch (error) {
      // Anything else, the wait for the result reports better.
      const absent = error instanceof HoldpointError && (error.code === 'no-worker' || error.code === 'no-server');
      if (absent && Date.now() > giveUp) throw error;
    }
  }
}

async function expire(id: string, timeout: number, signal: AbortSignal): Promise<never> {
  // A timer longer than this would fire at once.
  for (let left = timeout; left > 0; left -= 2 ** 30) await sleep(Math.min(left, 2 ** 30), undefined, { signal });
  throw new HoldpointError('timeout', `Task ${id} has not ended yet. It goes on.`);
}

export async function awaitResult(session: Session, id: string, timeout = Infinity): Promise<unknown> {
  const [client, link] = [await session.client(), await session.link()];
  await link.temporal();
  const over = new AbortController();
  try {
    return await Promise.race([
      client.task(id).result(),
      watchOver(session, new TaskWorkflow(link, id), over.signal),
      expire(id, timeout, over.signal),
    ]);
  } finally {
    over.abort();
  }
}
