import type { FleetReport, FleetStatus, SharedBudget, Straggler } from '../../client';
import type { Selector } from '../../protocol/selector';
import type { FleetsView } from '../views';
import { reader, readOnce } from './api';
import { button, fill, h, labelled, live, liveList, type Child } from './dom';
import { badge, code, count, emptyState, facts, meters, plural, sentence, span, taskLink, when } from './format';
import type { Screen } from './screen';

const LISTED = 8;
const TONES = { draining: 'draining', paused: 'paused', releasing: 'running', released: 'completed' } as const;
const NEEDS: Record<Straggler['needs'], string> = {
  steps: 'is finishing',
  turn: 'waits for its turn on a worker',
  worker: 'has no worker on its task queue',
  restore: 'was closed from outside, and needs a restore',
};
const CHECKS: Record<keyof FleetReport['checks'], string> = {
  checkpointsValidated: 'Every checkpoint was validated',
  stepsAdmitted: 'No step was admitted under the hold',
  effectsRepeated: 'No effect was repeated',
  stepsSkipped: 'No step was skipped',
  doubtsOpen: 'No effect is in doubt',
};

function scopeOf({ agent, tags = [], scope }: Selector): string {
  return `Every task${scope ? ` in scope ${scope}` : ''}${agent ? ` of agent ${agent}` : ''}${tags.length > 0 ? ` tagged ${tags.join(' and ')}` : ''}`;
}

function figures(entries: Record<string, string | undefined>): HTMLElement {
  const known = Object.entries(entries).filter(([, value]) => value !== undefined);
  return h(
    'dl',
    'figures',
    known.map(([name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value))),
  );
}

function some<Item>(heading: string, items: Item[], render: (item: Item) => Child): Child {
  const rest = items.length > LISTED && h('li', 'muted', `and ${count(items.length - LISTED)} more`);
  const rows = items.slice(0, LISTED).map((item) => h('li', {}, render(item)));
  return items.length > 0 && labelled(heading, h('ul', 'lines', rows, rest));
}

function stragglerOf({ task, needs, running }: Straggler): Child {
  const calls = running.map(({ tool, since }) => [
    ' ',
    tool ? code(tool) : 'a planning call',
    ' (began ',
    when(since),
    ')',
  ]);
  return [taskLink(task), ` ${NEEDS[needs]}`, needs === 'steps' && calls];
}

function statusOf(hold: FleetStatus): Child {
  const { name, state, selector, by, reason, closedAt, release, tasks, sealed, resumed, inFlight } = hold;
  const [label, done] = release ? ['Resumed', resumed] : ['Sealed', sealed];
  return [
    h('header', {}, h('h2', {}, name), badge(TONES[state], sentence(state))),
    facts(
      scopeOf(selector),
      ['held ', when(closedAt), by && ` by ${by}`],
      release && ['released ', when(release.at), release.by && ` by ${release.by}`],
    ),
    reason && h('p', 'prose', reason),
    state !== 'released' && [
      figures({ [label]: `${count(done)} of ${count(tasks)}`, 'In flight': count(inFlight) }),
      h('progress', { value: String(tasks ? done : 1), max: String(tasks || 1), 'aria-label': label }),
    ],
    some('Waiting for', hold.stragglers, stragglerOf),
    some('Refused, and still paused', hold.refused, ({ task, message }) => [taskLink(task), ` ${message}`]),
    some('In doubt', hold.inDoubt, taskLink),
  ];
}

function reportOf({ state, tasks, times, checks, slowest }: FleetReport): Child {
  const took = (millis?: number) => (millis === undefined ? undefined : span(millis));
  const ifAny = (n: number) => (n > 0 ? count(n) : undefined);
  const results = Object.entries(CHECKS).map(([check, claim]) => {
    const { ok, checked, failures } = checks[check as keyof typeof CHECKS];
    return h(
      'li',
      {},
      facts(
        [badge(ok ? 'completed' : 'failed', ok ? 'Passed' : 'Failed'), ' ', h('b', {}, claim)],
        `${count(checked)} checked`,
      ),
      some('Where it failed', failures, ({ task, step, problem }) => [
        taskLink(task),
        step && [' ', code(step)],
        ` ${problem}`,
      ]),
    );
  });
  return [
    state !== 'released' && h('p', 'muted', 'The hold is not over, so this is the report so far.'),
    figures({
      Held: count(tasks.held),
      Resumed: count(tasks.resumed),
      Refused: ifAny(tasks.refused),
      Ended: ifAny(tasks.ended),
      Waiting: ifAny(tasks.waiting),
      'Freeze took': took(times.freeze),
      'Drain took': took(times.drain),
      'In all': took(times.total),
    }),
    h('ul', 'lines', results),
    some('Slowest to drain', slowest, ({ task, tool, drain }) => [
      taskLink(task),
      ' ',
      code(tool ?? 'plan'),
      ` ${span(drain)}`,
    ]),
  ];
}

/** A name can be used again, and only its `latest` hold has a report. */
type Identity = Pick<FleetStatus, 'id' | 'name'> & { latest: boolean };

function holdCard({ name, latest }: Identity) {
  const [status, report] = [h('div', 'parts'), h('div', { class: 'parts report', 'aria-live': 'polite' })];
  // A report reads the trail of every task that was held, so it is made only when it is asked for.
  async function load() {
    fill(report, h('p', 'muted', 'Checking every task…'));
    const made = await readOnce<FleetReport>('report', { id: name }).catch((error: Error) => error);
    fill(report, made instanceof Error ? h('p', 'note bad', made.message) : reportOf(made));
    ask.textContent = 'Check again';
  }
  const ask = button('Show the report', () => void load());
  const element = h(
    'article',
    { class: 'card', 'aria-label': name },
    status,
    report,
    latest && h('div', 'actions', ask),
  );
  const showStatus = live(status, statusOf);
  let state: FleetStatus['state'] | undefined;
  function update(hold: FleetStatus) {
    showStatus(hold);
    if (hold.state !== state && report.hasChildNodes()) void load();
    state = hold.state;
  }
  return { element, update };
}

function budgetCard({ name, selector, limits, spent, until, held }: SharedBudget): HTMLElement {
  return h(
    'article',
    { class: 'card', 'aria-label': name },
    h('header', {}, h('h2', {}, name), held.length > 0 && badge('budget', `Holds ${plural(held.length, 'task')}`)),
    facts(scopeOf(selector), ['its period ends ', when(until)]),
    meters(spent, limits, []),
    some('Held', held, taskLink),
  );
}

export function fleetsScreen(): Screen {
  const read = reader<FleetsView>('fleets');
  const cards = new Map<string, ReturnType<typeof holdCard>>();
  const [holds, budgets] = [h('div', 'stack'), h('div', 'stack')];
  const showHolds = liveList<Identity>(holds, (hold) => {
    const card = holdCard(hold);
    cards.set(hold.id, card);
    return card.element;
  });
  const showBudgets = liveList(budgets, budgetCard);
  const none = emptyState('No fleet hold is in force', [
    code('holdpoint fleet pause NAME'),
    ' holds many tasks at once.',
  ]);
  const shared = h('section', {}, h('h2', 'section', 'Shared budgets'), budgets);
  const heading = h('div', 'heading', h('div', {}, h('h1', {}, 'Fleets'), facts('Holds and budgets over many tasks')));
  return {
    title: 'Fleets',
    element: h('div', {}, heading, h('div', 'stack', none, holds), shared),
    async load() {
      const view = await read();
      if (!view) return;
      const isOver = ({ state }: FleetStatus) => Number(state === 'released');
      const identify = ({ id, name }: FleetStatus) => {
        return { id, name, latest: view.holds.find((hold) => hold.name === name)?.id === id };
      };
      showHolds(view.holds.toSorted((a, b) => isOver(a) - isOver(b)).map(identify));
      for (const hold of view.holds) cards.get(hold.id)?.update(hold);
      showBudgets(view.budgets);
      none.hidden = !view.holds.every(isOver);
      shared.hidden = view.budgets.length === 0;
    },
  };
}
