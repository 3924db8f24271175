import type { Budget } from '../protocol/budget';
import { isOmitted, type Standing } from '../protocol/calls';
import type { Checkpoint, Seal, Status, Verdict } from '../protocol/checkpoint';
import { shortId } from '../protocol/digest';
import { HoldpointError, Refusal } from '../protocol/errors';
import type { LiveEvent } from '../protocol/events';
import { CHECKPOINT_QUERY, VERDICT_QUERY } from '../protocol/names';
import { durationSchema, parse } from '../protocol/parse';
import { hasEnded } from '../protocol/status';
import { iso, type Duration } from '../protocol/time';
import { shellWord } from '../present/text';
import { isDamage } from '../store/encoding';
import { assemble, currentCheckpoint, findTask, requireTask } from '../store/tasks';
import { liveWorkers } from '../store/workers';
import { deadlineOf, send, type CommandOptions } from './commands';
import { endedEarly, workflowResult } from './ending';
import { eventsOf, type EventOptions } from './events/read';
import type { Link } from './link';
import { watch } from './watch';
import { TaskWorkflow } from './workflow';

/** A checkpoint larger than this, in characters, goes to the worker through the store and not through Temporal. */
const INLINE_CHECKPOINT = 64 * 1024;

export interface AnswerOptions extends CommandOptions {
  by: string;
  reason?: string;
}

export interface StopOptions extends CommandOptions {
  reason?: string;
  /** `false` returns at the verdict, while steps may still be running. */
  wait?: boolean;
}

/** One task. Each command returns its verdict, or throws a `Refusal`. */
export interface TaskHandle<Result = unknown> {
  readonly id: string;
  /** Returns once the task has drained and sealed. When `deadline` passes, running steps are aborted. */
  pause(options?: StopOptions & { deadline?: Duration }): Promise<Verdict>;
  /** `checkpoint` is checked as well as the stored one: a whole checkpoint, its seal, or the JSON text of either. */
  resume(options?: CommandOptions & { checkpoint?: Checkpoint | Seal | string }): Promise<Verdict>;
  approve(request: string, options: AnswerOptions & { input?: unknown }): Promise<Verdict>;
  reject(request: string, options: AnswerOptions): Promise<Verdict>;
  /** `retry: false`, with `applied: false`, gives the step up: the plan gets a failed step. */
  resolve(
    request: string,
    options: AnswerOptions & { applied: boolean; result?: unknown; retry?: boolean },
  ): Promise<Verdict>;
  budget(limits: Budget, options?: CommandOptions & { reason?: string }): Promise<Verdict>;
  message(body: unknown, options?: CommandOptions): Promise<Verdict>;
  /** Ends the turn of an agent with a plan. Steps that have not begun are withdrawn, and it waits for a message. */
  interrupt(options?: CommandOptions): Promise<Verdict>;
  /** Returns once the task has drained, undone its effects and ended, or an undo is held. `undo: false` keeps what was done. */
  cancel(options?: StopOptions & { undo?: boolean }): Promise<Verdict>;
  /** The whole checkpoint. With no access to the store it is the query's, whose `omitted` says what did not fit. */
  checkpoint(): Promise<Checkpoint>;
  /** What happens in the task and its descendants, in order, until it ends. Needs the store. */
  events(options?: EventOptions): AsyncIterable<LiveEvent>;
  /** Waits until the task is paused or has ended, and gives its checkpoint. */
  settled(options?: { timeout?: Duration }): Promise<Checkpoint>;
  /** Waits for the plan's `done` value. If the task is cancelled or fails, the error's `ending` lists its effects. */
  result(): Promise<Result>;
}

const isAtRest = (status: Status) => status === 'paused' || hasEnded(status);
const hasDrained = (status: Status) => status !== 'draining';

async function storedCheckpoint(workflow: TaskWorkflow): Promise<Checkpoint | undefined> {
  const store = await workflow.link.storeIfAny();
  return store?.read(async (db) => {
    const task = await findTask(db, workflow.id);
    if (!task) return undefined;
    const running = task.flights.flatMap(({ step }) => step ?? []);
    const verdicts = task.refusal && [task.refusal];
    return {
      ...(await currentCheckpoint(db, task)),
      ...(running.length > 0 && { running }),
      ...(verdicts && { verdicts }),
    };
  });
}

/** What only the store can say is wrong: the task's own row is damaged, or a worker is stuck on the task. */
async function storedProblem({ link, id }: TaskWorkflow): Promise<{ damage?: string; trouble?: string }> {
  const store = await link.storeIfAny();
  const found = store?.read(async (db) => {
    const [, workers] = await Promise.all([findTask(db, id), liveWorkers(db).catch(() => [])]);
    return { trouble: workers.flatMap(({ troubles = [] }) => troubles).find(({ task }) => task === id)?.problem };
  });
  const damageIn = (error: unknown) => (isDamage(error) ? { damage: error.message } : {});
  return found?.catch(damageIn) ?? {};
}

async function checkpointOf(workflow: TaskWorkflow): Promise<Checkpoint> {
  const checkpoint = await mergedCheckpoint(workflow);
  const { damage, trouble } = await storedProblem(workflow);
  const problem = damage ?? checkpoint.problem ?? (hasEnded(checkpoint.status) ? undefined : trouble);
  return problem === undefined ? checkpoint : { ...checkpoint, problem };
}

/** Whether the store has gone on from the workflow's seal. A command can return before the workflow has heard its verdict. */
function hasLeft(stored: Checkpoint | Error, { sequence }: Checkpoint): boolean {
  if (stored instanceof Error) return false;
  return stored.sequence > sequence || (stored.sequence === sequence && !isAtRest(stored.status));
}

/** The store has the whole inventory, and needs no worker. The workflow has the recent verdicts, and knows of outages. */
async function mergedCheckpoint(workflow: TaskWorkflow): Promise<Checkpoint> {
  const stored = await storedCheckpoint(workflow).catch((error: unknown) => error as Error);
  const live = await workflow.query<Checkpoint>(CHECKPOINT_QUERY, []).catch((error: unknown) => {
    if (!stored) throw error;
  });
  if (live && !live.omitted && (!stored || (live.seal !== undefined && !hasLeft(stored, live)))) return live;
  if (live && stored instanceof Error) return { ...live, problem: live.problem ?? stored.message };
  if (stored instanceof Error) throw stored;
  if (!live || !stored) return (stored ?? live) as Checkpoint;
  const wrongStore = (await workflow.store().catch((error: unknown) => error)) instanceof Refusal;
  if (wrongStore) return live;
  // Read again, so that what the query has just seen is not newer than what is returned.
  const whole = (await storedCheckpoint(workflow)) ?? stored;
  if (whole.sequence < live.sequence) return live;
  const status = whole.status === 'running' && live.status === 'draining' ? live.status : whole.status;
  return { ...whole, status, verdicts: live.verdicts, ...(live.problem && { problem: live.problem }) };
}

/** `fingerprint` is that of the start which gave the handle, and which must never get another job's result. */
async function resultOf(workflow: TaskWorkflow, fingerprint?: string): Promise<unknown> {
  const result = await workflowResult(workflow).catch(async (error: unknown) => {
    // The store outlives Temporal's retention, and so does a task whose id was then refused to another start.
    const gone =
      error instanceof HoldpointError && ['unknown-task', 'task-conflict', 'invalid-input'].includes(error.code);
    const store = gone ? await workflow.link.storeIfAny() : undefined;
    const task = await store?.read((db) => findTask(db, workflow.id));
    const stored = task && task.fingerprint === (fingerprint ?? task.fingerprint) && (await storedCheckpoint(workflow));
    if (!stored) throw error;
    if (stored.status === 'completed') return stored.result;
    if (stored.status === 'failed' || stored.status === 'cancelled')
      throw await endedEarly(workflow, `task-${stored.status}`, stored.error);
    throw new HoldpointError(
      'task-closed',
      `Task ${workflow.id} has no workflow on this server. Run \`holdpoint restore ${shellWord(workflow.id)}\`.`,
    );
  });
  if (!isOmitted(result)) return result;
  const store = await workflow.store();
  return store.read(async (db) => {
    const task = await requireTask(db, workflow.id);
    return (await assemble(db, task.head, task)).result;
  });
}

async function resume(
  workflow: TaskWorkflow,
  { checkpoint, ...options }: Parameters<TaskHandle['resume']>[0] = {},
): Promise<Verdict> {
  const text = typeof checkpoint === 'string' || checkpoint === undefined ? checkpoint : JSON.stringify(checkpoint);
  if (text !== undefined && text.length > INLINE_CHECKPOINT) {
    // Were the deposit to go missing, the empty checkpoint would be refused.
    return send(workflow, 'resume', { checkpoint: '' }, { ...options, checkpointText: text });
  }
  try {
    return await send(workflow, 'resume', { checkpoint: text }, options);
  } catch (error) {
    if (!(error instanceof Refusal) || error.code !== 'seal-required') throw error;
    // That rule keeps out old resumes that a reset delivers again. This caller is here now, and so may name the seal.
    const { known } = await workflow.query<Standing>(VERDICT_QUERY, []);
    return send(
      workflow,
      'resume',
      { checkpoint: known?.seal },
      { ...options, id: options.id && shortId('seal', options.id) },
    );
  }
}

export function taskHandle<Result>(link: Link, id: string, fingerprint?: string): TaskHandle<Result> {
  const workflow = new TaskWorkflow(link, id);
  return {
    id,
    async pause({ reason, deadline, wait = true, ...options } = {}) {
      // The workflow overlooks what it cannot read in a pause, but a caller can be told.
      parse(
        durationSchema.optional(),
        deadline,
        'deadline',
        (problem) => new Refusal('invalid-command', `${problem}.`),
      );
      return send(workflow, 'pause', { reason, deadline }, { ...options, until: wait ? hasDrained : undefined });
    },
    resume: (options) => resume(workflow, options),
    approve: (request, { reason, input, ...options }) => send(workflow, 'approve', { request, reason, input }, options),
    reject: (request, { reason, ...options }) => send(workflow, 'reject', { request, reason }, options),
    resolve: (request, { reason, applied, result, retry, ...options }) =>
      send(workflow, 'resolve', { request, reason, applied, result, retry, at: iso(Date.now()) }, options),
    budget: (limits, { reason, ...options } = {}) => send(workflow, 'budget', { ...limits, reason }, options),
    message: (body, options = {}) => send(workflow, 'message', { body: body ?? null }, options),
    cancel: ({ reason, undo, wait = true, ...options } = {}) =>
      send(workflow, 'cancel', { reason, undo }, { ...options, until: wait ? hasDrained : undefined }),
    interrupt: (options = {}) => send(workflow, 'interrupt', {}, options),
    events: (options) => eventsOf(workflow, options),
    checkpoint: () => checkpointOf(workflow),
    async settled({ timeout } = {}) {
      const waiting = { deadline: deadlineOf(timeout), meanwhile: 'The task goes on.', likely: isAtRest };
      return watch(workflow, waiting, async ({ status, queued }) => {
        const checkpoint = status && isAtRest(status) && !queued ? await checkpointOf(workflow) : undefined;
        return checkpoint?.seal && checkpoint;
      });
    },
    result: () => resultOf(workflow, fingerprint) as Promise<Result>,
  };
}
