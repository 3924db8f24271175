import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  WorkflowExecutionAlreadyStartedError,
  type WorkflowExecutionDescription,
  type WorkflowOptions,
} from '@temporalio/client';
import type { Agent } from '../agent/agent';
import type { Budget } from '../protocol/budget';
import type { Standing } from '../protocol/calls';
import { startSchema } from '../protocol/commands';
import { HoldpointError, messageOf, Refusal } from '../protocol/errors';
import { exact, isObject } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { staticMetadata } from '../present/markdown';
import { START_MEMO, TASK_WORKFLOW, VERDICT_QUERY } from '../protocol/names';
import { nameSchema, parse } from '../protocol/parse';
import { checkCheckpoint } from '../protocol/seal';
import { hasEnded } from '../protocol/status';
import { hasTenant, startFingerprint, type Tenant } from '../protocol/tenant';
import { shellWord } from '../present/text';
import { findTask, requireTask } from '../store/tasks';
import { liveWorkers, refuseScopeBesideRelease } from '../store/workers';
import { saying, submit } from './answers';
import { deadlineOf, withAttachment, type CommandOptions } from './commands';
import { argumentsOf, lastSeen } from './history';
import { workflowResult } from './ending';
import { watch } from './watch';
import { isOpen, type TaskWorkflow } from './workflow';

export interface StartOptions<Input = unknown> extends Tenant {
  /** Names this job for good. Starting it again with the same input gives the same task. */
  id: string;
  input: Input;
  by?: string;
  tags?: string[];
  /** Takes the place of the agent's, limit by limit. */
  budget?: Budget;
}

/** How long a start waits for a new worker to begin polling. */
const FIRST_POLL = 5000;
/** How long a client with no store waits to hear that an id is not another job's. */
const SECOND_OPINION = 5000;

const idSchema = nameSchema.regex(/^[^\p{Cc}\p{Cs}]*$/u, 'expected no control characters');
const invalid = (problem: string) =>
  new Refusal('invalid-input', `${problem.replace(/\.$/, '')}. No task was started.`);

/** Starts the workflow. Returns false if the id is taken. */
async function launch(
  { link, id }: TaskWorkflow,
  argument: { agent: string; [field: string]: unknown },
  again: boolean,
  { taskQueue = link.taskQueue, memo }: Pick<Partial<WorkflowOptions>, 'taskQueue' | 'memo'>,
): Promise<boolean> {
  try {
    const workflowIdReusePolicy = again ? 'ALLOW_DUPLICATE' : 'REJECT_DUPLICATE';
    const request = () =>
      link.ask(({ workflow }) =>
        workflow.start(TASK_WORKFLOW, {
          workflowId: id,
          taskQueue,
          args: [argument],
          workflowIdReusePolicy,
          memo,
          ...staticMetadata(argument.agent),
        }),
      );
    const what = argument.existing ? 'restore' : 'start';
    await submit(link, request, `The ${what} of task ${id} may or may not have been taken, and is safe to repeat.`);
    return true;
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
    throw error;
  }
}

/** The digest of the agent and input that a workflow has. Until a worker has seen it, only its history says. */
async function fingerprintOf(
  workflow: TaskWorkflow,
  { memo, runId, type }: WorkflowExecutionDescription,
): Promise<unknown> {
  if (type !== TASK_WORKFLOW || memo?.[START_MEMO]) return memo?.[START_MEMO];
  const [start] = await argumentsOf(workflow, runId);
  return isObject(start) && !start.existing ? startFingerprint(start) : 'unknown';
}

/**
 * Refuses what the store already knows would fail: it remembers a task for longer than Temporal does.
 * Returns whether it knows of a live worker, or nothing if this client cannot ask it.
 */
async function checkWithStore({ link, id }: TaskWorkflow, agent: Agent | string, fingerprint: string, scope?: string) {
  // This refuses a client that lacks the workers' codec, which would send the input in the clear.
  const store = await link.storeIfAny();
  try {
    return await store?.read(async (db) => {
      const task = await findTask(db, id);
      if (task && task.fingerprint !== fingerprint) throw conflict(id);
      await refuseScopeBesideRelease(db, { scope });
      if (typeof agent !== 'string') return false;
      const workers = await liveWorkers(db, link.taskQueue);
      const served = new Set(workers.flatMap(({ agents }) => agents.map(({ name }) => name)));
      if (task !== undefined || workers.length === 0 || served.has(agent)) return workers.length > 0;
      throw new Refusal(
        'unknown-agent',
        `No worker serves agent ${agent}. They serve: ${[...served].join(', ')}. No task was started.`,
      );
    });
  } catch (error) {
    const lasting = error instanceof HoldpointError && error.code !== 'store-unavailable';
    if (error instanceof Refusal || (lasting && typeof agent === 'string')) throw error;
    return undefined;
  }
}

function conflict(id: string): Refusal {
  return new Refusal(
    'task-conflict',
    `Task ${id} already exists with another agent or input, or for another tenant. An id names one job for good: choose a new one.`,
  );
}

/** A worker is in the store from when it is made, which may be just before it polls, or long before. */
async function isPolled({ link }: TaskWorkflow, workerKnown: boolean): Promise<boolean> {
  const giveUp = Date.now() + FIRST_POLL;
  while (!(await link.hasPollers())) {
    if (!workerKnown || Date.now() > giveUp) return false;
    await sleep(50);
  }
  return true;
}

/** Waits for a worker's word on the start. */
async function confirm(workflow: TaskWorkflow, agent: string): Promise<true> {
  const { agentFound } = await watch(workflow, { meanwhile: 'The task is queued.' }, (standing) =>
    standing.status ? standing : undefined,
  );
  if (agentFound) return true;
  const remedy = 'Start a worker that serves it and resume the task, or cancel the task';
  const problem = `No worker serves agent ${agent}, so task ${workflow.id} is held`;
  throw Object.assign(new Refusal('unknown-agent', `${problem}. ${remedy}.`), { tookEffect: 'yes' });
}

/** Gives a worker a moment to refuse the start, as it does if the store has another job under the id. */
async function awaitObjection(workflow: TaskWorkflow): Promise<void> {
  const giveUp = Date.now() + SECOND_OPINION;
  for (let wait = 10; Date.now() < giveUp; wait = Math.min(wait * 2, 500)) {
    const { status, problem } = await workflow.glance<Standing>(VERDICT_QUERY);
    if (status ?? problem) return;
    if (!isOpen(await workflow.describe())) await workflowResult(workflow);
    await sleep(wait);
  }
}

/** The workflow has begun, so a failure to hear more of it is no failure of the start. */
function unlessRefused(error: unknown): false {
  if (error instanceof Refusal) throw error;
  return false;
}

/** `checked` says that the input is known to be good: checked here against the agent's definition, or else by a worker. */
export async function start(
  workflow: TaskWorkflow,
  agent: Agent | string,
  { input, by, tags, budget, scope, context }: StartOptions,
  memo?: WorkflowOptions['memo'],
): Promise<{ checked: boolean; fingerprint: string }> {
  const name = typeof agent === 'string' ? agent : agent.name;
  let argument: Omit<StartOptions, 'id'> & { agent: string };
  try {
    exact(context, 'context');
    argument = { agent: name, input: exact(input, 'input', LIMITS.payload), by, tags, budget, scope, context };
  } catch (error) {
    throw invalid(messageOf(error));
  }
  parse(idSchema, workflow.id, 'id', invalid);
  parse(startSchema, argument, 'start', invalid);
  const fingerprint = startFingerprint(argument);
  if (typeof agent !== 'string')
    parse(agent.input, structuredClone(argument.input), 'input', (problem) =>
      invalid(`The input does not fit agent ${name}: ${problem}`),
    );
  const workerKnown = await checkWithStore(workflow, agent, fingerprint, scope);

  for (let again = false; !(await launch(workflow, { ...argument }, again, { memo }));) {
    const existing = await workflow.find();
    // A start that a worker refused never became a task, and leaves its id free.
    again =
      !existing ||
      (existing.type === TASK_WORKFLOW && existing.status.name === 'FAILED' && !existing.memo?.[START_MEMO]);
    if (again || !existing) continue;
    const found = await fingerprintOf(workflow, existing);
    // A task that has only just been restored does not say whose it is.
    if (found !== fingerprint && (found !== 'unknown' || hasTenant(argument))) throw conflict(workflow.id);
    if (existing.memo?.[START_MEMO] !== undefined && !isOpen(existing)) return { checked: true, fingerprint };
    break;
  }
  const ask = (worker: () => Promise<unknown>) =>
    isPolled(workflow, workerKnown ?? false)
      .then(async (polled) => polled && (await worker()) === true)
      .catch(unlessRefused);
  if (typeof agent === 'string') return { checked: await ask(() => confirm(workflow, name)), fingerprint };
  if (workerKnown === undefined) await ask(() => awaitObjection(workflow));
  return { checked: true, fingerprint };
}

/** Starts a new workflow for a task whose own was closed, or is on a server that is gone. */
export async function restore(
  workflow: TaskWorkflow,
  { by, timeout, checkpoint }: Pick<CommandOptions, 'by' | 'timeout'> & { checkpoint?: unknown },
) {
  const { id } = workflow;
  const deadline = deadlineOf(timeout);
  const [store, old] = await Promise.all([workflow.store(), workflow.find()]);
  const { head, taskQueue, revision, outbox } = await store.read((db) => requireTask(db, id));
  const open = () =>
    new Refusal(
      'task-open',
      `Task ${id} still has a running workflow. To go on with it, run \`holdpoint resume ${shellWord(id)}\`.`,
    );
  if (old && isOpen(old)) throw workflow.frozen(old) ?? open();
  // A task that has ended may still have to wake its parent, or those who wait on its key.
  if (hasEnded(head.status) && outbox.length === 0)
    throw new Refusal('task-ended', `Task ${id} has ended as ${head.status}, so there is nothing to restore.`);
  const seen = old && (await lastSeen(workflow, old.runId)).known;
  if (seen && seen.revision > revision) {
    const problem = `The store has revision ${revision} of task ${id}, which had reached ${seen.revision}, so it may have forgotten effects`;
    throw new Refusal('ledger-mismatch', `${problem}. Nothing was restored. Bring back the store's latest data.`);
  }
  if (checkpoint !== undefined) {
    const latest = head.seal ?? (await store.read((db) => db.checkpoints.get(id, head.sequence)))?.head.seal;
    checkCheckpoint(
      checkpoint,
      latest ?? { task: id, sequence: 0, digest: '', at: '' },
      head.agent.name,
      'The checkpoint',
    );
  }

  const deposit = {
    id: randomUUID(),
    checkpoint: typeof checkpoint === 'string' ? checkpoint : JSON.stringify(checkpoint),
  };
  await withAttachment(workflow, deposit, async () => {
    if (
      !(await launch(workflow, { agent: head.agent.name, by, existing: { deposit: deposit.id } }, true, { taskQueue }))
    )
      throw open();
    const meanwhile = 'The restore is queued.';
    await watch(workflow, { deadline, meanwhile }, ({ status }) => status).catch(
      saying(meanwhile, { tookEffect: 'queued' }),
    );
  });
}
