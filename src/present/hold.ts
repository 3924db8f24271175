import type { Checkpoint, Hold, HoldOf, PendingStep } from '../protocol/checkpoint';
import type { Json } from '../protocol/json';
import { BUILT_IN } from '../protocol/names';
import { isUndoing, notesOf } from '../protocol/notes';
import { hasEnded, standing, stepOf } from '../protocol/status';
import { amountInWords, limitName } from './amounts';
import { say, type Phrase } from './phrase';
import { raiseFor, type Remedy } from './remedy';

// What a hold means and what can be done about it, for the command line, the review page, the Temporal UI and notices.
// Workflow code and the browser load this folder, so it imports neither zod nor anything of Node's.

export interface Wording {
  /** Its kind, in a word or two. */
  state: string;
  /** A heading. Neither it nor `need` has text that a model wrote. */
  title: Phrase;
  /** Ends a sentence that begins with the task. */
  need: Phrase;
  /** Stands alone, and names the step. */
  headline: Phrase;
}

export interface PresentedHold extends Wording {
  facts: [label: string, value: Phrase][];
  /** The call that the hold is about. */
  step?: PendingStep;
  /** All that the step, or the plan, last threw. */
  thrown?: string;
  advice: Phrase[];
  /** Only those that would work. */
  remedies: Remedy[];
}

/** What only the store knows. */
export interface Diagnosis {
  /** With no `step`, it is the plan that threw. */
  thrown: { step?: string; text: string }[];
  /** The steps that were resolved as applied with no result, and the request that can still supply one. */
  missing: { step: string; request: string }[];
  /** How many tasks wait on the task's shared budget, what their next calls need in all, and what is used. */
  sharers?: { tasks: number; need: number; used: number };
}

/** The task that has the hold. For a child's hold it may be the parent, of which less can be learnt. */
export interface Situation extends Pick<
  Checkpoint,
  'task' | 'status' | 'holds' | 'pending' | 'seal' | 'error' | 'engine'
> {
  /** Whoever reads this can answer as someone who has signed in. */
  signedIn?: boolean;
  diagnosis?: Diagnosis;
  currency?: string;
}

type Optional<Item> = Item | false | '' | undefined;
interface Details {
  facts?: Record<string, Optional<Phrase>>;
  advice?: Optional<Phrase>[];
  remedies: Optional<Remedy>[];
  /** Only someone signed in may answer. */
  authenticated?: boolean;
  thrown?: string;
}
const STANDS = say`the effect that it would undo stays as it is`;
const TOLD = say`the agent is told that the step failed`;

type Subject = Situation & { step?: PendingStep };

const some = <Item>(items: Optional<Item>[] = []) => items.filter((item): item is Item => Boolean(item));
const timeOf = (time?: string) => time && [{ time }];

const cannotUndo = ({ step, tool }: HoldOf<'failure'>) => step === undefined && tool === BUILT_IN.undo;

export function wordingOf(hold: Hold): Wording {
  switch (hold.kind) {
    case 'approval':
      return {
        state: 'Needs approval',
        title: say`Approve ${hold.tool}?`,
        need: say`needs approval for ${hold.tool}`,
        headline: say`step ${hold.step} needs approval to call ${hold.tool}`,
      };
    case 'in-doubt':
      if (hold.applied) {
        return {
          state: 'Needs a result',
          title: say`${hold.tool} did happen, and needs a result`,
          need: say`needs a result for ${hold.tool}, which did happen`,
          headline: say`step ${hold.step} did happen, and needs a result`,
        };
      }
      return {
        state: 'In doubt',
        title: say`Did ${hold.tool} happen?`,
        need: say`is in doubt whether ${hold.tool} happened`,
        headline: say`step ${hold.step} may or may not have happened`,
      };
    case 'failure':
      if (cannotUndo(hold)) {
        return {
          state: 'Cannot undo',
          title: say`The task cannot undo its effects`,
          need: say`cannot undo its effects, and is held`,
          headline: say`the task cannot undo its effects`,
        };
      }
      return {
        state: 'Failed',
        title: hold.tool ? say`${hold.tool} failed` : say`The task cannot go on`,
        need: say`has failed ${hold.tool ? say`at ${hold.tool}` : say`to plan`}, and is held`,
        headline: hold.step === undefined ? say`the task cannot plan` : say`step ${hold.step} failed in ${hold.tool}`,
      };
    case 'budget': {
      const [shared, limit] = [hold.scope === 'fleet' && say`shared budget ${hold.name}`, [limitName(hold.limit)]];
      const stopped = say`is stopped by ${shared ? say`${shared}'s` : say`a`} ${limit} limit`;
      return {
        state: 'Over budget',
        title: shared ? say`Shared budget ${hold.name} is at its limit` : say`Over budget`,
        need: hold.limit === 'repeats' ? say`is stopped in a loop` : stopped,
        headline: say`the ${limit} limit of ${shared || say`task ${hold.name}`} is reached`,
      };
    }
    case 'fleet':
      return {
        state: 'Fleet hold',
        title: say`Held by fleet hold ${hold.name}`,
        need: say`is paused`,
        headline: say`held by fleet hold ${hold.name}${hold.by && say`, from ${hold.by}`}`,
      };
    case 'operator': {
      const by = hold.by && say` by ${hold.by}`;
      const parent = hold.from && say`with its parent ${{ task: hold.from }}`;
      return {
        state: 'Paused',
        title: parent ? say`Held ${parent}` : say`Paused${by}`,
        need: say`is paused`,
        headline: say`${hold.restored ? say`reset or restored` : parent ? say`held ${parent}` : say`paused`}${by}`,
      };
    }
  }
}

function approval({ request, expiresAt }: HoldOf<'approval'>, { task: target, step }: Subject): Details {
  const { policy, given: all = [], editable = false, escalated } = step?.approval ?? {};
  const given = step?.approval ? standing(step.approval, Date.now()) : [];
  const stale = all.filter((one) => !given.includes(one)).map(({ by }) => by);
  const { approvers, escalate, count = 1, notStarter, staleAfter, authenticated } = policy ?? {};
  const names = given.map(({ by }) => by).join(', ');
  const added = (escalated && escalate?.to) || [];
  return {
    authenticated,
    facts: {
      Approvers: approvers && say`${[...approvers, ...added].join(', ')}`,
      'Escalated to': added.length > 0 && say`${added.join(', ')}`,
      'So far': count > 1 && say`${[`${given.length} of ${count}`]} approvals${names && say`: ${names}`}`,
      'Gone stale': stale.length > 0 && say`${stale.join(', ')}`,
      'Counts until':
        staleAfter !== undefined && given[0] && timeOf(new Date(Date.parse(given[0].at) + staleAfter).toISOString()),
      'Edited by': step?.editedBy && say`${step.editedBy}`,
      [escalate && !escalated ? 'Escalates' : 'Expires']: timeOf(expiresAt),
    },
    advice: [
      notStarter && say`Whoever started the task may not approve.`,
      staleAfter !== undefined && say`An approval is good for ${[amountInWords('time', staleAfter)]}.`,
    ],
    remedies: [
      { label: 'Approve', command: 'approve', target, request, editable },
      {
        ...{ label: 'Reject', command: 'reject', target, request },
        consequence: say`The call will not run, and ${step?.undoes ? STANDS : say`the agent is told why`}.`,
      },
    ],
  };
}

const thrownBy = ({ diagnosis }: Subject, name?: string) => diagnosis?.thrown.find(({ step }) => step === name)?.text;

function resolutions(subject: Subject, request: string): Remedy[] {
  const { task: target, step } = subject;
  const resolve = { command: 'resolve', target, request } as const;
  const happened: Remedy = { ...resolve, label: 'It happened', applied: true };
  // Its undo is given the result.
  if (step && notesOf(step).order) happened.needsResult = true;
  if (isUndoing(subject) && !step?.undoes) {
    const kept = say`The call will not run again, since the task is ending. If it did happen, it will not be undone.`;
    return [happened, { ...resolve, label: 'It did not happen', applied: false, retry: false, consequence: kept }];
  }
  const again = say`The call will run again. If it did happen, it will have happened twice.`;
  const never = say`The call will not run again, and ${step?.undoes ? STANDS : TOLD}.`;
  return [
    happened,
    { ...resolve, label: 'It did not happen', applied: false, consequence: again },
    { ...resolve, label: 'It did not, and do not retry', applied: false, retry: false, consequence: never },
  ];
}

function supply(label: string, target: string, request: string, result?: Json): Remedy {
  return { label, command: 'resolve', target, request, applied: true, needsResult: true, result };
}

function doubt(hold: HoldOf<'in-doubt'>, subject: Subject): Details {
  const { request, tool, key, claimedAt, settlesAt, applied, kept } = hold;
  const { task, step } = subject;
  const authenticated = hold.authenticated ?? step?.approval?.policy.authenticated;
  const facts = { Tool: say`${tool}`, Key: say`${key}`, Attempted: timeOf(claimedAt) };
  if (applied) {
    const offer = kept !== undefined && say` What could be kept of it is offered: check it first.`;
    const advice = [say`It will not run again. The agent needs its result.${offer}`];
    return { authenticated, facts, advice, remedies: [supply('Give its result', task, request, kept)] };
  }
  return {
    authenticated,
    facts: { ...facts, Settles: timeOf(settlesAt) },
    thrown: thrownBy(subject, hold.step),
    advice: [
      say`Look at the provider for a call with this key or input, made from ${{ time: claimedAt }} on.`,
      say`Finding none counts only after ${{ time: settlesAt }}: until then it could still arrive.`,
    ],
    remedies: resolutions(subject, request),
  };
}

/** A resume is refused while the task is over its budget. */
function resume({ task, holds }: Subject, remedy: Pick<Remedy, 'label' | 'consequence'> & Pick<Subject, 'seal'>) {
  const overBudget = holds.some((hold) => hold.kind === 'budget' && (!hold.task || hold.name === task));
  if (overBudget) return { advice: [say`It can be resumed once its budget is raised.`], remedies: [] };
  return { advice: [], remedies: [{ ...remedy, command: 'resume', target: task } as const] };
}

function failure(hold: HoldOf<'failure'>, subject: Subject): Details {
  const { request, step: name } = hold;
  const { task: target, step, diagnosis } = subject;
  const thrown = thrownBy(subject, name);
  const giveUp = (label: string, consequence: Phrase): Remedy => ({
    label,
    command: 'reject',
    target,
    request,
    consequence,
  });
  const consequence = say`This retries every failed step of the task, and lifts its pause if it has one.`;
  const retry = resume(subject, { label: 'Try again', consequence });

  if (cannotUndo(hold)) {
    const remedies = [...retry.remedies, giveUp('End it as it stands', say`Nothing more will be undone.`)];
    return { advice: retry.advice, remedies };
  }
  if (name === undefined) {
    const missing = diagnosis?.missing ?? [];
    const lack = (step: string) =>
      say`Step ${step} was resolved with no result. If the plan needs one, supply it and try again.`;
    return {
      thrown,
      advice: [...missing.map(({ step }) => lack(step)), ...retry.advice],
      remedies: [
        ...missing.map(({ step, request }) => ({ ...supply('Supply the result', target, request), step })),
        ...retry.remedies,
        giveUp('Fail the task', say`The task will end as failed.`),
      ],
    };
  }
  if (step?.doubt) {
    return {
      thrown,
      authenticated: step.approval?.policy.authenticated,
      facts: { Key: step.key && say`${step.key}` },
      advice: [say`It may have been applied. Mend the cause and try again, or look at the provider.`, ...retry.advice],
      remedies: [...retry.remedies, ...resolutions(subject, request)],
    };
  }
  const abandon = giveUp(
    'Give up the step',
    step?.undoes ? say`It is not tried again, and ${STANDS}.` : say`The agent is told that the step failed.`,
  );
  // A child that has ended is not run again.
  if (step?.child) return { facts: { 'Ran as': [{ task: step.child }] }, remedies: [abandon] };
  return { thrown, advice: retry.advice, remedies: [...retry.remedies, abandon] };
}

function budget(hold: HoldOf<'budget'>, { task, diagnosis, currency }: Subject): Details {
  const { scope, name, until, limit } = hold;
  const { tasks = 0, need = 0, used = 0 } = diagnosis?.sharers ?? {};
  const amount = (amount: number) => [amountInWords(limit, amount, currency)];
  const all =
    need > 0 && say` Their next calls need ${amount(need)} in all, which a limit of ${amount(used + need)} allows.`;
  const crowd = tasks > 1 && say`${[String(tasks)]} tasks wait on it.${all}`;
  return {
    facts: {
      'Budget of': scope === 'task' && name !== task && [{ task: name }],
      'Queued for room from': timeOf(until),
    },
    advice: [
      scope === 'fleet' && say`Other tasks share this budget, and may use a raise first.`,
      scope === 'fleet' && crowd,
    ],
    remedies: [{ label: 'Raise it, for example', command: 'budget', target: name, ...raiseFor(hold) }],
  };
}

function pause({ from, restored, abortAt }: HoldOf<'operator'>, subject: Subject): Details {
  const facts = { Deadline: timeOf(abortAt) };
  if (from) return { facts, remedies: [{ label: 'See why', command: 'status', target: from }] };
  if (restored && !subject.seal) return { facts, advice: [say`It can be resumed once it is sealed.`], remedies: [] };
  return { facts, ...resume(subject, { label: 'Resume', seal: restored && subject.seal }) };
}

function detailsOf(hold: Hold, subject: Subject): Details {
  if (hold.kind === 'budget') return budget(hold, subject);
  // What would work depends on the child's own state.
  if (hold.task && hold.task !== subject.task)
    return { remedies: [{ label: 'See the child task', command: 'status', target: hold.task }] };
  switch (hold.kind) {
    case 'approval':
      return approval(hold, subject);
    case 'in-doubt':
      return doubt(hold, subject);
    case 'failure':
      return failure(hold, subject);
    case 'operator':
      return pause(hold, subject);
    case 'fleet':
      return {
        facts: { Deadline: timeOf(hold.abortAt) },
        remedies: [{ label: 'Release every task under it', command: 'fleet resume', target: hold.name }],
      };
  }
}

const ENDED = say`The task has ended, and takes no answer. This stays as a record of what is not known.`;
const SIGN_IN = say`Only someone who is signed in may answer, on a review page that has a sign-in.`;

export function presentHold(hold: Hold, situation: Situation): PresentedHold {
  const { task, status, error, pending, signedIn } = situation;
  const step = (hold.task ?? task) === task ? pending.find(({ name }) => name === stepOf(hold)) : undefined;
  const { facts = {}, authenticated, thrown, ...details } = detailsOf(hold, { ...situation, step });
  const undoing = isUndoing(situation);
  const keep: Remedy = { label: 'End it with no more undoing', command: 'cancel', target: task };
  const [advice, remedies] = [some(details.advice), some([...details.remedies, undoing && !hold.task && keep])];
  if (step?.undoes) facts.Undoes = say`step ${step.undoes.step} of task ${{ task: step.undoes.task }}`;
  const shown = {
    ...wordingOf(hold),
    facts: some(Object.entries(facts).map(([label, value]) => value && ([label, value] as [string, Phrase]))),
    step,
    thrown,
  };
  // A task has its error from the moment that it begins to end.
  if (hasEnded(status) || (error !== undefined && !undoing)) return { ...shown, advice: [ENDED], remedies: [] };
  if (!authenticated || signedIn) return { ...shown, advice, remedies };
  return { ...shown, advice: [...advice, SIGN_IN], remedies: remedies.filter((remedy) => !('request' in remedy)) };
}

/** What was thrown and is shown with no hold: by what is still being tried, or has been given up. */
export function thrownApart(situation: Situation): Diagnosis['thrown'] {
  const held = situation.holds.filter((hold) => !hold.task && presentHold(hold, situation).thrown).map(stepOf);
  return situation.diagnosis?.thrown.filter(({ step }) => !held.includes(step)) ?? [];
}
