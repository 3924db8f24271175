import { z } from 'zod';
import type { Reply } from '../../protocol/calls';
import { digest } from '../../protocol/digest';
import { Refusal, type RefusalCode } from '../../protocol/errors';
import { parseDefinition } from '../../protocol/parse';
import type { ApprovalRequest, ScriptedVerdict } from '../../rehearsal/options';
import { tenantOf } from '../../protocol/tenant';
import { attachmentId, requireTask } from '../../store/tasks';
import type { Runner } from './runner';

export type Approve = (request: ApprovalRequest) => ScriptedVerdict | undefined | Promise<ScriptedVerdict | undefined>;

const verdictSchema = z
  .union(
    [z.boolean(), z.strictObject({ reject: z.string() }), z.strictObject({ input: z.json() })],
    'expected true, false, { reject }, { input } or undefined',
  )
  .optional();

/** Refusals which say only that something else got to the request first. */
const OVERTAKEN: unknown[] = ['already-decided', 'request-changed', 'task-ended'];

/** Plays the reviewers, from a script. */
export class Reviewer {
  private readonly asked = new Set<string>();
  private readonly sent = new Set<string>();

  constructor(
    private readonly runner: Runner,
    private readonly approve: Approve,
  ) {}

  /** Answers the requests that an activity's reply shows. Throws if the reply refuses an answer of the script's. */
  async hear(task: string, { view, verdict }: Extract<Reply, { kind: 'done' }>): Promise<void> {
    if (verdict?.outcome === 'refused' && this.sent.has(verdict.id) && !OVERTAKEN.includes(verdict.code))
      throw new Refusal(verdict.code as RefusalCode, `The verdict that approve() gave was refused. ${verdict.message}`);
    for (const hold of view.head.holds) {
      if (hold.kind === 'approval' && !hold.task) await this.answer(task, hold.request);
    }
  }

  private async answer(task: string, request: string): Promise<void> {
    const { store, tasks } = this.runner;
    const { head } = await store.read((db) => requireTask(db, task));
    const step = head.pending.find(({ approval }) => approval?.request === request);
    if (!step?.approval) return;
    const { policy, given } = step.approval;
    const id = `scripted-${request}-${given.length}`;
    if (this.asked.has(id)) return;
    this.asked.add(id);

    // Having approved a step that needs several people, the script is not asked again: it might edit its own edit for ever.
    const spoke = given.some(({ by }) => this.sent.has(`${task}/${step.name}/${by}`));
    const question = { agent: head.agent.name, step: step.name, tool: step.tool, input: step.input, ...tenantOf(head) };
    const verdict = spoke || parseDefinition(verdictSchema, await this.approve(question), 'approve()');
    if (verdict === undefined) return;

    const barred = [...given.map(({ by }) => by), ...(policy.notStarter ? [head.by] : [])];
    const by = policy.approvers?.find((name) => !barred.includes(name)) ?? `reviewer-${given.length + 1}`;
    const rejects = verdict === false || (verdict !== true && 'reject' in verdict);
    const name = rejects ? 'reject' : 'approve';
    const more = typeof verdict === 'boolean' ? {} : 'reject' in verdict ? { reason: verdict.reject } : verdict;
    const payload = { id, request, by, ...more };
    this.sent.add(id).add(`${task}/${step.name}/${by}`);
    const signedIn = { id: attachmentId(task, name, id), vouches: digest(payload) };
    await store.write({ gate: 'shared' }, (db) => db.deposits.put(signedIn));
    const workflow = tasks.get(task);
    if (!workflow?.closure) workflow?.signal(name, payload);
  }
}
