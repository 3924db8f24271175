import { chainHash, type AuditEntry } from '../../protocol/audit';
import type { Checkpoint, Head } from '../../protocol/checkpoint';
import { Refusal } from '../../protocol/errors';
import { isObject } from '../../protocol/json';
import { checkCheckpoint } from '../../protocol/seal';
import type { TaskRecord } from '../../store/records';
import type { Db } from '../../store/store';
import { sealedReader } from './checkpoints';

export interface Fault {
  /** `rewritten` is a chain that holds together but is not the one that was anchored. */
  kind: 'edited' | 'removed' | 'reordered' | 'cut-off' | 'added' | 'rewritten' | 'checkpoint';
  /** The first entry that it concerns, or for a `checkpoint` the sequence. */
  n: number;
  message: string;
}

export interface Verification {
  task: string;
  intact: boolean;
  /** How many entries were checked. */
  entries: number;
  /** How many checkpoints were found whole, and the last entry that one of them anchors. */
  checkpoints: number;
  anchored: number;
  /** The task was pruned, so only the entries since could be checked. */
  pruned: boolean;
  faults: Fault[];
}

/** A record, kept outside the trail, of how long the trail once was and how it ended. */
type Anchor = Head['audit'] & { source: string };

/** What is in each place of the trail. A place whose row cannot be read has nothing. */
type Places = Map<number, AuditEntry | undefined>;

const span = (from: number, to: number) => (from === to ? `Entry ${from} is` : `Entries ${from} to ${to} are`);

function checkChain(places: Places, first: number): Fault[] {
  const byNumber = new Map([...places.values()].map((entry) => [entry?.n, entry]));
  const faults: Fault[] = [];
  let expected = first;
  // What the entry before would hash to. If only its own hash was changed, the next entry is not to blame.
  let recomputed: string | undefined;
  for (const [n, entry] of places) {
    if (n > expected) faults.push({ kind: 'removed', n: expected, message: `${span(expected, n - 1)} missing.` });
    expected = Math.max(n + 1, expected);
    if (!entry) {
      faults.push({ kind: 'edited', n, message: `Entry ${n} cannot be read.` });
    } else if (entry.n !== n) {
      faults.push({ kind: 'reordered', n, message: `Entry ${entry.n} is in the place of entry ${n}.` });
    }
    const start = entry?.type === 'pruned' ? entry.previous : '';
    const previous = entry?.n === first ? start : entry && byNumber.get(entry.n - 1)?.hash;
    const hash = entry && previous !== undefined ? chainHash(previous, entry) : undefined;
    if (entry && hash && hash !== entry.hash && chainHash(recomputed ?? '', entry) !== entry.hash) {
      const message = `Entry ${entry.n} does not match its hash: it was changed, or the one before it was replaced.`;
      faults.push({ kind: 'edited', n: entry.n, message });
    }
    recomputed = hash;
  }
  return faults;
}

/** A prune leaves one `pruned` entry and nothing before it. Any other could vouch for entries that were rewritten. */
function checkPrune(places: Places, marker: AuditEntry | undefined): Fault[] {
  return [...places].flatMap(([n, entry]): Fault[] => {
    if (marker && n < marker.n)
      return [{ kind: 'added', n, message: `Entry ${n} comes before entry ${marker.n}, which says it was pruned.` }];
    if (entry?.type !== 'pruned' || entry === marker) return [];
    return [{ kind: 'added', n, message: `Entry ${n} records a prune that did not happen there.` }];
  });
}

function checkAnchors(places: Places, anchors: Anchor[], first: number, chain: Fault[]): Fault[] {
  const last = [...places.keys()].at(-1) ?? first - 1;
  const faults: Fault[] = [];
  const ordered = anchors.toSorted((one, other) => one.entries - other.entries);
  const hashAt = (n: number) => {
    const next = places.get(n + 1);
    return n + 1 === first && next?.type === 'pruned' ? next.previous : places.get(n)?.hash;
  };
  const differs = ({ entries, hash }: Anchor) => (hashAt(entries) ?? hash) !== hash;
  const broken = ordered.find((anchor) => differs(anchor) && !chain.some(({ n }) => n === anchor.entries));
  if (broken) {
    const good = ordered.findLast((anchor) => anchor.entries < broken.entries && !differs(anchor));
    const n = Math.max((good?.entries ?? 0) + 1, first);
    const message = `${span(Math.min(n, broken.entries), broken.entries)} not as ${broken.source} anchored them: the chain was rewritten.`;
    faults.push({ kind: 'rewritten', n, message });
  }
  const furthest = ordered.findLast(({ entries }) => entries > last);
  if (furthest) {
    const message = `The trail ends at entry ${last}, but ${furthest.source} has it at ${furthest.entries}.`;
    faults.push({ kind: 'cut-off', n: last + 1, message });
  }
  const end = ordered.at(-1)?.entries ?? 0;
  if (last > end) faults.push({ kind: 'added', n: end + 1, message: `${span(end + 1, last)} past the trail's end.` });
  return faults;
}

/** The anchor in a copy of any of the task's checkpoints, which is checked against its own digest. */
function anchorOf({ head }: TaskRecord, copy: unknown): Anchor {
  let value = copy;
  try {
    if (typeof copy === 'string') value = JSON.parse(copy);
  } catch {
    // checkCheckpoint says what is wrong with it.
  }
  const own = isObject(value) && isObject(value.seal) ? value.seal : {};
  const seal = { sequence: 0, digest: '', at: '', ...own, task: head.task };
  if (isObject(value) && !('format' in value))
    throw new Refusal('checkpoint-corrupt', 'The copy is not a whole checkpoint, and so holds no anchor.');
  const { audit, sequence } = checkCheckpoint(value, seal, head.agent.name, 'The copy') as Checkpoint;
  return { ...audit, source: `your copy of checkpoint ${sequence}` };
}

async function checkCheckpoints(db: Db, task: TaskRecord): Promise<{ anchors: Anchor[]; faults: Fault[] }> {
  const [anchors, faults]: [Anchor[], Fault[]] = [[], []];
  const read = sealedReader(db, task);
  // The store's rows count too, in case the task's record was wound back with the trail.
  const [newest] = await db.checkpoints.scan({ task: task.head.task }, { descending: true, limit: 1 });
  const latest = Math.max(task.pruned === undefined ? task.head.sequence : 0, newest?.key.sequence ?? 0);
  for (let n = 1; n <= latest; n++) {
    try {
      anchors.push({ ...(await read(n)).audit, source: `checkpoint ${n}` });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      faults.push({ kind: 'checkpoint', n, message: error.message });
    }
  }
  return { anchors, faults };
}

export async function verifyTrail(db: Db, task: TaskRecord, copy?: unknown): Promise<Verification> {
  const id = task.head.task;
  const held = copy === undefined ? [] : [anchorOf(task, copy)];
  const rows = await db.audit.scan({ task: id });
  const places: Places = new Map(rows.map(({ key, doc }) => [key.n ?? 0, isObject(doc) ? doc : undefined]));
  const pruned = task.pruned !== undefined;
  const marker = pruned ? [...places.values()].find((entry) => entry?.type === 'pruned') : undefined;
  const first = marker?.n ?? 1;
  const sealed = await checkCheckpoints(db, task);
  const chain = checkChain(places, first);
  const anchors = [{ ...task.audit, source: "the task's record" }, ...sealed.anchors, ...held];
  const faults = [
    ...chain,
    ...checkPrune(places, marker),
    ...checkAnchors(places, anchors, first, chain),
    ...sealed.faults,
  ];
  return {
    task: id,
    intact: faults.length === 0,
    entries: rows.length,
    checkpoints: sealed.anchors.length,
    anchored: sealed.anchors.at(-1)?.entries ?? 0,
    pruned,
    faults,
  };
}
