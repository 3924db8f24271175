import type { Inbox, InboxItem } from '../../access/inbox';
import type { Hold } from '../../protocol/checkpoint';
import { readOnce } from './api';
import { button } from './dom';
import { taskHref } from './format';

export const PAGE = 50;

/** Where the reviewer is in the inbox. It outlives the screen, so that they come back to the list as they left it. */
export const place = {
  kind: 'all',
  search: '',
  limit: PAGE,
  scroll: 0,
  /** The requests to be decided together. */
  chosen: new Map<string, InboxItem>(),
};

export const placeQuery = () => ({ kind: place.kind, search: place.search, limit: String(place.limit) });

/** Goes on to the next request in the list that the reviewer came from, or back to that list if it has no other. */
export function nextButton(from: string, current: () => Hold | undefined): HTMLElement {
  async function go() {
    const after = current();
    const { items } = await readOnce<Inbox>('inbox', placeQuery()).catch(() => ({ items: [] }));
    const others = items.filter(({ task }) => task !== from);
    const next = others.find(({ hold }) => after && hold.since >= after.since) ?? others[0];
    location.hash = next ? taskHref(next.task) : '#/';
  }
  return button('Next request', () => void go());
}
