import { meterName } from '../protocol/budget';
import type { Hold, HoldOf, PendingStep } from '../protocol/checkpoint';
import { requestOf } from '../protocol/status';
import { facts, indent, line, safe, visible } from '../protocol/text';
import type { Session } from './session';

interface Explained {
  headline: string;
  facts?: [string, string | undefined][];
  advice?: string;
  /** What each command does, and the command. */
  remedies: [string, string][];
}

/** `task` is the one that has the hold, and `step` the call that the hold is about. */
interface Subject {
  session: Session;
  task: string;
  step?: PendingStep;
}

function explainApproval(hold: HoldOf<'approval'>, { session, task, step }: Subject): Explained {
  const { policy, given = [], editable, escalated } = step?.approval ?? {};
  const approvers = policy?.approvers && [...policy.approvers, ...((escalated && policy.escalate?.to) || [])];
  const answer = (verb: string, ...flags: string[]) =>
    session.commandFor(verb, task, '--request', hold.request, ...flags);
  const names = given.map(({ by }) => by).join(', ');
  return {
    headline: `step ${hold.step} needs approval to call ${hold.tool}`,
    facts: [
      ['Approvers', approvers?.join(', ')],
      [
        'Approved',
        policy && policy.count > 1 ? `${given.length} of ${policy.count}${names && `, by ${names}`}` : undefined,
      ],
      ['Edited by', step?.editedBy],
      ['Expires', hold.expiresAt],
    ],
    advice: policy?.authenticated
      ? 'This request takes only an answer from someone who has signed in, as in the review console.'
      : editable
        ? 'To approve it with changes, add --input and the whole new input.'
        : undefined,
    remedies: policy?.authenticated
      ? []
      : [
          ['Approve', answer('approve')],
          ['Reject', answer('reject')],
        ],
  };
}

function explainDoubt(hold: HoldOf<'in-doubt'>, { session, task }: Subject): Explained {
  const resolve = (...flags: string[]) => session.commandFor('resolve', task, '--request', hold.request, ...flags);
  return {
    headline: `step ${hold.step} may or may not have happened`,
    facts: [
      ['Tool', hold.tool],
      ['Key', hold.key],
      ['Attempted', hold.claimedAt],
      ['Settles', hold.settlesAt],
    ],
    advice:
      `Look at the provider for a call with this key or input, made from ${hold.claimedAt} on.\n` +
      `Finding none counts only after ${hold.settlesAt}: until then it could still arrive.\n` +
      'If you find it, add --result and the JSON that the tool would have returned.',
    remedies: [
      ['It happened', resolve('--applied')],
      ['It did not', resolve('--not-applied')],
    ],
  };
}

function explainBudget(hold: HoldOf<'budget'>, { session }: Subject): Explained {
  const { scope, name, limit, max, used, need, until } = hold;
  const raised = `${Math.max(2 * max, used + need, 1)}${limit === 'time' ? 'ms' : ''}`;
  const shared = scope === 'fleet' ? ['--shared'] : [];
  return {
    headline: `the ${meterName(limit)} limit of ${scope === 'fleet' ? 'shared budget' : 'task'} ${name} is reached`,
    facts: [['Period ends', until]],
    remedies: [['Raise it, for example', session.commandFor('budget', name, ...shared, `--${limit}`, raised)]],
  };
}

function explain(hold: Hold, subject: Subject): Explained {
  const { session, task, step } = subject;
  switch (hold.kind) {
    case 'operator': {
      const cause = hold.restored ? 'reset or restored' : hold.from ? `held with its parent ${hold.from}` : 'paused';
      return {
        headline: `${cause}${hold.by ? ` by ${hold.by}` : ''}`,
        facts: [['Deadline', hold.abortAt]],
        remedies: [
          hold.from
            ? ['See why', session.commandFor('status', hold.from)]
            : ['Resume', session.commandFor('resume', task)],
        ],
      };
    }
    case 'fleet':
      return {
        headline: `held by fleet hold ${hold.name}${hold.by ? `, from ${hold.by}` : ''}`,
        facts: [['Deadline', hold.abortAt]],
        remedies: [['Release every task under it', session.commandFor('fleet resume', hold.name)]],
      };
    case 'budget':
      return explainBudget(hold, subject);
    case 'approval':
      return explainApproval(hold, subject);
    case 'in-doubt':
      return explainDoubt(hold, subject);
    case 'failure': {
      const remedies: Explained['remedies'] = [['Try again', session.commandFor('resume', task)]];
      const giveUp = session.commandFor('reject', task, '--request', hold.request);
      // A step that may have been applied cannot be given up.
      if (!step?.doubt) remedies.push([hold.step === undefined ? 'Fail the task' : 'Give up the step', giveUp]);
      return {
        headline: hold.step === undefined ? 'the task cannot plan' : `step ${hold.step} failed in ${hold.tool}`,
        remedies,
      };
    }
  }
}

/** What a hold is, what to look at, and the commands that lift it. An input is never shortened: it is what is judged. */
export function describeHold(hold: Hold, subject: Subject): string {
  const explained = explain(hold, subject);
  const { step } = subject;
  const parts = [
    facts([
      ['Child task', hold.task],
      ['Request', requestOf(hold)],
      ['Since', hold.since],
      ['Reason', hold.reason],
      ...(explained.facts ?? []),
    ]),
    step && `Input: ${visible(JSON.stringify(step.input, null, 2))}`,
    explained.advice,
    facts(explained.remedies),
  ];
  return safe`Hold (${hold.kind}): ` + `${line(explained.headline)}\n${indent(parts.filter(Boolean).join('\n'))}`;
}
