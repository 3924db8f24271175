import type { Actor } from '../../protocol/audit';
import type { Approval, PendingStep } from '../../protocol/checkpoint';
import { Refusal } from '../../protocol/errors';
import type { Answer } from '../../protocol/commands';
import type { TaskTransaction } from '../task/transaction';

/** Names that differ only in case, width, spacing or invisible characters are one person's. */
export function personOf(name: string): string {
  return name
    .replace(/\p{Default_Ignorable_Code_Point}|(?!\s)\p{Cc}/gu, '')
    .normalize('NFKC')
    .replace(/\s+/g, ' ')
    .trim()
    .toLowerCase();
}

export function requireAuthentication(required: boolean | undefined, { name }: { name: string }, actor: Actor): void {
  if (!required || actor.authenticated) return;
  const problem = `Step ${name} takes verdicts only from someone signed in`;
  throw new Refusal('authentication-required', `${problem}. Use the review page.`);
}

function approversOf({ policy: { approvers, escalate }, escalated }: Approval): string[] | undefined {
  return approvers && [...approvers, ...(escalated ? (escalate?.to ?? []) : [])];
}

/** Whether the request's policy names the person, or names nobody. */
export function isAmong({ head }: TaskTransaction, approval: Approval, by: string): boolean {
  const allowed = approversOf(approval)?.concat(approval.policy.inline ? (head.by ?? []) : []);
  return allowed?.some((name) => personOf(name) === personOf(by)) ?? true;
}

/** Refuses an approve or a reject from someone whom the request's policy does not allow it. */
export function checkReviewer(
  tx: TaskTransaction,
  step: PendingStep,
  approval: Approval,
  command: Answer,
  actor: Actor,
): void {
  const person = personOf(command.by);
  const refuse = (problem: string) => new Refusal('not-an-approver', `"${command.by}" ${problem}.`);
  requireAuthentication(approval.policy.authenticated, step, actor);
  if (person === '') throw refuse('is nothing but invisible characters. Give your name as `by`');
  if (!isAmong(tx, approval, command.by))
    throw refuse(`may not decide step ${step.name}. Ask one of: ${approversOf(approval)?.join(', ')}`);
  if (command.name === 'approve' && approval.policy.notStarter && person === personOf(tx.head.by ?? '')) {
    throw refuse(`started the task, and so may not approve step ${step.name}. Ask someone else`);
  }
}
