import type { Access } from '../access/access';
import { sharedReading } from '../access/shared-reading';
import { describeEntry, type AuditEntry } from '../client';
import { Denial } from '../http/denial';

export type Health = Awaited<ReturnType<Access['health']>>;

export type TaskView = Omit<Awaited<ReturnType<Access['task']>>, 'trail'> & {
  trail: (AuditEntry & { text: string })[];
};

export interface FleetsView {
  holds: Awaited<ReturnType<Access['fleets']>>;
  budgets: Awaited<ReturnType<Access['budgets']>>;
}

const RELEASED_SHOWN = 5;
const MOST_LISTED = 2000;

function idIn(query: URLSearchParams): string {
  const id = query.get('id');
  if (id && !id.includes('\0')) return id;
  throw new Denial(400, 'invalid-command', 'This view needs an id.');
}

const countIn = (query: URLSearchParams, name: string, usual: number) =>
  Math.max(Math.floor(Number(query.get(name))) || usual, 1);

/** What the page reads. All but `health` and `queued` come from the store, so the page works with no worker and no server. */
export const VIEWS: Record<string, (access: Access, query: URLSearchParams, gone: AbortSignal) => Promise<unknown>> = {
  inbox: (access, query) =>
    access.inbox({
      kind: query.get('kind') ?? 'all',
      search: query.get('search') ?? '',
      limit: Math.min(countIn(query, 'limit', 50), MOST_LISTED),
    }),
  async task(access, query): Promise<TaskView> {
    const { trail, ...view } = await access.task(idIn(query), countIn(query, 'entries', 200));
    return { ...view, trail: trail.map((entry) => ({ ...entry, text: describeEntry(entry) })) };
  },
  /** Answers when the task, or with no id the inbox, may differ from what `mark` stands for. */
  change(access, query, gone) {
    const mark = query.get('mark') ?? '';
    return query.has('id') ? access.taskChange(idIn(query), mark, gone) : access.inboxChange(mark, gone);
  },
  queued: (access, query) => access.queued(idIn(query)),
  async fleets(access): Promise<FleetsView> {
    const [holds, budgets] = await Promise.all([access.fleets(RELEASED_SHOWN), access.budgets()]);
    return { holds, budgets };
  },
  report: (access, query) => access.report(idIn(query)),
  health: (access) => access.health(),
};

/** The views that read every live task or ask Temporal. One reading of each serves everyone with the same scopes for a second. */
const SHARED = ['fleets', 'health'];
const FRESH = 1000;

export function viewReader() {
  const latest = new Map<string, Promise<unknown>>();
  return {
    read(access: Access, scopes: string[] | undefined, query: URLSearchParams, gone: AbortSignal): Promise<unknown> {
      const view = query.get('view') ?? '';
      const reader = Object.hasOwn(VIEWS, view) && VIEWS[view];
      if (!reader) throw new Denial(404, 'unknown-view', 'The console has no such view.');
      if (!SHARED.includes(view)) return reader(access, query, gone);
      return sharedReading(latest, JSON.stringify([view, scopes]), FRESH, () => reader(access, query, gone));
    },
    /** After a command, so that whoever gave it is not shown what was there before. */
    forget: () => latest.clear(),
  };
}
