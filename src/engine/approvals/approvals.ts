import { changedPaths, effectiveOf, unstablePaths } from '../../agent/effective';
import type { Effect } from '../../agent/tool';
import type { Actor } from '../../protocol/audit';
import type { Approval, PendingStep, Policy } from '../../protocol/checkpoint';
import type { Command } from '../../protocol/commands';
import { digest, shortId } from '../../protocol/digest';
import { standing } from '../../protocol/status';
import { iso, isDue } from '../../protocol/time';
import { messageOf } from '../../protocol/errors';
import { withTenant } from '../../protocol/tenant';
import type { Edit } from './edits';
import { noteAsked, twinWarning } from './asked';
import { askRule, policyOf } from './rules';
import type { PreparedStep } from '../task/tickets';
import { notifyOf, notifyOfProgress } from '../task/notices';
import { complete, holdFailure } from '../task/outcomes';
import { closeRequest, type OpenRequest } from '../task/requests';
import { isAmong, personOf } from './reviewers';
import type { TaskTransaction } from '../task/transaction';
import { accepted, duplicate, type Outcome } from '../task/verdicts';
import { note, notesOf } from '../../protocol/notes';
import { withdrawBatch } from '../task/withdraw';

export type ApprovalRequest = OpenRequest<'approval'> & { approval: Approval };

/** How many times a step is asked for again because its schema gave something new. */
const REPARSES = 2;

const fingerprintOf = ({ tool, input, effective }: PendingStep) =>
  digest(effective === undefined ? [tool, input] : [tool, input, effective]);

/** Starts a new round, whose request covers this step with this input and nothing else. */
function renew(
  tx: TaskTransaction,
  step: PendingStep,
  terms: Pick<Approval, 'policy' | 'editable' | 'escalated'>,
): Approval {
  const round = (step.approval?.round ?? 0) + 1;
  const fingerprint = fingerprintOf(step);
  const request = shortId('req', tx.id, 'approval', step.name, fingerprint, round);
  return (step.approval = { ...terms, request, round, fingerprint, given: [] });
}

/** The policy that a new request would have, or none if the call needs no approval. */
function policyFor({ head }: TaskTransaction, step: PendingStep, effect: Effect, input: unknown): Policy | undefined {
  const { approval } = step;
  // Once a step has been asked about, no deploy and no edit lets it run unasked.
  if (!effect.approval) return approval?.policy;
  const { when } = effect.approval;
  const skips = (rule: (input: unknown) => unknown) =>
    'unlessExempt' in rule
      ? notesOf(step).exempt === head.agent.version
      : askRule(() => withTenant(rule, [input], head)) === false;
  return !approval && when && skips(when) ? undefined : policyOf(effect.approval, input, head);
}

function holdUnstable(tx: TaskTransaction, step: PendingStep, paths: string): false {
  note(step, { reparsed: undefined });
  const problem = `The schema of ${step.tool} parses the same input differently each time (at ${paths}), so no approval could cover what would run`;
  holdFailure(tx, step, `${problem}. Have the plan give that value, then resume the task.`);
  return false;
}

/** A reason to ask a person, whatever the effect's own rule says. With `afresh`, approvals that were given without it do not count. */
export interface Concern {
  because: string;
  afresh?: boolean;
  terms?: (policy: Policy) => Policy;
}

/** Whether the effect may run with its parsed input. If it may not, the step holds. */
export function isApproved(tx: TaskTransaction, prepared: PreparedStep<Effect>, concern?: Concern): boolean {
  const { step, code, input: parsed } = prepared;
  const { approval } = step;
  const effect = concern ? { ...code, approval: { count: 1, ...code.approval, when: undefined } } : code;
  let policy;
  try {
    policy = policyFor(tx, step, effect, parsed);
  } catch (error) {
    const problem = `The approvers of ${step.tool} cannot be worked out (${messageOf(error, 300)})`;
    holdFailure(tx, step, `${problem}. Mend its \`approvers\` function, then resume the task.`);
    return false;
  }
  if (!policy) return true;
  policy = concern?.terms?.(policy) ?? policy;
  const call = { ...step, effective: effectiveOf(step.input, parsed) };
  const covers = approval?.fingerprint === fingerprintOf(call);
  if (covers && !concern?.afresh && standing(approval, tx.now).length >= approval.policy.count) return true;

  const unstable = unstablePaths(effect, call);
  if (unstable) return holdUnstable(tx, step, unstable);
  const changed = approval?.fingerprint === fingerprintOf(step) && changedPaths(step, parsed);
  if (changed) {
    // A default that is the time in seconds looks stable, and would be asked about for ever.
    const reparsed = (notesOf(step).reparsed ?? 0) + 1;
    if (reparsed > REPARSES) return holdUnstable(tx, step, changed);
    note(step, { reparsed });
  }
  step.effective = call.effective;
  const why = changed ? `The tool's schema now changes ${changed}.` : 'A migration changed the call.';
  const reason = concern?.because ?? (approval && (covers ? 'The earlier approval has gone stale.' : why));
  const { request } = renew(tx, step, { policy, editable: Boolean(effect.edit) && !step.claimed });
  noteAsked(tx, step, prepared.cost.micros, effect);
  tx.hold({ kind: 'approval', request, step: step.name, tool: step.tool, reason });
  return false;
}

function openApprovals(tx: TaskTransaction): ApprovalRequest[] {
  const holds = tx.holds('approval');
  const steps = new Map(holds.length > 0 ? tx.head.pending.map((step) => [step.name, step]) : []);
  return holds.flatMap((hold) => {
    const step = steps.get(hold.step);
    return step?.approval ? [{ hold, step, approval: step.approval }] : [];
  });
}

export function voidChangedApprovals(tx: TaskTransaction): void {
  for (const { hold, step, approval } of openApprovals(tx)) {
    if (approval.fingerprint !== fingerprintOf(step))
      closeRequest(tx, hold, { withdrawn: 'a migration changed the call' });
  }
}

/** With no `command`, it is the deadline that rejects. */
export function reject(
  tx: TaskTransaction,
  { hold, step }: ApprovalRequest,
  command?: Command<'reject'>,
  actor?: Actor,
): Outcome {
  const { by, reason } = command ?? {
    by: 'holdpoint',
    reason: `Nobody approved it before its deadline, ${hold.expiresAt}.`,
  };
  const message = `Step ${step.name} was rejected by ${by}${reason ? `: ${reason}` : '.'}`;
  tx.audit({ type: 'rejected', request: hold.request, step: step.name, reason }, actor);
  closeRequest(tx, hold, { command, message }, actor);
  complete(tx, step, { outcome: 'rejected', by, reason }, {}, actor);
  withdrawBatch(tx, step);
  return accepted(message);
}

export function expireApprovals(tx: TaskTransaction): void {
  for (const request of openApprovals(tx)) {
    const { hold, step, approval } = request;
    const { escalate } = approval.policy;
    // An earlier rejection may have taken the step with it.
    if (!hold.expiresAt || !isDue(hold.expiresAt, tx.now) || !tx.step(step.name)) continue;
    if (!escalate || approval.escalated) {
      reject(tx, request);
      continue;
    }
    approval.escalated = true;
    // From now and not from the first deadline, so that an outage cannot use up the time of people who were never told.
    hold.expiresAt = escalate.deadline === undefined ? undefined : iso(tx.now + escalate.deadline);
    tx.audit({ type: 'escalated', request: hold.request, step: step.name, to: escalate.to });
    notifyOf(tx, 'escalated', hold);
  }
}

/** Replaces the step's input. The approvals so far were for the old one, so a new round begins. */
function applyEdit(
  tx: TaskTransaction,
  { hold, step, approval }: ApprovalRequest,
  { call, approvers, micros }: Edit,
  by: string,
  actor: Actor,
): Approval {
  tx.audit(
    {
      type: 'edited',
      request: hold.request,
      step: step.name,
      from: step.input,
      to: call.input,
      effective: call.effective,
    },
    actor,
  );
  if (tx.task.news && notesOf(step).asked === undefined) note(step, { asked: step.input });
  if (call.key !== step.key) note(step, { twin: undefined });
  Object.assign(step, call, { editedBy: by });
  noteAsked(tx, step, micros);
  return renew(tx, step, { ...approval, policy: { ...approval.policy, ...(approvers && { approvers }) } });
}

export function approve(
  tx: TaskTransaction,
  request: ApprovalRequest,
  command: Command<'approve'>,
  actor: Actor,
  edit?: Edit,
): Outcome {
  const { hold, step } = request;
  const { by, reason } = command;
  const approval = edit ? applyEdit(tx, request, edit, by, actor) : request.approval;
  const reopen = (why: string) => {
    closeRequest(tx, hold, { command, withdrawn: `${by} edited the input, and it is now ${approval.request}` }, actor);
    const { twin } = notesOf(step);
    // The new request keeps the deadline, or edits could put it off for ever.
    tx.hold({ ...hold, request: approval.request, reason: twin ? `${why} ${twinWarning(twin)}` : why });
  };
  if (edit?.unseen) {
    reopen(`${by} edited the input, and its schema then set ${edit.unseen}.`);
    const problem = `The edit is saved, but not approved: the schema sets ${edit.unseen}, which you have not seen`;
    return accepted(`${problem}. Look at request ${approval.request}, and approve that.`);
  }
  if (edit?.approvers && !isAmong(tx, approval, by)) {
    reopen(`${by} edited the input, and it now needs other approvers.`);
    return accepted(
      `The edit is saved, but not approved: request ${approval.request} needs one of ${edit.approvers.join(', ')}.`,
    );
  }
  const others = standing(approval, tx.now);
  if (others.some((given) => personOf(given.by) === personOf(by))) {
    return duplicate(`"${by}" has already approved, and someone else must too.`);
  }
  const lapsed = others.length < approval.given.length ? ' An earlier approval has gone stale.' : '';
  approval.given = [...others, { by, at: iso(tx.now), authenticated: actor.authenticated ?? false }];
  tx.audit({ type: 'approved', request: approval.request, step: step.name, reason }, actor);

  const names = approval.given.map((given) => given.by).join(' and ');
  const message = `Step ${step.name} was ${edit ? 'edited and ' : ''}approved by ${names}.`;
  const missing = approval.policy.count - approval.given.length;
  if (missing <= 0) {
    closeRequest(tx, hold, { command, message }, actor);
    return accepted(message);
  }
  if (edit) reopen(`${by} edited the input.`);
  else notifyOfProgress(tx, hold);
  return accepted(`${message}${lapsed} Request ${approval.request} needs ${missing} more.`);
}
