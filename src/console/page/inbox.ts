import type { Inbox, InboxItem } from '../../access/inbox';
import { nameSome } from '../../present/text';
import { holdId } from '../../protocol/status';
import { reader } from './api';
import { button, fill, h, live, liveList } from './dom';
import { count, emptyState, facts, taskLink } from './format';
import { PAGE, place as query, placeQuery } from './place';
import { rowLink } from './row';
import type { Context, Screen } from './screen';

const FILTERS = {
  all: 'All',
  approval: 'Approvals',
  'in-doubt': 'In doubt',
  budget: 'Budgets',
  failure: 'Failures',
  operator: 'Paused',
};
type Filter = keyof typeof FILTERS;

/** Only an approval whose whole input the list has can be decided with others. */
const canChoose = ({ hold, call }: InboxItem) => hold.kind === 'approval' && call?.input !== undefined;

export function inboxScreen({ refresh, session }: Context): Screen {
  const { chosen } = query;
  const together = h('div', { class: 'toast', role: 'status' });
  const showChosen = live<number>(together, (size) => {
    const clear = () => (
      chosen.clear(),
      list.querySelectorAll('input').forEach((box) => (box.checked = false)),
      showChosen(0)
    );
    return (
      size > 0 && [
        button(`Review ${size} together`, () => (location.hash = '#/together'), 'primary'),
        button('Clear', clear),
      ]
    );
  });
  function row(item: InboxItem): HTMLElement {
    const id = holdId(item.hold);
    const box = h('input', {
      type: 'checkbox',
      checked: chosen.has(id),
      'aria-label': `Choose ${item.call?.summary ?? item.task}`,
    });
    box.addEventListener(
      'input',
      () => (box.checked ? chosen.set(id, item) : chosen.delete(id), showChosen(chosen.size)),
    );
    return h('li', {}, session.role === 'reviewer' && h('label', 'choose', canChoose(item) && box), rowLink(item));
  }

  const read = reader<Inbox>('inbox');
  const change = (changes: Partial<typeof query>) => (Object.assign(query, { limit: PAGE }, changes), refresh());

  const filters = Object.entries(FILTERS).map(([name, label]) => {
    const [kind, total] = [name as Filter, h('span', 'count')];
    return {
      kind,
      total,
      element: fill(
        button('', () => change({ kind })),
        label,
        ' ',
        total,
      ),
    };
  });
  const label = 'Search calls, or give a task id';
  const search = h('input', { type: 'search', value: query.search, placeholder: label, 'aria-label': label });
  search.addEventListener('input', () => change({ search: search.value.trim() }));

  const list = h('ul', { class: 'inbox', 'aria-label': 'Waiting' });
  const showItems = liveList(list, row);
  const more = button('Show more', () => change({ limit: query.limit + PAGE }), 'more');
  const damage = h('div', 'toolbar');
  const showDamage = live<string[]>(damage, (tasks) => {
    damage.hidden = tasks.length === 0;
    return h(
      'p',
      'note bad',
      `Damaged in the store, and not listed: ${nameSome(tasks)}. Ask an operator to run holdpoint doctor.`,
    );
  });
  const empty = h('div');
  const showEmpty = live<Pick<typeof query, 'kind' | 'search'> | undefined>(empty, (asked) => {
    if (!asked) return undefined;
    if (asked.search)
      return emptyState('Nothing here fits that', ['If it is an id, open task ', taskLink(asked.search), '.']);
    if (asked.kind !== 'all') return emptyState('None of these', 'They show here as they come.');
    return emptyState('Nothing needs you', 'Approvals, doubts, budget holds and failures show here as they come.');
  });

  const choices = h(
    'div',
    { class: 'filters', role: 'group', 'aria-label': 'Kind' },
    filters.map(({ element }) => element),
  );
  let inbox: Inbox | undefined;
  return {
    title: 'Inbox',
    element: h(
      'div',
      {},
      h('div', 'heading', h('div', {}, h('h1', {}, 'Inbox'), facts('What needs a person, oldest first'))),
      h('div', 'toolbar', choices, search),
      damage,
      list,
      empty,
      more,
      together,
    ),
    watches: {},
    shown: () => scrollTo(0, query.scroll),
    close: () => void (list.isConnected && (query.scroll = scrollY)),
    async load() {
      const { kind, search } = query;
      inbox = (await read(placeQuery())) ?? inbox;
      if (!inbox) return;
      const { counts, items, damaged } = inbox;
      showDamage(damaged);
      for (const filter of filters) {
        filter.element.ariaPressed = String(filter.kind === kind);
        filter.total.textContent = count(counts[filter.kind] ?? 0);
      }
      showItems(items);
      // A request that has gone from the whole list has been decided.
      const listed = new Set(items.map(({ hold }) => holdId(hold)));
      for (const id of kind === 'all' && !search && items.length >= (counts.all ?? 0) ? chosen.keys() : [])
        if (!listed.has(id)) chosen.delete(id);
      showChosen(chosen.size);
      showEmpty(items.length === 0 ? { kind, search } : undefined);
      more.hidden = items.length >= (counts[kind as Filter] ?? 0);
    },
  };
}
