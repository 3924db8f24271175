import { toolOf, type Agent } from '../agent/agent';
import { prepare } from '../agent/prepare';
import type { Effect } from '../agent/tool';
import type { Actor } from '../protocol/audit';
import type { Approval, PendingStep } from '../protocol/checkpoint';
import type { Command } from '../protocol/commands';
import { digest, shortId } from '../protocol/digest';
import { messageOf, Refusal } from '../protocol/errors';
import { exact, type Json } from '../protocol/json';
import { iso, isDue } from '../protocol/time';
import { notifyOf } from './notices';
import { complete } from './outcomes';
import { closeRequest, personOf, type Answer, type OpenRequest } from './requests';
import type { Turn } from './turn';

type Request = OpenRequest<'approval'>;

const fingerprintOf = ({ tool, input }: PendingStep) => digest([tool, input]);

/** A rule is a user's code. One that throws has said neither yes nor no. */
function ruling(rule: () => unknown): unknown {
  try {
    const said = rule();
    if (said instanceof Promise) said.catch(() => undefined);
    return said;
  } catch {
    return undefined;
  }
}

/** Starts a new round, whose request covers this step with this input and nothing else. */
function renew(turn: Turn, step: PendingStep, terms: Pick<Approval, 'policy' | 'editable' | 'escalated'>): Approval {
  const round = (step.approval?.round ?? 0) + 1;
  const fingerprint = fingerprintOf(step);
  const request = shortId('req', turn.id, 'approval', step.name, fingerprint, round);
  return (step.approval = { ...terms, request, round, fingerprint, given: [] });
}

function isStale({ given: [first], policy: { staleAfter } }: Approval, now: number): boolean {
  return first !== undefined && staleAfter !== undefined && Date.parse(first.at) + staleAfter < now;
}

/** Whether the effect may run. If it may not, the step holds for approval. */
export function isApproved(turn: Turn, step: PendingStep, effect: Effect, input: unknown): boolean {
  const { approval } = step;
  const stale = approval && isStale(approval, turn.now);
  if (approval?.fingerprint === fingerprintOf(step) && approval.given.length >= approval.policy.count && !stale)
    return true;
  const { when, ...policy } = effect.approval ?? { ...approval?.policy, count: approval?.policy.count ?? 1 };
  if (!approval && (!effect.approval || (when && ruling(() => when(input)) === false))) return true;

  const { request } = renew(turn, step, {
    policy: structuredClone(policy),
    editable: Boolean(effect.edit) && !step.claimed,
  });
  const reason = stale ? 'The earlier approval has gone stale.' : undefined;
  turn.hold({ kind: 'approval', request, step: step.name, tool: step.tool, reason });
  return false;
}

function openRequests(turn: Turn): (Request & { approval: Approval })[] {
  const holds = turn.holds('approval');
  const steps = new Map(holds.length > 0 ? turn.head.pending.map((step) => [step.name, step]) : []);
  return holds.flatMap((hold) => {
    const step = steps.get(hold.step);
    return step?.approval ? [{ hold, step, approval: step.approval }] : [];
  });
}

export function voidChangedApprovals(turn: Turn): void {
  for (const { hold, step, approval } of openRequests(turn)) {
    if (approval.fingerprint !== fingerprintOf(step))
      closeRequest(turn, hold, { withdrawn: 'a migration changed the call' });
  }
}

function turnDown(
  turn: Turn,
  { hold, step }: Request,
  by: string,
  reason?: string,
  command?: Answer,
  actor?: Actor,
): string {
  const message = `Step ${step.name} was rejected by ${by}${reason ? `: ${reason}` : '.'}`;
  turn.audit({ type: 'rejected', request: hold.request, step: step.name, reason }, actor);
  closeRequest(turn, hold, { command, message }, actor);
  complete(turn, step, { outcome: 'rejected', by, reason }, {}, actor);
  return message;
}

export function expireApprovals(turn: Turn): void {
  for (const request of openRequests(turn)) {
    const { hold, step, approval } = request;
    const { escalate } = approval.policy;
    if (!hold.expiresAt || !isDue(hold.expiresAt, turn.now)) continue;
    if (!escalate || approval.escalated) {
      turnDown(turn, request, 'holdpoint', `Nobody approved it before its deadline, ${hold.expiresAt}.`);
      continue;
    }
    approval.escalated = true;
    hold.expiresAt = escalate.deadline === undefined ? undefined : iso(turn.now + escalate.deadline);
    turn.audit({ type: 'escalated', request: hold.request, step: step.name, to: escalate.to });
    notifyOf(turn, 'escalated', hold);
  }
}

export function requireAuthentication({ approval, name }: PendingStep, actor: Actor): void {
  if (!approval?.policy.authenticated || actor.authenticated) return;
  throw new Refusal(
    'authentication-required',
    `Step ${name} takes verdicts only from someone signed in. Use the review page.`,
  );
}

function checkReviewer(turn: Turn, step: PendingStep, { by, name }: Answer, actor: Actor): Approval {
  const { approval } = step;
  if (!approval)
    throw new Refusal('request-changed', `Step ${step.name} is not waiting for approval. Look at the task again.`);
  requireAuthentication(step, actor);
  const { approvers, escalate, notStarter } = approval.policy;
  const allowed = approvers && [...approvers, ...((approval.escalated && escalate?.to) ?? [])];
  if (allowed && !allowed.map(personOf).includes(personOf(by))) {
    throw new Refusal(
      'not-an-approver',
      `"${by}" may not decide step ${step.name}. Ask one of: ${allowed.join(', ')}.`,
    );
  }
  if (name === 'approve' && notStarter && personOf(by) === personOf(turn.head.by ?? '')) {
    throw new Refusal(
      'not-an-approver',
      `"${by}" started the task, and so may not approve step ${step.name}. Ask someone else.`,
    );
  }
  return approval;
}

/** The input and keys that the step would have after a reviewer's edit. */
export function checkEdit(
  turn: Turn,
  agent: Agent,
  step: PendingStep,
  edited: unknown,
): Partial<PendingStep> & { input: Json } {
  const effect = toolOf(agent, step.tool);
  const rule = effect?.kind === 'effect' && !step.claimed && !step.doubt && effect.edit;
  const refuse = (problem: string) => new Refusal('edit-not-allowed', `${problem}. Approve it as it is, or reject it.`);
  if (!rule) throw refuse(`The input of step ${step.name} may not be edited`);
  let input, prepared;
  try {
    input = exact(edited, 'input');
    prepared = prepare(agent, turn.id, { ...step, input });
  } catch (error) {
    throw new Refusal('invalid-input', `${messageOf(error)} Correct the edit and approve again.`);
  }
  const parsed = prepared.input;
  if (rule !== true && ruling(() => rule(parsed, prepare(agent, turn.id, step).input)) !== true) {
    throw refuse(`The tool ${step.tool} does not allow this edit`);
  }
  return { input, ...prepared.keys };
}

/** Returns what to tell the reviewer, or nothing if they had already approved. */
export function approve(
  turn: Turn,
  { hold, step }: Request,
  command: Command<'approve'>,
  actor: Actor,
  edit?: () => ReturnType<typeof checkEdit>,
): string | undefined {
  const { by, reason } = command;
  let approval = checkReviewer(turn, step, command, actor);
  if (edit) {
    const edited = edit();
    turn.audit({ type: 'edited', request: hold.request, step: step.name, from: step.input, to: edited.input }, actor);
    Object.assign(step, edited, { editedBy: by });
    approval = renew(turn, step, approval);
  }
  if (isStale(approval, turn.now))
    approval.given = approval.given.filter((one) => !isStale({ ...approval, given: [one] }, turn.now));
  if (approval.given.some((given) => personOf(given.by) === personOf(by))) return undefined;
  approval.given.push({ by, at: iso(turn.now), authenticated: actor.authenticated ?? false });
  turn.audit({ type: 'approved', request: approval.request, step: step.name, reason }, actor);

  const missing = approval.policy.count - approval.given.length;
  const message = `Step ${step.name} was ${edit ? 'edited and ' : ''}approved by ${approval.given.map((given) => given.by).join(' and ')}.`;
  if (missing <= 0) {
    closeRequest(turn, hold, { command, message }, actor);
    return message;
  }
  if (edit) {
    closeRequest(
      turn,
      hold,
      { command, withdrawn: `${by} edited the input, and it is now ${approval.request}` },
      actor,
    );
    turn.hold({ ...hold, request: approval.request });
  }
  return `${message} Request ${approval.request} needs ${missing} more.`;
}

export function reject(turn: Turn, request: Request, command: Command<'reject'>, actor: Actor): string {
  checkReviewer(turn, request.step, command, actor);
  return turnDown(turn, request, command.by, command.reason, command, actor);
}
