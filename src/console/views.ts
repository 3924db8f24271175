import { describeEntry, type AuditEntry, type FleetStatus, type HoldpointClient, type SharedBudget } from '../client';
import { diagnose } from '../client/diagnosis';
import type { ReadsQueue } from '../client/queued';
import type { Diagnosis } from '../present/hold';
import type { Checkpoint } from '../protocol/checkpoint';
import { Denial } from '../http/denial';
import { inboxOf, waitingIn } from './inbox';

export type Health = Awaited<ReturnType<HoldpointClient['health']>>;

export interface TaskView {
  checkpoint: Checkpoint;
  diagnosis: Diagnosis;
  trail: (AuditEntry & { text: string })[];
}

export interface FleetsView {
  holds: FleetStatus[];
  budgets: SharedBudget[];
}

/** How long one reading of every live task serves everyone who has the page open. */
const FRESH = 1000;
const RELEASED_SHOWN = 5;

function shared<T>(read: () => Promise<T>) {
  let latest: { value: Promise<T>; until: number } | undefined;
  return {
    get(): Promise<T> {
      if (latest && performance.now() < latest.until) return latest.value;
      const reading = (latest = { value: read(), until: Infinity });
      reading.value.then(
        () => (reading.until = performance.now() + FRESH),
        () => (reading.until = 0),
      );
      return reading.value;
    },
    forget: () => void (latest = undefined),
  };
}

function idIn(query: URLSearchParams): string {
  const id = query.get('id');
  if (id && !id.includes('\0')) return id;
  throw new Denial(400, 'invalid-command', 'This view needs an id.');
}

/** What the page reads. All but `health` and `queued` come from the store, so the page works with no worker and no server. */
export function viewsOf(client: HoldpointClient & ReadsQueue) {
  const waiting = shared(async () => {
    const damaged: string[] = [];
    const tasks = await client.list({
      status: ['running', 'draining', 'paused'],
      onDamaged: ({ task }) => damaged.push(task),
    });
    return { items: waitingIn(tasks), damaged };
  });
  const health = shared(() => client.health());
  const fleets = shared(async (): Promise<FleetsView> => {
    const [holds, budgets] = await Promise.all([
      client.fleet.list({ released: RELEASED_SHOWN }),
      client.budgets.list(),
    ]);
    return { holds, budgets };
  });

  async function task(query: URLSearchParams): Promise<TaskView> {
    const id = idIn(query);
    // In this order, so that the trail can explain every hold that the checkpoint no longer has.
    const checkpoint = await client.records.checkpoint(id);
    const trail = await client.records.trail(id, {
      last: Math.max(Math.floor(Number(query.get('entries'))) || 200, 1),
    });
    const diagnosis = await diagnose(client.records, checkpoint);
    return { checkpoint, diagnosis, trail: trail.map((entry) => ({ ...entry, text: describeEntry(entry) })) };
  }

  const readers = new Map<string, (query: URLSearchParams) => Promise<unknown>>([
    ['inbox', async (query) => inboxOf(await waiting.get(), query)],
    ['task', task],
    ['queued', async (query) => (await client.queued?.(idIn(query))) ?? []],
    ['fleets', () => fleets.get()],
    ['report', (query) => client.fleet.report(idIn(query))],
    ['health', () => health.get()],
  ]);
  return {
    read(view: string, query: URLSearchParams): Promise<unknown> {
      const reader = readers.get(view);
      if (!reader) throw new Denial(404, 'unknown-view', 'The console has no such view.');
      return reader(query);
    },
    /** After a command, so that whoever gave it is not shown what was there before. */
    forget: () => (waiting.forget(), fleets.forget()),
  };
}
