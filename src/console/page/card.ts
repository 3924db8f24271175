import { costOf } from '../../present/call';
import { presentHold, type PresentedHold } from '../../present/hold';
import type { Phrase } from '../../present/phrase';
import { describeQueued, outlookOf, QUEUE_ORDER, QUEUE_UNREAD, type QueuedCommand } from '../../present/queued';
import type { Remedy } from '../../present/remedy';
import type { Hold, PendingStep } from '../../protocol/checkpoint';
import { diff } from '../../protocol/diff';
import { notesOf } from '../../protocol/notes';
import { holdId } from '../../protocol/status';
import type { Command } from '../commands';
import type { TaskView } from '../views';
import { controlsFor } from './answers';
import { disclosure, fill, h, live, type Child } from './dom';
import { amount, code, facts, kindBadge, overrun, titleOf, when, words } from './format';
import { nextButton } from './place';
import type { Context } from './screen';
import { replyNote, send, type Reply } from './send';
import { callOf, differencesOf, thrownBox } from './value';

/** Refusals that say why a click came too late. They stay when the card closes. */
const TOO_LATE = ['already-decided', 'request-changed', 'task-ended', 'checkpoint-stale'];

export interface Queue {
  queued: QueuedCommand[];
  /** The latest reading failed, so `queued` is only what was last known. */
  unread: boolean;
}

export interface Card {
  element: HTMLElement;
  isClosed(): boolean;
  update(view: TaskView, queue: Queue): void;
}

function factOf([label, value]: PresentedHold['facts'][number]): Child {
  const [first] = value;
  const ahead = typeof first === 'object' && 'time' in first && Date.parse(first.time) > Date.now();
  return [`${label} `, words(value), ahead && h('span', 'due', ' (', when(first.time), ')')];
}

function detailsOf({ facts: known, advice }: Pick<PresentedHold, 'facts' | 'advice'>): Child {
  const sentences = advice.map((phrase) => [words(phrase), ' ']);
  return [known.length > 0 && facts(...known.map(factOf)), advice.length > 0 && h('p', 'muted', sentences)];
}

function headingOf({
  hold,
  step,
  micros,
}: {
  hold: Hold;
  step?: Pick<PendingStep, 'name' | 'summary'>;
  micros?: number;
}): Child {
  const reason = hold.kind === 'budget' ? overrun(hold) : hold.reason;
  return [
    h('header', {}, h('h2', {}, step?.summary ?? titleOf(hold)), kindBadge(hold)),
    facts(
      step?.summary && titleOf(hold),
      micros !== undefined && h('b', {}, amount('micros', micros)),
      step && `Step ${step.name}`,
      when(hold.since),
      'request' in hold && code(hold.request),
    ),
    reason && h('p', 'prose', reason),
  ];
}

export function queueNote({ queued, unread }: Queue): Child {
  const lines = queued.map((command) => h('p', {}, h('b', {}, words(describeQueued(command)))));
  return [
    queued.length > 0 && h('div', 'note waiting', lines, h('p', {}, QUEUE_ORDER)),
    unread && h('p', 'note waiting', QUEUE_UNREAD),
  ];
}

/** How the trail says that a hold ended. */
function endingOf(hold: Hold, { trail, checkpoint }: TaskView): Child {
  const id = holdId(hold);
  const at = trail.findLastIndex((entry) => entry.type === 'lifted' && holdId(entry.hold) === id);
  const [lifted, next] = at < 0 ? [] : trail.slice(at);
  const answers = trail.filter((entry) => entry.type !== 'completed' && 'request' in entry && entry.request === id);
  const last = answers.at(-1);
  const by = lifted?.by ? ` by ${lifted.by}` : '';
  const because = last && 'reason' in last && last.reason ? `: ${last.reason}` : '.';
  const note = (tone: Reply['tone'], message: string) => replyNote({ tone, message });
  if (last?.type === 'edited') {
    const message = `Edited and approved${by}. The input above no longer stands.`;
    return [note('good', message), differencesOf(diff(last.from, last.to, 'input'))];
  }
  if (last?.type === 'rejected') return note('plain', `Rejected${by}${because}`);
  if (last?.type === 'resolved') {
    const then = last.retry === false ? ' and given up' : '';
    return note('good', `Resolved as ${last.applied ? '' : 'not '}applied${then}${by}${because}`);
  }
  if (last?.type === 'approved' && by) {
    const approvers = answers.flatMap((entry) => (entry.type === 'approved' && entry.by) || []);
    return note('good', `Approved by ${approvers.join(' and ')}${because}`);
  }
  if (hold.kind === 'budget') return note('plain', 'This limit no longer holds the task.');
  const ended = next?.type === 'completed' && checkpoint.completed.find(({ name }) => name === next.step);
  const why = ended ? ended.outcome === 'failed' && ended.error : next?.type === 'cancelled' && next.reason;
  if (why && ended && notesOf(ended).withdrawn) return note('plain', why);
  if (why) return note('plain', `Given up${by}: ${why}`);
  if (hold.kind === 'failure' && by) return note('plain', `Tried again${by}.`);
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
  let raised = false;
  let waiting = 0;
  let ahead: Queue = { queued: [], unread: false };
  let consequence: Phrase = [];
  const present = (current: Hold) =>
    presentHold(current, {
      ...view.checkpoint,
      diagnosis: view.diagnosis,
      signedIn: session.authenticated,
      currency: session.currency,
    });
  const { step } = present(hold);

  const [details, queue, ending, replies] = [h('div', 'parts'), h('div'), h('div'), h('div')];
  const [buttons, opened] = [h('div', 'parts'), h('div')];
  const controls = h('fieldset', {}, buttons, opened);
  const outcome = h('div', { class: 'outcome', role: 'status', tabindex: '-1' }, ending, replies);
  let opener: Element | null = null;

  function showReply(latest: Reply | undefined) {
    reply = latest;
    const superseded = closed && !raised && reply?.tone !== 'plain' && !TOO_LATE.includes(reply?.code ?? '');
    fill(replies, reply && !superseded && replyNote(reply));
  }
  /** The focus goes to a form's first field, and back to the button that opened it: never to one that decides. */
  function show(form?: HTMLElement, from?: Element) {
    buttons.hidden = Boolean(form);
    opened.hidden = !form;
    fill(opened, form);
    const next = form ? form.querySelector('input, textarea, select') : opener;
    (next instanceof HTMLElement && next.isConnected ? next : outcome).focus();
    opener = from ?? null;
    showReply(undefined);
  }
  async function submit(command: Command) {
    outcome.focus({ preventScroll: true });
    controls.disabled = true;
    showReply({ tone: 'waiting', message: 'Sending…' });
    const answer = await send(command);
    // A result that is supplied for an earlier step leaves this hold open, so its form is closed here.
    if (answer.tone === 'good' && !closed && 'request' in command && command.request !== holdId(hold)) {
      opener = null;
      show();
    }
    raised = command.command === 'budget' && answer.tone === 'good';
    showReply(answer);
    controls.disabled = false;
    refresh();
    return answer;
  }
  const follows = h('p', 'muted');
  const showFollows = live(follows, words);
  function outlook(promised: Phrase) {
    consequence = promised;
    showFollows(outlookOf(consequence, ahead.queued, ahead.unread));
    return follows;
  }
  const desk = {
    step,
    seal: () => view.checkpoint.seal,
    form: first.asked?.forms.find(({ tool }) => tool === step?.tool)?.schema,
    send: submit,
    show,
    outlook,
  };
  const [showDetails, showQueue] = [live(details, detailsOf), live(queue, queueNote)];
  const showButtons = live<Remedy[]>(buttons, (remedies) => {
    if (session.role === 'reviewer' || remedies.length === 0) return controlsFor(remedies, desk);
    return h('p', 'muted', 'You are a viewer, and cannot decide.');
  });
  opened.hidden = true;
  // A refusal is about what the form had when it was sent, so typing clears it.
  opened.addEventListener('input', () => reply?.tone === 'bad' && showReply(undefined));

  const trace = h('div');
  // A reviewer settles a doubt by checking with the provider, so its stack trace is folded away.
  const showThrown = live<string | undefined>(trace, (text) => {
    if (!text) return undefined;
    return hold.kind === 'failure'
      ? thrownBox('Last thrown', text)
      : disclosure('What was thrown', () => thrownBox(undefined, text));
  });
  const heading = h('div', 'parts');
  // A doubt stays the same request when it is learnt that its effect did happen.
  const showHeading = live(heading, headingOf);
  const micros = step && costOf(first, step);
  const element = h(
    'article',
    `card request ${hold.kind}`,
    heading,
    step && callOf(step),
    trace,
    details,
    queue,
    controls,
    outcome,
  );

  return {
    element,
    isClosed: () => closed,
    update(latest, { queued, unread }) {
      if (closed) return;
      view = latest;
      const current = view.checkpoint.holds.find((one) => !one.task && holdId(one) === holdId(hold));
      if (current) {
        const { facts, thrown, advice, remedies } = present(current);
        showHeading({ hold: current, step: step && { name: step.name, summary: step.summary }, micros });
        showDetails({ facts, advice });
        showThrown(thrown);
        const answers = queued.filter(
          ({ request }) =>
            remedies.some((remedy) => 'request' in remedy && remedy.request === request) || request === holdId(hold),
        );
        ahead = { queued: answers, unread };
        // The screen says once, for all of its cards, that the queue cannot be read.
        showQueue({ queued: answers, unread: false });
        outlook(consequence);
        showButtons(remedies);
        // The queued answer has been judged, and the hold still stands. The timeline has the verdict.
        if (reply?.code === 'queued' && waiting > 0 && queued.length === 0) showReply(undefined);
        waiting = queued.length;
        controls.hidden = remedies.length === 0;
        return;
      }
      closed = true;
      element.style.minHeight = `${element.offsetHeight}px`;
      element.classList.add('closed');
      if (controls.contains(document.activeElement)) outcome.focus({ preventScroll: true });
      for (const part of [details, queue, controls]) part.remove();
      fill(
        ending,
        endingOf(hold, view),
        h(
          'div',
          'actions',
          nextButton(view.checkpoint.task, () => hold),
        ),
      );
      showReply(reply);
    },
  };
}
