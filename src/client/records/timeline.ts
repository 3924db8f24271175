import type { AuditEntry, AuditEvent } from '../../protocol/audit';
import { describeLimits, formatAmount, meterName, type Spend } from '../../protocol/budget';
import type { Hold } from '../../protocol/checkpoint';
import { diff } from '../../protocol/diff';
import { messageOf } from '../../protocol/errors';
import { nameSome } from '../../present/text';

type Event<Type extends AuditEvent['type']> = Extract<AuditEvent, { type: Type }>;

const because = (reason: string | undefined) => (reason ? `: ${reason}` : '');
const valueOf = (value: unknown) => (value === undefined ? 'none' : messageOf(JSON.stringify(value), 80));
const list = (items: string[]) => nameSome(items, 5);

function edits({ from, to }: Event<'edited'>): string {
  return list(
    diff(from, to, 'input').map(({ path, before, after }) => `${path} ${valueOf(before)} → ${valueOf(after)}`),
  );
}

/** What an attempt cost, in words. Empty if it cost nothing. */
export function describeCost({ micros, tokens, time }: Partial<Spend> = {}): string {
  const parts = [
    micros && `money ${formatAmount('micros', micros)}`,
    tokens && `${formatAmount('tokens', tokens)} tokens`,
    time && formatAmount('time', time),
  ];
  return parts.filter(Boolean).join(', ');
}

function costing(cost: Partial<Spend> | undefined): string {
  const words = describeCost(cost);
  return words && ` (${words})`;
}

export function nameHold(hold: Hold): string {
  switch (hold.kind) {
    case 'operator':
      return hold.from ? `hold of parent task ${hold.from}` : 'operator hold';
    case 'fleet':
      return `fleet hold ${hold.name}`;
    case 'budget':
      return `budget hold on the ${meterName(hold.limit)} limit of ${hold.name}`;
    case 'approval':
    case 'in-doubt':
    case 'failure':
      return `${hold.kind} hold on ${hold.step === undefined ? 'the plan' : `step ${hold.step}`} (${hold.request})`;
  }
}

function planned({ next, steps }: Event<'planned'>): string {
  if (next === 'steps') return `Planned ${list(steps.map(({ name, tool }) => `${name} (${tool})`))}`;
  return { wait: 'Planned to wait', done: 'The plan finished the task', fail: 'The plan failed the task' }[next];
}

const ATTEMPTS = {
  failed: 'failed',
  unknown: 'has no known outcome',
  interrupted: 'was interrupted',
  lost: 'was lost',
};
const OUTCOMES = { done: 'is done', failed: 'ended as failed', rejected: 'ended as rejected' };
const SOURCES = { ledger: ', by the ledger', lookup: ", by the provider's word", person: ", by a person's word" };
const ANSWERS = { applied: 'it was applied', 'not-applied': 'it was not applied', unknown: 'no clear answer' };

/**
 * An entry as one phrase for a timeline, without its time or actor.
 * It quotes text from agents and people as it is, so escape it for wherever it is shown.
 */
export function describeEntry(entry: AuditEntry): string {
  switch (entry.type) {
    case 'started':
      return `Started agent ${entry.agent}${entry.version > 0 ? `, version ${entry.version}` : ''}`;
    case 'restored':
      return `Rebuilt from the store, as epoch ${entry.epoch}`;
    case 'migrated':
      return `Migrated from agent version ${entry.from} to ${entry.to}`;
    case 'planned':
      return planned(entry) + costing(entry.cost);
    case 'claimed':
      return `Step ${entry.step} claimed key ${entry.key.slice(0, 12)} to run effect ${entry.tool} (claim ${entry.claim})`;
    case 'attempt': {
      const what = entry.step === undefined ? 'A planning call' : `An attempt at step ${entry.step}`;
      return `${what} ${ATTEMPTS[entry.outcome]}${costing(entry.cost)}${because(entry.error)}`;
    }
    case 'completed':
      if (entry.reusedFrom)
        return `Step ${entry.step} did not run: it reused the result of step ${entry.reusedFrom.step} of task ${entry.reusedFrom.task}, which has the same business key`;
      return `Step ${entry.step} ${OUTCOMES[entry.outcome]}${entry.source ? SOURCES[entry.source] : ''}${costing(entry.cost)}`;
    case 'lookup':
      return `Asked the provider about step ${entry.step}: ${ANSWERS[entry.answer]}`;
    case 'evidence':
      if (entry.contradicts)
        return `WARNING: claim ${entry.claim} of step ${entry.step} succeeded after it was answered with "not applied". The effect may have been applied twice`;
      return `Claim ${entry.claim} of step ${entry.step} reported late: ${ANSWERS[entry.applied ? 'applied' : 'not-applied']}`;
    case 'held':
      return `Placed the ${nameHold(entry.hold)}${because(entry.hold.reason)}`;
    case 'lifted':
      return `Lifted the ${nameHold(entry.hold)}`;
    case 'sealed':
      return `Sealed checkpoint ${entry.sequence} as ${entry.status}`;
    case 'repaired':
      return `Repaired checkpoint ${entry.sequence} from a good copy`;
    case 'resumed':
      return `Resumed from checkpoint ${entry.sequence}`;
    case 'refused':
      return entry.message;
    case 'approved':
    case 'rejected':
      return `${entry.type === 'approved' ? 'Approved' : 'Rejected'} step ${entry.step} (${entry.request})${because(entry.reason)}`;
    case 'edited':
      return `Edited step ${entry.step}: ${edits(entry)}`;
    case 'escalated':
      return `Escalated step ${entry.step} (${entry.request}) to ${list(entry.to)}`;
    case 'resolved':
      if (entry.supplied !== undefined)
        return `Supplied the result of step ${entry.step}, ${valueOf(entry.supplied)}${because(entry.reason)}`;
      return `Resolved step ${entry.step} as ${entry.applied ? 'applied' : 'not applied'}${entry.retry === false ? ', and gave it up' : ''}${because(entry.reason)}`;
    case 'budget':
      return `Changed the limits from (${describeLimits(entry.from)}) to (${describeLimits(entry.to)})${because(entry.reason)}`;
    case 'interrupted':
      return 'The turn was interrupted';
    case 'message':
      return 'Queued a message for the agent';
    case 'cancelled':
      return `Began to end the task${because(entry.reason)}`;
    case 'pruned':
      return `Pruned the task's checkpoints and its ${entry.n - 1} earlier entries`;
  }
}
