import type { Approval, Hold, PendingStep } from '../../protocol/checkpoint';
import { diff } from '../../protocol/diff';
import { hasEnded, holdId, stepOf } from '../../protocol/status';
import type { Command } from '../commands';
import type { TaskView } from '../views';
import { controlsFor } from './answers';
import { fill, h, live, type Child } from './dom';
import { clock, code, facts, headline, kindBadge, overrun, span, taskLink, when } from './format';
import { hasInvisible } from './invisible';
import type { Context } from './screen';
import { replyNote, send, type Reply } from './send';
import { differencesOf, valueBox } from './value';

/** Refusals that say why a click came too late. They stay when the card closes. */
const TOO_LATE = ['already-decided', 'request-changed', 'task-ended', 'checkpoint-stale'];

export interface Card {
  element: HTMLElement;
  isClosed(): boolean;
  update(view: TaskView): void;
}

export function callOf({ input }: PendingStep): Child {
  const warning =
    'This input has characters that are invisible, or that change the direction of text. They are marked.';
  return [valueBox(input), hasInvisible(input) && h('p', 'note waiting', warning)];
}

function termsOf({ policy, given, escalated }: Approval, expiresAt?: string): Child[] {
  const { approvers, count, escalate, notStarter, authenticated, staleAfter } = policy;
  const allowed = approvers && [...approvers, ...((escalated && escalate?.to) ?? [])];
  const names = given.map(({ by }) => by).join(', ');
  return [
    count > 1 && h('b', {}, `${given.length} of ${count} approvals${names && `: ${names}`}`),
    escalated && 'Escalated',
    expiresAt && h('span', 'due', escalate && !escalated ? 'Escalates ' : 'Expires ', when(expiresAt)),
    allowed && `May decide: ${allowed.join(', ')}`,
    notStarter && 'Not whoever started the task',
    authenticated && 'Only someone signed in',
    staleAfter !== undefined && `An approval is good for ${span(staleAfter)}`,
  ];
}

function detailsOf({ task, hold, step }: { task: string; hold: Hold; step?: PendingStep }): Child {
  switch (hold.kind) {
    case 'approval':
      return facts(
        step?.editedBy && `Edited by ${step.editedBy}`,
        ...(step?.approval ? termsOf(step.approval, hold.expiresAt) : []),
      );
    case 'in-doubt':
      return facts(['Attempted at ', clock(hold.claimedAt)], ['Look it up at the provider by key ', code(hold.key)]);
    case 'budget':
      return facts(
        hold.scope === 'task'
          ? hold.name !== task && ['It is the budget of parent task ', taskLink(hold.name)]
          : 'Raising it frees every task that shares it',
        hold.until && ['Its period ends ', when(hold.until)],
      );
    default:
      return undefined;
  }
}

/** How the trail says that a hold ended. */
function endingOf(hold: Hold, { trail }: TaskView): Child {
  const id = holdId(hold);
  const lifted = trail.findLast((entry) => entry.type === 'lifted' && holdId(entry.hold) === id);
  const answers = trail.filter((entry) => 'request' in entry && entry.request === id);
  const last = answers.at(-1);
  const by = lifted?.by ? ` by ${lifted.by}` : '';
  const because = last && 'reason' in last && last.reason ? `: ${last.reason}` : '.';
  const note = (tone: Reply['tone'], message: string) => replyNote({ tone, message });
  if (last?.type === 'edited') {
    const message = `Edited and approved${by}. The input above no longer stands.`;
    return [note('good', message), differencesOf(diff(last.from, last.to, 'input'))];
  }
  if (last?.type === 'rejected') return note('plain', `Rejected${by}${because}`);
  if (last?.type === 'resolved') return note('good', `Resolved as ${last.applied ? '' : 'not '}applied${by}${because}`);
  if (last?.type === 'approved' && by) {
    const approvers = answers.flatMap((entry) => (entry.type === 'approved' && entry.by) || []);
    return note('good', `Approved by ${approvers.join(' and ')}${because}`);
  }
  if (hold.kind === 'budget') return note('plain', 'This limit no longer holds the task.');
  return note('plain', by ? `Closed${by}.` : 'This request is no longer open. The timeline says why.');
}

/**
 * A card is one request for good. When that is decided or replaced, the card says so and keeps its place and its
 * height, so that no other call slides under the pointer.
 */
export function cardFor(hold: Hold, first: TaskView, { session, refresh }: Context): Card {
  let view = first;
  let closed = false;
  let reply: Reply | undefined;
  const stepNow = () => view.checkpoint.pending.find(({ name }) => name === stepOf(hold));
  const step = stepNow();

  const details = h('div');
  const showDetails = live(details, detailsOf);
  const controls = h('fieldset');
  const ending = h('div');
  const replies = h('div');
  const outcome = h('div', { class: 'outcome', role: 'status', tabindex: '-1' }, ending, replies);

  function showReply(latest: Reply | undefined) {
    reply = latest;
    const superseded = closed && reply?.tone !== 'plain' && !TOO_LATE.includes(reply?.code ?? '');
    fill(replies, reply && !superseded && replyNote(reply));
  }
  function show(form?: HTMLElement) {
    fill(controls, form ?? buttons)
      .querySelector<HTMLElement>(form ? 'textarea, input' : 'button')
      ?.focus();
    showReply(undefined);
  }
  async function submit(command: Command) {
    outcome.focus({ preventScroll: true });
    controls.disabled = true;
    showReply({ tone: 'waiting', message: 'Sending…' });
    showReply(await send(command));
    controls.disabled = false;
    refresh();
  }
  const { task, status } = view.checkpoint;
  const desk = { task, step, seal: () => view.checkpoint.seal, send: (command: Command) => void submit(command), show };
  const buttons = controlsFor(hold, desk);
  if (hasEnded(status))
    fill(controls, h('p', 'muted', 'The task has ended. This stays as a record of what is not known.'));
  else fill(controls, session.role === 'viewer' ? h('p', 'muted', 'You are a viewer, and cannot decide.') : buttons);

  const reason = hold.kind === 'budget' ? overrun(hold) : hold.reason;
  const element = h(
    'article',
    `card request ${hold.kind}`,
    h('header', {}, h('h2', {}, headline(hold)), kindBadge(hold.kind)),
    facts(step && `Step ${step.name}`, when(hold.since), 'request' in hold && code(hold.request)),
    reason && h('p', 'prose', reason),
    step && callOf(step),
    details,
    controls,
    outcome,
  );

  return {
    element,
    isClosed: () => closed,
    update(latest) {
      if (closed) return;
      view = latest;
      const current = view.checkpoint.holds.find((one) => !one.task && holdId(one) === holdId(hold));
      if (current) return showDetails({ task, hold: current, step: stepNow() });
      closed = true;
      element.style.minHeight = `${element.offsetHeight}px`;
      element.classList.add('closed');
      if (controls.contains(document.activeElement)) outcome.focus({ preventScroll: true });
      details.remove();
      controls.remove();
      fill(ending, endingOf(hold, view));
      showReply(reply);
    },
  };
}
