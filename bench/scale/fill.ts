import { DAY, LABELLED } from '../../src/store/labels';
import type { Db, Store } from '../../src/store/store';
import { requireTask } from '../../src/store/tasks';

const PER_COMMIT = 500;
const SHARED = { gate: 'shared' } as const;

/** Gives a function that writes the table's rows again, under another task's id. */
function copier<Doc>(model: string, docs: Doc[], table: (db: Db) => { put(doc: Doc): void }) {
  const text = JSON.stringify(docs);
  return (db: Db, id: string) => (JSON.parse(text.replaceAll(model, id)) as Doc[]).map((doc) => table(db).put(doc));
}

/**
 * Adds copies of a real task, spread over the 30 days before it, with their logs, checkpoints, trails and effects. They have
 * no workflows, and their hashes are the model's. Like the tasks of 0.1.0, they have no labels until a worker adds them.
 */
export async function addCopies(store: Store, model: string, name: string, count: number): Promise<void> {
  const { record, copiers } = await store.read(async (db) => {
    const task = { task: model };
    const effects = (await db.effects.find(task)).map((entry) => ({ ...entry, key: `${model}:${entry.key}` }));
    const copiers = [
      copier(model, effects, (db) => db.effects),
      copier(model, await db.changes.find(task), (db) => db.changes),
      copier(model, await db.checkpoints.find(task), (db) => db.checkpoints),
      copier(model, await db.audit.find(task), (db) => db.audit),
      copier(model, await db.waiting.find(task), (db) => db.waiting),
      copier(model, await db.members.find(task), (db) => db.members),
    ];
    return { record: await requireTask(db, model), copiers };
  });
  for (let first = 0; first < count; first += PER_COMMIT) {
    await store.write(SHARED, (db) => {
      for (let n = first; n < Math.min(first + PER_COMMIT, count); n++) {
        const age = Math.ceil((30 * DAY * (count - n)) / count);
        const times = { created: record.created - age, updated: record.updated - age };
        const head = { ...record.head, tags: [name, `batch-${n % 100}`] };
        const task = copier(model, [{ ...record, head, ...times }], (db) => db.tasks);
        for (const copy of [task, ...copiers]) copy(db, `${name}-${n}`);
      }
    });
  }
  await store.write(SHARED, (db) => db.memos.delete({ id: LABELLED }));
}
