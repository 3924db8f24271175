import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { HoldpointClient } from '../client';
import type { Checkpoint, Hold, HoldOf } from '../protocol/checkpoint';
import { digest } from '../protocol/digest';
import { tenantOf } from '../protocol/tenant';
import { parseDefinition } from '../protocol/parse';
import { requestOf, stepOf } from '../protocol/status';
import type { FinishedCall, UserCodeCall } from './channel';
import type { Options } from './options';

// A rehearsal answers a task's holds in the place of its reviewers and operators.

/** What answering a hold reads of a run, and records in it. */
interface Run {
  client: HoldpointClient;
  rehearsal: { options: Options };
  disturbance: { before?: unknown; repeatsCalls?: boolean };
  interrupted?: UserCodeCall;
  callsOf(kind: 'effect', step: Pick<UserCodeCall, 'task' | 'step'>): FinishedCall[];
  rejected: boolean;
  resolvedDoubt: boolean;
}

const verdictSchema = z.union(
  [z.boolean(), z.strictObject({ reject: z.string() }), z.strictObject({ input: z.json() })],
  'expected true, false, { reject } or { input }',
);

async function decide(run: Run, owner: Checkpoint, hold: HoldOf<'approval'>): Promise<void> {
  const step = owner.pending.find(({ name }) => name === hold.step);
  if (!step?.approval) return;
  const { policy, given } = step.approval;
  const by = policy.approvers?.find((one) => !given.some(({ by }) => by === one)) ?? `reviewer-${given.length + 1}`;
  const { approve = () => true } = run.rehearsal.options;
  const request = { agent: owner.agent.name, step: step.name, tool: step.tool, input: step.input, ...tenantOf(owner) };
  // The script is asked once for a step that needs several approvals. Asked again, it might edit its own edit for ever.
  const verdict = given.length > 0 || parseDefinition(verdictSchema, await approve(request), 'approve()');

  const task = run.client.task(owner.task);
  const reviewer = { by, authenticated: true };
  if (verdict === true) await task.approve(hold.request, reviewer);
  else if (verdict && 'input' in verdict) await task.approve(hold.request, { ...reviewer, input: verdict.input });
  else {
    run.rejected = true;
    await task.reject(hold.request, { ...reviewer, reason: verdict ? verdict.reject : undefined });
  }
}

/** Resolves a step in doubt with what the rehearsal saw, as a person would with what the provider shows. */
async function resolve(run: Run, owner: Checkpoint, hold: HoldOf<'in-doubt'>): Promise<boolean> {
  const calls = run.callsOf('effect', { task: owner.task, step: hold.step });
  const result = calls.find(({ returned }) => returned)?.result;
  // A call that threw, or is still running, is as much in doubt to the rehearsal as to the task.
  const neverMade =
    run.disturbance.before && run.interrupted?.task === owner.task && run.interrupted.step === hold.step;
  if (result === undefined && !(neverMade && calls.length === 0)) return false;
  if (result === undefined) await sleep(Math.max(Date.parse(hold.settlesAt) - Date.now(), 0) + 50);
  const answer = { by: 'rehearsal', authenticated: true, applied: result !== undefined, result };
  await run.client.task(owner.task).resolve(hold.request, answer);
  run.resolvedDoubt = true;
  return true;
}

async function answer(run: Run, owner: Checkpoint, hold: Hold): Promise<boolean> {
  switch (hold.kind) {
    case 'approval':
      return decide(run, owner, hold).then(() => true);
    case 'in-doubt':
      return resolve(run, owner, hold);
    case 'failure':
      // On a path that is meant to fail, a person gives up a step that is out of attempts. Never an undo.
      if (run.rehearsal.options.ending !== 'failed' || hold.step === undefined) return false;
      if (owner.pending.some(({ name, undoes }) => name === hold.step && undoes)) return false;
      await run.client.task(owner.task).reject(hold.request, { by: 'rehearsal', authenticated: true });
      return true;
    case 'budget':
      // The calls that the rehearsal made the task repeat are not the agent's overspending.
      if (!run.disturbance.repeatsCalls || hold.scope !== 'task' || hold.limit === 'repeats') return false;
      await run.client.task(hold.name).budget({ [hold.limit]: null }, { by: 'rehearsal', authenticated: true });
      return true;
    default:
      return false;
  }
}

/** Answers one hold of a paused task, or says why the task cannot go on. */
export async function answerHold(run: Run, paused: Checkpoint): Promise<string | undefined> {
  const [hold] = paused.holds.toSorted((a, b) => Number(a.kind === 'approval') - Number(b.kind === 'approval'));
  const owner = hold?.task === undefined ? paused : await run.client.task(hold.task).checkpoint();
  const same = (own: Hold) => digest([own.kind, own.since, requestOf(own)]);
  // A parent goes on showing a child's hold for a moment after it is lifted.
  if (!hold || !owner.holds.some((own) => same(own) === same(hold))) return sleep(20, undefined);
  if (await answer(run, owner, hold)) return undefined;
  const step = stepOf(hold);
  const where = step === undefined ? '' : ` at step ${step}`;
  const remedy = hold.kind === 'budget' ? ' Give the rehearsal a larger `budget`.' : '';
  return `The task is held (${hold.kind})${where}. ${hold.reason ?? ''}${remedy}`;
}
