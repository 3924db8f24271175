import type { DamagedTask, TaskFilter, TaskSummary } from '../client';
import { shellWord, table, visible } from '../present/text';
import { damageLines } from './fleet-text';
import type { Session } from './session';

/** How many tasks are printed at a time. */
const BATCH = 1000;
const HEADINGS = ['TASK', 'AGENT', 'STATUS', 'HOLDS', 'UPDATED', 'TAGS'];

/** Gives the output in pieces, which together are what `session.print` would make of the whole. */
interface Format {
  batch(tasks: TaskSummary[], damaged: DamagedTask[]): string;
  end(): string;
}

function jsonArray(): Format {
  let begun = false;
  return {
    batch(tasks) {
      if (tasks.length === 0) return '';
      const opening = begun ? ',' : '[';
      begun = true;
      return opening + JSON.stringify(tasks, null, 2).slice('['.length, -'\n]'.length);
    },
    end: () => (begun ? '\n]\n' : '[]\n'),
  };
}

/** A column widens when a later batch needs it to. */
function textTable(): Format {
  const widths: number[] = [];
  return {
    batch(tasks, damaged) {
      const rows = damaged.map(({ task }) => [task, '?', 'damaged']);
      for (const { task, agent, status, holds, tags, updated } of tasks) {
        const kinds = [...new Set(holds.map(({ kind }) => kind))];
        rows.push([task, agent.name, status, kinds.join(', ') || '-', updated.replace(/\.\d+/, ''), tags.join(', ')]);
      }
      return rows.length === 0 ? '' : `${table(widths.length === 0 ? [HEADINGS, ...rows] : rows, widths)}\n`;
    },
    end: () => (widths.length === 0 ? 'No tasks.\n' : ''),
  };
}

/** Waits for the reader to take the text, and says whether it did. */
const write = (text: string) =>
  new Promise<boolean>((done) => process.stdout.write(visible(text), (error) => done(!error)));

export async function list(session: Session, { limit = Infinity, after, ...filter }: TaskFilter): Promise<void> {
  const client = await session.client();
  const format = session.json ? jsonArray() : textTable();
  const allDamaged: DamagedTask[] = [];
  let left = limit;
  let isFull: boolean;
  do {
    const damaged: DamagedTask[] = [];
    const size = Math.min(left, BATCH);
    const tasks = await client.list({ ...filter, after, limit: size, onDamaged: (task) => damaged.push(task) });
    if (!(await write(format.batch(tasks, damaged)))) return;
    for (const task of damaged) allDamaged.push(task);
    after = tasks.at(-1)?.task;
    isFull = tasks.length === size;
    left -= size;
  } while (isFull && left > 0);
  await write(format.end());
  for (const warning of damageLines(allDamaged)) session.note(warning);
  if (isFull && after !== undefined && !session.json)
    session.note(`There may be more. For the next page, use --after ${shellWord(after)}`);
}
