import { ApplicationFailure, CancelledFailure, WorkflowFailedError, WorkflowNotFoundError } from '@temporalio/client';
import { undoKey } from '../agent/prepare';
import type { Checkpoint } from '../protocol/checkpoint';
import { HoldpointError, messageOf, Refusal, type EffectOutcome, type TaskEnding } from '../protocol/errors';
import { CHECKPOINT_QUERY } from '../protocol/names';
import { nameSome, shellWord } from '../present/text';
import { Log } from '../store/log';
import type { Db } from '../store/store';
import { scanTasks } from '../store/tasks';
import { lastSeen } from './history';
import type { TaskWorkflow } from './workflow';

/** Adds the effects of a task and its descendants, as the ledger now has them: it goes on learning after a task has ended. */
async function collect(db: Db, id: string, ending: TaskEnding): Promise<void> {
  const [task] = (await scanTasks(db, { id })).tasks;
  const log = task && (await Log.read(db, id, task));
  const steps = [...(log?.inventory.completed ?? []), ...(task?.head.pending ?? [])];
  const ledger = new Map((await db.effects.scan({ task: id })).map(({ key, doc }) => [key.key, doc]));
  if (!log || log.damaged || task.pruned !== undefined) ending.complete = false;

  const listed = new Set<string>();
  for (const step of steps) {
    const { name, tool, key, child } = step;
    if (child !== undefined) await collect(db, child, ending);
    // A step that reused another's result applied nothing itself.
    if (key === undefined || listed.has(key) || 'reusedFrom' in step || step.undoes) continue;
    const done = 'outcome' in step && step.outcome === 'done';
    // Another task may have attempted a business key that this one never came to.
    if (!done && !ledger.has(key) && !('claimed' in step || 'doubt' in step)) continue;
    const rows = done || ledger.has(key) ? [{ doc: ledger.get(key) }] : await db.effects.scan({ key });
    const applied = done || rows.some(({ doc }) => doc?.applied);
    if (!applied && rows.every(({ doc }) => doc?.open.length === 0)) continue;
    listed.add(key);
    ending.effects.push({ task: id, step: name, tool, key, outcome: applied ? 'applied' : 'unknown' });
  }
  // The ledger outlives a log that was pruned or damaged.
  for (const entry of ending.complete ? [] : ledger.values()) {
    if (!entry || entry.isUndo || listed.has(entry.key) || (!entry.applied && entry.open.length === 0)) continue;
    const { step, tool, key, applied } = entry;
    ending.effects.push({ task: id, step, tool, key, outcome: applied ? 'applied' : 'unknown' });
  }
}

async function fromStore(workflow: TaskWorkflow): Promise<TaskEnding | undefined> {
  return (await workflow.store()).read(async (db) => {
    const [task] = (await scanTasks(db, { id: workflow.id })).tasks;
    if (task?.head.error === undefined) return undefined;
    const ending: TaskEnding = { reason: task.head.error, effects: [], complete: true };
    await collect(db, workflow.id, ending);
    for (const effect of ending.effects) {
      const [undo] = await db.effects.scan({ key: undoKey(effect.key) });
      if (undo?.doc?.applied) effect.outcome = 'undone';
      else if (undo && undo.doc?.open.length !== 0) effect.outcome = 'unknown';
    }
    return ending;
  });
}

async function fromQuery(workflow: TaskWorkflow): Promise<TaskEnding> {
  const { task, error = '', completed, pending, omitted = [] } = await workflow.glance<Checkpoint>(CHECKPOINT_QUERY);
  const steps = [...completed, ...pending];
  const outcomeOf = (step: (typeof steps)[number], done: 'applied' | 'undone') =>
    'outcome' in step ? step.outcome === 'done' && done : step.doubt && 'unknown';
  const effects = steps.flatMap((step): EffectOutcome[] => {
    const { name, tool, key } = step;
    const undo = steps.find(({ undoes }) => undoes && undoes.key === key);
    const outcome = (undo && outcomeOf(undo, 'undone')) || outcomeOf(step, 'applied');
    return key !== undefined && outcome && !('reusedFrom' in step) && !step.undoes
      ? [{ task, step: name, tool, key, outcome }]
      : [];
  });
  return { reason: error, effects, complete: omitted.length === 0 && steps.every(({ child }) => !child) };
}

/** Temporal keeps no details of a cancellation. */
async function fromHistory(workflow: TaskWorkflow): Promise<TaskEnding | undefined> {
  const { head } = await lastSeen(workflow, (await workflow.describe()).runId);
  return head?.error === undefined ? undefined : { reason: head.error, effects: [], complete: false };
}

function describe(id: string, { reason, effects, complete }: TaskEnding): string {
  const list = (label: string, wanted: EffectOutcome['outcome']) => {
    const names = effects
      .filter(({ outcome }) => outcome === wanted)
      .map(({ task, step, tool }) => `${step} (${tool}${task === id ? '' : `, in task ${task}`})`);
    return names.length > 0 ? `${label}: ${nameSome(names, 20)}.` : '';
  };
  const rest = !complete
    ? "There may be effects that are not listed here: the ledger in the workers' store has them all."
    : effects.length === 0 && 'No effect was applied.';
  const undone = list('Applied and undone', 'undone');
  const why = reason !== 'Cancelled.' && reason.replace(/[^.!?]$/, '$&.');
  return [
    why,
    undone,
    list(undone ? 'Applied, and still standing' : 'Applied', 'applied'),
    list('Outcome unknown', 'unknown'),
    rest,
  ]
    .filter(Boolean)
    .join(' ');
}

/** The error for a task that was cancelled or failed, with all that this client can learn of what it did. */
export async function endedEarly(
  workflow: TaskWorkflow,
  code: 'task-failed' | 'task-cancelled',
  reason = '',
): Promise<HoldpointError> {
  let ending: TaskEnding | undefined;
  for (const source of [fromStore, fromQuery, fromHistory]) ending ??= await source(workflow).catch(() => undefined);
  ending ??= { reason, effects: [], complete: false };
  const what = `Task ${workflow.id} ${code === 'task-failed' ? 'failed' : 'was cancelled'}`;
  return Object.assign(new HoldpointError(code, `${what}. ${describe(workflow.id, ending)}`), { ending });
}

/** Waits for the workflow to close, and gives its result or throws why there is none. */
export async function workflowResult(workflow: TaskWorkflow): Promise<unknown> {
  const client = await workflow.link.temporal();
  try {
    return await client.workflow.getHandle(workflow.id).result();
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) throw await workflow.unknown();
    if (!(error instanceof WorkflowFailedError)) throw error;
    const { cause } = error;
    const type =
      cause instanceof ApplicationFailure ? cause.type : cause instanceof CancelledFailure && 'task-cancelled';
    const why = messageOf((cause as ApplicationFailure | undefined)?.details?.[0] ?? cause, 4000);
    if (type === 'invalid-input' || type === 'task-conflict') throw new Refusal(type, why);
    if (type === 'task-failed' || type === 'task-cancelled') throw await endedEarly(workflow, type, why);
    const problem = `The workflow of task ${workflow.id} was closed from outside (${why})`;
    throw new HoldpointError(
      'task-closed',
      `${problem}. Run \`holdpoint restore ${shellWord(workflow.id)}\` to take it up again.`,
      {
        cause,
      },
    );
  }
}
