import type { ApprovalPolicy } from '../src/agent/tool';
import { childId } from '../src/store/tasks';
import type { Random } from './random';
import {
  isChild,
  MODES,
  SEQUELS,
  stepsIn,
  type Entry,
  type Mode,
  type Order,
  type PurchaseTool,
  type Script,
  type Step,
  type Style,
} from './script';

/** A purchase of more than this needs approval. */
export const GATED_ABOVE = 100;
/** So does the undo of one of more than this, in some rounds. */
export const UNDO_GATED_ABOVE = 60;
export const APPROVERS = ['ana', 'bo', 'cy'] as const;

export interface Job {
  id: string;
  style: Style;
  script: Script;
  tags: string[];
  budget: { cents?: number; steps?: number };
  startsAfter: number;
}

/** All that one round sets out to do. */
export interface Workload {
  jobs: Job[];
  /** The script and the style of every task, children included, and every step by its name. */
  styles: Map<string, Style>;
  scripts: Map<string, Script>;
  steps: Map<string, Step & { task: string }>;
  workers: number;
  policy: Omit<ApprovalPolicy<Order>, 'when'> & { count: number };
  attempts: number;
  sharedMode: Mode;
  /** The purchases that have an undo, and how that recovers. */
  undos: Partial<Record<PurchaseTool, Mode>>;
  gatedUndo: boolean;
  /** Whether plans have the barrier. */
  barrier: boolean;
  /** Covers the tasks with the tag `capped`. */
  sharedBudget?: { cents: number; period: number };
  /** Workers take every tool to be quick, so steps are chained, and many of those turn out slow. */
  hasty: boolean;
  codec: boolean;
  notices: boolean;
  /** How long faults go on. */
  storm: number;
}

export function createWorkload(random: Random): Workload {
  const scripts: Workload['scripts'] = new Map();
  const styles: Workload['styles'] = new Map();
  const steps: Workload['steps'] = new Map();
  const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, n) => make(n));
  const [gating, budgeting] = [random.pick([0, 0.15, 0.5]), random.pick([0, 0, 0.5])];
  const price = () => (random.chance(gating) ? random.between(GATED_ABOVE + 1, 400) : random.between(1, GATED_ABOVE));
  // Two for each place in a script, so that tasks come to the same key at about the same time.
  const sharedOrders = times(3, (place) => times(2, (n) => ({ order: `shared-${2 * place + n}`, cents: price() })));
  const sharing = random.pick([0, 0.15, 0.75]);
  const [undoing, functions] = [random.pick([0, 0.6, 1, 1]), random.pick([0, 0.5, 0.9])];
  const undoable = [...MODES, 'shared'].filter(() => random.chance(undoing));
  const style = (): Style => (random.chance(functions) ? 'function' : 'plan');
  const nesting = random.pick([0.05, 0.05, 0.4]);
  let names = 0;

  function stepOf(task: string, depth: number, place: number): Step {
    const name = `s${++names}`;
    const base = { name, onFailure: random.chance(0.3) ? ('plan' as const) : undefined };
    const shared = random.chance(sharing) && random.pick(sharedOrders[place] ?? []);
    if (shared) return { ...base, tool: 'shared', input: shared };
    if (random.chance(0.2))
      return {
        ...base,
        tool: random.pick(['look', 'peek', styles.get(task) === 'function' ? 'closure' : 'look']),
        input: names,
      };
    if (depth < 2 && random.chance(depth === 0 ? nesting : 0.1)) {
      const tool = style();
      return { ...base, tool, input: { script: scriptOf(childId(task, name), tool, depth + 1) } };
    }
    return { ...base, tool: random.pick(MODES), input: { order: name, cents: price() } };
  }

  function entryOf(task: string, depth: number, place: number): Entry {
    const isFunction = styles.get(task) === 'function';
    const limit = random.spread(100, 60_000);
    if (random.chance(0.15)) return random.pick(['message', isFunction ? { listen: limit } : 'message', limit]);
    const draw = () => stepOf(task, depth, place);
    if (isFunction && random.chance(0.35)) {
      const race = draw();
      // A child that was asked for again would be another task.
      const sequel = random.pick(SEQUELS.filter((one) => one !== 'retry' || !isChild(race))) ?? 'forget';
      // About as long as a step takes.
      const close = random.spread(100, 1500);
      return { race, against: random.pick(['sleep', 'sleep', 'message']), limit: random.pick([limit, close]), sequel };
    }
    // Two steps of one task that attempt one key side by side both keep their reservations, as docs/reference/budgets.md says.
    const drawn = times(random.between(1, 3), draw);
    const batch = drawn.filter((step) => drawn.find(({ input }) => input === step.input) === step);
    if (!isFunction || random.chance(0.5)) return batch;
    return { branches: [batch.slice(0, 1), batch.slice(1)], caught: random.chance(0.6) };
  }

  function scriptOf(task: string, own: Style, depth: number): Script {
    styles.set(task, own);
    const script = times(random.between(1, depth > 0 ? 2 : 3), (place) => entryOf(task, depth, place));
    for (const step of script.flatMap(stepsIn)) steps.set(step.name, { ...step, task });
    const place = random.between(0, script.length - 1);
    const batch = script[place];
    const target = Array.isArray(batch) && random.chance(undoing / 3) && random.pick(batch);
    if (target) script.splice(random.between(place + 1, script.length), 0, { undo: target.name });
    if (random.chance(0.03 + undoing / 4)) script.push('fail');
    scripts.set(task, script);
    return script;
  }

  const jobs = times(random.between(2, 6), (n): Job => {
    const id = `t${n + 1}`;
    const cents = random.chance(budgeting) ? random.between(50, 500) : undefined;
    const budget = { cents, steps: random.chance(budgeting / 2) ? random.between(2, 12) : undefined };
    const tags = [random.pick(['red', 'blue']), ...(random.chance(0.7) ? ['capped'] : [])];
    const own = style();
    // A latecomer may find that its business key has been undone.
    const startsAfter = random.chance(sharing / 3) ? random.between(60_000, 600_000) : random.spread(1, 30_000);
    return { id, style: own, script: scriptOf(id, own, 0), tags, budget, startsAfter };
  });
  const deadline = random.chance(0.4) ? random.spread(3000, 200_000) : undefined;
  return {
    jobs,
    styles,
    scripts,
    steps,
    workers: random.between(1, 4),
    policy: {
      approvers: [...APPROVERS],
      count: random.pick([1, 1, 2]),
      deadline,
      escalate: deadline && random.chance(0.5) ? { to: ['di'], deadline } : undefined,
      staleAfter: random.chance(0.2) ? 120_000 : undefined,
      remindEvery: random.chance(0.2) ? 60_000 : undefined,
    },
    attempts: random.pick([2, 4, 8]),
    sharedMode: random.pick([...MODES, 'lookup']) ?? 'lookup',
    undos: Object.fromEntries(undoable.map((tool) => [tool, random.pick(MODES)])),
    gatedUndo: random.chance(0.4),
    barrier: random.chance(0.25),
    sharedBudget: random.chance(0.3) ? { cents: gating ? 400 : 150, period: 300_000 } : undefined,
    codec: random.chance(0.15),
    hasty: random.chance(0.4),
    notices: random.chance(0.3),
    storm: random.spread(120_000, 1_800_000),
  };
}
