import { LRUCache } from 'lru-cache';
import type { Head, PendingStep } from '../protocol/checkpoint';
import { digest } from '../protocol/digest';
import { HoldpointError } from '../protocol/errors';
import { sizeOf, type Json } from '../protocol/json';
import { blocksTask, hasEnded } from '../protocol/status';
import { freeze } from './freeze';
import type { BaseRecord, CheckpointRecord, TaskRecord } from './records';

// A task's record is written at each step, and its head at each seal. In a wide batch that would write every pending step
// again for each. So the lists that grow with a batch are stored once, as a base, and a packed row has only what differs.

const WIDE = { steps: 8, bytes: 32 * 1024 };
const CACHED_BYTES = 32 * 1024 * 1024;

/** A stretch of the base's items, as its start and length, or the JSON of one item that the base lacks. */
type Piece = [number, number] | string;
type Lists = Record<string, unknown[]>;

interface Packed {
  base: string;
  format: Head['format'];
  pieces: Record<string, Piece[]>;
  /** The inputs that the base lacks, by step. */
  inputs: [string, Json][];
  /** How many bytes of differences have been written against this base. */
  spent: number;
}

interface Base {
  id: string;
  bytes: number;
  items: string[];
  places: Map<string, number>;
  inputs: Map<string, Json>;
}

type Doc = CheckpointRecord | TaskRecord;
type Stored<D extends Doc> = D & { packed?: Packed };

export const baseCache = () =>
  new LRUCache<string, Base>({ maxSize: CACHED_BYTES, sizeCalculation: ({ bytes }) => bytes });

function listsOf(doc: Doc): Lists {
  const { pending, holds } = doc.head;
  const lists = { pending: pending.map((step) => ({ ...step, input: null })), holds };
  if (!('stamps' in doc)) return lists;
  const { stamps, shown, repeats, asked } = doc;
  return {
    ...lists,
    stamps,
    shown: Object.entries(shown),
    repeats: Object.entries(repeats),
    costs: asked?.costs ?? [],
  };
}

function withLists<D extends Doc>(doc: D, format: Head['format'], lists: Lists): D {
  const { pending = [], holds = [], stamps = [], shown = [], repeats = [], costs = [] } = lists;
  const map = (entries: unknown[]) => Object.fromEntries(entries as [string, number][]);
  const rest = 'stamps' in doc && {
    stamps,
    shown: map(shown),
    repeats: map(repeats),
    asked: doc.asked && { ...doc.asked, costs },
  };
  return { ...doc, ...rest, head: { ...doc.head, format, pending, holds } };
}

function baseOf({ id, items, inputs }: BaseRecord, bytes: number): Base {
  // Every reader of the base shares them.
  freeze(inputs);
  // Of equal items, the first begins the longest stretch.
  const places = new Map(items.map((item, place) => [item, place] as const).reverse());
  return { id, bytes, items, places, inputs: new Map(inputs) };
}

function piecesOf(list: unknown[], { items, places }: Base): Piece[] {
  const pieces: Piece[] = [];
  for (const text of list.map((item) => JSON.stringify(item))) {
    const [last, place] = [pieces.at(-1), places.get(text)];
    if (Array.isArray(last) && items[last[0] + last[1]] === text) last[1]++;
    else pieces.push(place === undefined ? text : [place, 1]);
  }
  return pieces;
}

function differences(doc: Doc, base: Base, spent: number): Packed {
  const isNew = ({ name, input }: PendingStep) =>
    input !== base.inputs.get(name) && JSON.stringify(input) !== JSON.stringify(base.inputs.get(name));
  const pieces = Object.fromEntries(Object.entries(listsOf(doc)).map(([name, list]) => [name, piecesOf(list, base)]));
  const inputs = doc.head.pending.filter(isNew).map(({ name, input }): [string, Json] => [name, input]);
  return { base: base.id, format: doc.head.format, pieces, inputs, spent: spent + sizeOf([pieces, inputs]) };
}

/** A worker of 0.1.0 leaves format 2 alone. It still reads a parent's row, for the holds that stop its children. */
function stored<D extends Doc>(doc: D, packed: Packed): Stored<D> {
  return { ...withLists(doc, 2, { holds: doc.head.holds.filter(blocksTask) }), packed };
}

interface Surroundings {
  cache: ReturnType<typeof baseCache>;
  read(task: string, id: string): Promise<{ doc?: BaseRecord; bytes: number } | undefined>;
  write(base: BaseRecord): void;
  hasOlderWorker(): Promise<boolean>;
}

/** Packs and unpacks the rows of one transaction. */
export class Packer {
  /** For each task, what its record is packed against. */
  private readonly current = new Map<string, { base: Base; spent: number }>();

  constructor(private readonly store: Surroundings) {}

  async packTask(task: TaskRecord): Promise<Stored<TaskRecord>> {
    const id = task.head.task;
    const last = this.current.get(id);
    this.current.delete(id);
    if (!(await this.shouldPack(task, last !== undefined))) return task;
    let base = last?.base;
    let packed = last && differences(task, last.base, last.spent);
    // A new base is worth writing once the differences have cost as much.
    if (!base || !packed || packed.spent > base.bytes) {
      base = this.rebase(task);
      packed = differences(task, base, 0);
    }
    this.current.set(id, { base, spent: packed.spent });
    return stored(task, packed);
  }

  /** A checkpoint is written after its task's record, and is packed if that was. */
  packCheckpoint(checkpoint: CheckpointRecord): Stored<CheckpointRecord> {
    const base = this.current.get(checkpoint.head.task)?.base;
    return base ? stored(checkpoint, differences(checkpoint, base, 0)) : checkpoint;
  }

  async unpack<D extends Doc>(row: Stored<D>): Promise<D> {
    if (!row.packed) return row;
    const { packed, ...doc } = row;
    const isTask = 'stamps' in doc;
    // A checkpoint is read in order to be checked, and the cache would hide damage.
    const base = (isTask && this.store.cache.get(packed.base)) || (await this.read(doc.head.task, packed.base));
    if (isTask) this.current.set(doc.head.task, { base, spent: packed.spent });
    const texts = (piece: Piece) => (Array.isArray(piece) ? base.items.slice(piece[0], piece[0] + piece[1]) : piece);
    try {
      const parse = (pieces: Piece[]) => JSON.parse(`[${pieces.flatMap(texts).join()}]`) as unknown[];
      const lists = Object.fromEntries(Object.entries(packed.pieces).map(([name, pieces]) => [name, parse(pieces)]));
      const inputs = new Map(packed.inputs);
      for (const step of lists.pending as PendingStep[])
        step.input = (inputs.has(step.name) ? inputs : base.inputs).get(step.name) ?? null;
      return withLists(doc as unknown as D, packed.format, lists);
    } catch {
      throw new HoldpointError('store-damaged', `A row of task ${doc.head.task} in the store cannot be unpacked.`);
    }
  }

  private async shouldPack({ head }: TaskRecord, wasPacked: boolean): Promise<boolean> {
    const { status, pending } = head;
    if (hasEnded(status) || pending.length === 0) return false;
    // Its checkpoint is packed too, which an older worker would take for damage.
    if (wasPacked && status === 'paused') return true;
    const isWide = wasPacked || (pending.length >= WIDE.steps && sizeOf(head) > WIDE.bytes);
    return isWide && !(await this.store.hasOlderWorker());
  }

  private rebase(task: TaskRecord): Base {
    const items = Object.values(listsOf(task)).flatMap((list) => list.map((item) => JSON.stringify(item)));
    const inputs = task.head.pending.map(({ name, input }): [string, Json] => [name, input]);
    const record = { task: task.head.task, id: digest([task.head.task, items, inputs]), items, inputs };
    this.store.write(record);
    return baseOf(record, sizeOf(record));
  }

  private async read(task: string, id: string): Promise<Base> {
    const { doc, bytes = 0 } = (await this.store.read(task, id)) ?? {};
    if (!doc || digest([task, doc.items, doc.inputs]) !== id) {
      this.store.cache.delete(id);
      throw new HoldpointError('store-damaged', `Row ${task}/${id} of table bases in the store cannot be read.`);
    }
    const base = baseOf(doc, bytes);
    this.store.cache.set(id, base);
    return base;
  }
}
