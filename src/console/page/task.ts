import { presentHold, thrownApart, type Diagnosis } from '../../present/hold';
import { plain } from '../../present/phrase';
import { isWaitStep, undoOf, waitOf } from '../../present/progress';
import type { QueuedCommand } from '../../present/queued';
import type { Checkpoint, Hold, PendingStep } from '../../protocol/checkpoint';
import { hasEnded, holdId, needsPerson, stepOf } from '../../protocol/status';
import type { Command } from '../commands';
import type { TaskView } from '../views';
import { reader } from './api';
import { cardFor, queueNote, type Card } from './card';
import { button, fill, h, live, liveList, type Child } from './dom';
import { badge, code, facts, kindBadge, meters, sentence, taskLink, titleOf, when } from './format';
import { entryRow, folded, listCard, namedRow, stepRow, turnRow } from './history';
import { nextButton } from './place';
import { decider } from './presses';
import { poll, type Context, type Screen } from './screen';
import { replyNote, send } from './send';
import { callOf, thrownBox } from './value';

const asksHere = (hold: Hold) => needsPerson(hold) && !hold.task;
const isOwnPause = (hold: Hold) => hold.kind === 'operator' && !hold.task && !hold.from;

/** A hold that is lifted elsewhere: in another task, with a fleet, or by the Resume button. */
function holdRow(hold: Hold): HTMLElement {
  let what: Child = titleOf(hold);
  if (hold.task) what = [what, ' In child task ', taskLink(hold.task)];
  else if (hold.kind === 'fleet') what = ['Held by fleet hold ', h('a', { href: '#/fleets' }, hold.name)];
  const text = h('div', {}, h('b', {}, what), facts(when(hold.since), !hold.task && hold.reason));
  return h('div', 'card hold', text, kindBadge(hold));
}

function pendingRow(step: PendingStep): HTMLElement {
  const { tool, name, child, error, retryAt, until } = step;
  if (isWaitStep(step)) return h('li', {}, facts(code(tool), name, until && ['ends ', when(until)]));
  const about = facts(code(tool), name, child && taskLink(child), retryAt && ['next attempt ', when(retryAt)]);
  return h('li', 'stack', about, error && h('p', 'invalid', error), callOf(step));
}

function thrownRow({ step, text }: Diagnosis['thrown'][number]): HTMLElement {
  return h('li', {}, thrownBox(step === undefined ? 'By the plan' : ['By step ', code(step)], text));
}

function aboutOf({
  task,
  agent,
  status,
  by,
  parent,
  tags,
  scope,
  wait,
}: Pick<Checkpoint, 'task' | 'agent' | 'status' | 'by' | 'parent' | 'tags' | 'scope' | 'wait'>): Child {
  return [
    h('div', 'title', h('h1', {}, task), badge(status, sentence(status))),
    facts(
      scope && badge('plain', scope),
      `${agent.name}, version ${agent.version}`,
      by && `started by ${by}`,
      parent && ['child of ', taskLink(parent)],
      wait?.message && 'waits for a message',
      wait?.until && ['wakes ', when(wait.until)],
      tags.length > 0 && tags.map((tag) => [badge('plain', tag), ' ']),
    ),
  ];
}

function spendOf({ spend, budget }: Pick<Checkpoint, 'spend' | 'budget'>): Child {
  return [
    h('h2', {}, 'Spend'),
    meters(spend, budget, spend.tokens > 0 ? ['micros', 'tokens', 'steps'] : ['micros', 'steps']),
  ];
}

function endOf({
  status,
  result,
  error,
  undo,
}: Pick<Checkpoint, 'status' | 'result' | 'error'> & { undo?: string }): Child {
  const heading = hasEnded(status) ? 'Why it ended' : 'Why it is ending';
  if (error !== undefined) return [h('h2', {}, heading), h('p', 'prose', error), undo && h('p', 'prose', undo)];
  return result !== undefined && [h('h2', {}, 'Result'), folded(result)];
}

/** The Pause or Resume button. */
function steering(task: string, { refresh }: Context) {
  let checkpoint: Checkpoint;
  const element = h('fieldset');
  const replies = h('div', { class: 'toast', role: 'status' });
  const frame = h('div', { tabindex: '-1' }, element, replies);
  async function submit(command: Command) {
    frame.focus({ preventScroll: true });
    element.disabled = true;
    const reply = await send(command);
    const note = replyNote(reply);
    fill(
      replies,
      note,
      button('Dismiss', () => fill(replies)),
    );
    setTimeout(() => note.isConnected && fill(replies), reply.tone === 'good' ? 6000 : 30_000);
    element.disabled = false;
    refresh();
  }
  // Two buttons, so that a key meant for one never reaches the other.
  const pause = decider(button('', () => void submit({ command: 'pause', task })));
  // With the seal, a resume is refused if the task is no longer as the reviewer saw it.
  const resume = decider(
    button('Resume', () => void submit({ command: 'resume', task, seal: checkpoint.seal }), 'primary'),
  );
  element.append(pause, resume);
  return {
    element: frame,
    update(latest: Checkpoint) {
      checkpoint = latest;
      const own = checkpoint.holds.find(isOwnPause);
      const { advice = [], remedies = [] } = own ? presentHold(own, checkpoint) : {};
      resume.disabled = !remedies.some(({ command }) => command === 'resume');
      resume.title = advice.map(plain).join(' ');
      element.hidden = hasEnded(checkpoint.status);
      pause.textContent = checkpoint.status === 'paused' ? 'Keep paused' : 'Pause';
      guardingMoves(element, () => ([pause.hidden, resume.hidden] = [Boolean(own), !own]));
    },
  };
}

/** For a moment, a card or a button that has just appeared or moved takes no clicks: they were aimed at something else. */
function guardingMoves(cards: Element, change: () => void): void {
  const places = () => new Map([...cards.children].map((card) => [card, card.getBoundingClientRect().bottom]));
  const before = places();
  change();
  for (const [card, place] of places())
    if (before.get(card) !== place) card.animate({ pointerEvents: ['none', 'none'] }, 500);
}

export function taskScreen(id: string, context: Context): Screen {
  const read = reader<TaskView>('task');
  const cards = new Map<string, Card>();
  let entries = 200;
  let shown: TaskView | undefined;
  let queued: QueuedCommand[] = [];
  let unread = false;
  let first: Hold | undefined;
  const wanted = (count: number) => ((entries = Math.max(entries, count)), context.refresh());

  // Apart from the rest, which must go on showing when Temporal is down.
  const readQueue = reader<QueuedCommand[]>('queued');
  const queuePoll = poll(async () => {
    try {
      queued = (await readQueue({ id })) ?? queued;
      unread = false;
    } catch {
      unread = true;
    }
    const view = shown;
    if (view) guardingMoves(requests, () => showCards(view));
  }, 2000);
  const refresh = () => (context.refresh(), queuePoll.now());

  const [about, requests, holds] = [h('div'), h('div', 'stack'), h('div', 'stack')];
  const [end, input, spend] = [
    h('section', 'card'),
    h('section', 'card'),
    h('section', { class: 'card', 'aria-label': 'Spend' }),
  ];
  const [showAbout, showEnd, showSpend] = [live(about, aboutOf), live(end, endOf), live(spend, spendOf)];
  const showInput = live<Checkpoint['input']>(input, (value) => [h('h2', {}, 'Task input'), folded(value)]);
  const queue = h('div', 'stack');
  const showQueue = live(queue, queueNote);
  const showHolds = liveList(holds, holdRow);
  const steer = context.session.role === 'reviewer' ? steering(id, { ...context, refresh }) : undefined;
  const pending = listCard('Pending steps', pendingRow);
  const thrown = listCard('Last thrown', thrownRow);
  const conversation = listCard('Conversation', turnRow, { style: 'turns' });
  const effects = listCard('Earlier effects', stepRow);
  const steps = listCard('Other steps', stepRow);
  const artifacts = listCard('Artifacts', namedRow);
  const memory = listCard('Also held', namedRow);
  const timeline = listCard('Timeline', entryRow, { style: 'timeline', newestFirst: true, wanted });

  function showCards(view: TaskView) {
    for (const hold of view.checkpoint.holds.filter(asksHere)) {
      if (cards.get(holdId(hold))?.isClosed() === false) continue;
      const card = cardFor(hold, view, { ...context, refresh });
      cards.set(holdId(hold), card);
      requests.append(card.element);
    }
    for (const card of cards.values()) card.update(view, { queued, unread });
    showQueue({ queued: queued.filter(({ request }) => !request), unread });
  }

  function show(view: TaskView) {
    const { checkpoint, diagnosis, trail } = view;
    const { task, agent, status, by, parent, tags, result, error, completed, state, queues, messages } = checkpoint;
    const onCards = new Set(checkpoint.holds.filter(asksHere).map(stepOf));
    showAbout({ task, agent, status, by, parent, tags, scope: checkpoint.scope, wait: waitOf(checkpoint) });
    first ??= checkpoint.holds.find(asksHere);
    steer?.update(checkpoint);
    showCards(view);
    showHolds(checkpoint.holds.filter((hold) => !asksHere(hold)));
    showEnd({ status, result, error, undo: undoOf(checkpoint) });
    showSpend({ spend: checkpoint.spend, budget: checkpoint.budget });
    showInput(checkpoint.input);
    pending.update(checkpoint.pending.filter(({ name }) => !onCards.has(name)));
    thrown.update(thrownApart({ ...checkpoint, diagnosis }));
    conversation.update(checkpoint.conversation);
    effects.update(completed.filter(({ key }) => key));
    steps.update(completed.filter(({ key }) => !key));
    artifacts.update(Object.entries(checkpoint.artifacts));
    const held = Object.entries({
      Context: checkpoint.context ?? null,
      State: state,
      Queues: queues,
      'Unread messages': messages as Checkpoint['state'],
    });
    memory.update(held.filter(([, value]) => !['null', '{}', '[]'].includes(JSON.stringify(value))));
    timeline.update(trail, trail.at(-1)?.n);
  }

  const lists = [pending, thrown, conversation, effects, steps, artifacts, memory].map(({ element }) => element);
  return {
    title: id,
    element: h(
      'div',
      {},
      h(
        'div',
        'heading',
        about,
        h(
          'div',
          'actions',
          steer?.element,
          nextButton(id, () => first),
        ),
      ),
      h(
        'div',
        'columns',
        h('div', 'stack', requests, queue, holds, end, lists),
        h('div', 'stack', spend, input, timeline.element),
      ),
    ),
    async load() {
      const view = await read({ id, entries: String(entries) });
      if (view) guardingMoves(requests, () => show((shown = view)));
    },
    watches: { id },
    close: queuePoll.stop,
  };
}
