import { STATUSES } from '../protocol/status';
import type { Store } from '../store/store';
import { tasksWith } from '../store/task-pages';

export interface Damage {
  /** Each as "task ID", "fleet hold ID" or "budget NAME". */
  unreadable: string[];
  /** Paused tasks that could not resume, with the code of each refusal. */
  refused: Map<string, string>;
}

/** Reads every task, fleet hold and budget, a page at a time. */
export async function findDamage(store: Store): Promise<Damage> {
  const unreadable = new Set<string>();
  const refused: Damage['refused'] = new Map();
  const [fleets, budgets] = await store.read((db) => Promise.all([db.fleets.scan(), db.budgets.scan()]));
  for (const { key, damage } of fleets) if (damage) unreadable.add(`fleet hold ${key.id}`);
  for (const { key, damage } of budgets) if (damage) unreadable.add(`budget ${key.name}`);

  for await (const { head, refusal } of tasksWith(store, STATUSES, ({ task }) => unreadable.add(`task ${task}`))) {
    if (refusal && head.status === 'paused') refused.set(head.task, refusal.code ?? 'refused');
  }
  return { unreadable: [...unreadable], refused };
}

const LEDGER_PAGE = 100;

/** Counts the ledger's entries that cannot be read, and gives the keys of the first `named`. */
export async function findLedgerDamage(store: Store, named: number): Promise<{ damaged: number; keys: string[] }> {
  const found = { damaged: 0, keys: [] as string[] };
  let last: string | undefined;
  do {
    // Downwards, since a range leaves out its upper end. It is typed for numbers, and both databases compare text too.
    const key = last === undefined ? undefined : { from: '', to: last };
    const page = await store.read((db) => db.effects.scan({ key }, { descending: true, limit: LEDGER_PAGE }));
    for (const row of page) if (row.damage && ++found.damaged <= named) found.keys.push(String(row.key.key));
    last = page[LEDGER_PAGE - 1]?.key.key;
  } while (last !== undefined);
  return found;
}
