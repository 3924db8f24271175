import { z } from 'zod';
import { pruneTask, whyKeep } from '../../engine/task/prune';
import type { Status } from '../../protocol/checkpoint';
import { Refusal } from '../../protocol/errors';
import { durationSchema, nameSchema, parse } from '../../protocol/parse';
import { count } from '../../present/text';
import { iso, type Duration } from '../../protocol/time';
import { isDamage } from '../../store/encoding';
import { Log } from '../../store/log';
import type { TaskRecord } from '../../store/records';
import type { Db, Store } from '../../store/store';
import { tasksWith } from '../../store/task-pages';
import { checkLegible, taskLocks, type DamagedTask } from '../../store/tasks';
import { saying } from '../answers';

export interface PruneOptions {
  /** How long ago a task must have ended. */
  olderThan: Duration;
  agent?: string;
  /** Reports what would be pruned, and changes nothing. */
  dryRun?: boolean;
  by?: string;
}

export interface PruneReport {
  dryRun: boolean;
  /** With how many checkpoints and audit entries each lost. */
  pruned: { task: string; agent: string; status: Status; ended: string; checkpoints: number; entries: number }[];
  /** Tasks that are old enough, but still needed; and those that cannot be read. */
  kept: { task: string; reason: string }[];
}

const ENDED: Status[] = ['completed', 'failed', 'cancelled'];

const optionsSchema = z.strictObject({
  olderThan: durationSchema,
  agent: nameSchema.optional(),
  dryRun: z.boolean().default(false),
  by: nameSchema.optional(),
});

const endOf = ({ head, updated }: TaskRecord) => (head.seal ? Date.parse(head.seal.at) : updated);

/** The ids of the unpruned tasks that had ended by `cutoff`, oldest first. Read in pages, as there may be millions. */
async function* endedBy(
  store: Store,
  cutoff: number,
  onDamaged: (task: DamagedTask) => void,
  agent?: string,
): AsyncGenerator<string> {
  for await (const task of tasksWith(store, ENDED, onDamaged, agent)) {
    if (task.created > cutoff) return;
    if (task.pruned === undefined && endOf(task) <= cutoff) yield task.head.task;
  }
}

export async function prune(store: Store, options: PruneOptions): Promise<PruneReport> {
  const invalid = (problem: string) => new Refusal('invalid-command', `${problem}. Nothing was pruned.`);
  const { olderThan, agent, dryRun, by } = parse(optionsSchema, options, 'options', invalid);
  const cutoff = (await store.read((db) => checkLegible(db).then(() => db.now))) - olderThan;
  const report: PruneReport = { dryRun, pruned: [], kept: [] };

  async function consider(db: Db, id: string): Promise<Partial<PruneReport>> {
    const task = await db.tasks.get(id);
    if (!task || task.pruned !== undefined) return {};
    const reason = await whyKeep(db, task);
    if (reason) return { kept: [{ task: id, reason }] };
    const log = await Log.read(db, id, task);
    if (log.damaged) return { kept: [{ task: id, reason: 'Part of it cannot be read, and may be its result.' }] };
    if (!dryRun) await pruneTask(db, task, log, by);
    const { agent, status, sequence: checkpoints } = task.head;
    const ended = iso(endOf(task));
    return { pruned: [{ task: id, agent: agent.name, status, ended, checkpoints, entries: task.audit.entries }] };
  }

  const keep = ({ task, problem }: DamagedTask) => report.kept.push({ task, reason: problem });
  try {
    // One transaction a task, so that a long prune holds up no worker and can be stopped at any point.
    for await (const id of endedBy(store, cutoff, keep, agent)) {
      const work = (db: Db) => consider(db, id);
      const { pruned = [], kept = [] } = await (dryRun ? store.read(work) : store.write(taskLocks(id), work)).catch(
        (error: unknown): Partial<PruneReport> => {
          if (!isDamage(error)) throw error;
          return { kept: [{ task: id, reason: error.message }] };
        },
      );
      report.pruned.push(...pruned);
      report.kept.push(...kept);
    }
  } catch (error) {
    if (dryRun) throw error;
    const { length } = report.pruned;
    const sentence = `The prune stopped after ${count(length, 'task')}, or one more, and is safe to repeat.`;
    saying(sentence, { tookEffect: length > 0 ? 'yes' : 'unknown' })(error);
  }
  return report;
}
