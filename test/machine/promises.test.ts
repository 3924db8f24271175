import fc from 'fast-check';
import type { Checkpoint } from 'holdpoint';
import { split } from '../../src/protocol/seal';
import { openStore, type Store } from '../../src/store/store';
import { World } from './world';

const MOVES = {
  tick: 14,
  pause: 2,
  resume: 2,
  badResume: 1,
  approve: 3,
  reject: 1,
  resolve: 2,
  garbage: 1,
  timeOut: 2,
  loseReply: 1,
  refuse: 1,
  land: 1,
  timer: 1,
  rollOver: 1,
  reset: 1,
  damage: 1,
};
const move = fc.tuple(
  fc.oneof(
    ...Object.entries(MOVES).map(([name, weight]) => ({ weight, arbitrary: fc.constant(name as keyof typeof MOVES) })),
  ),
  fc.nat(50),
);
const CENTS = { small: 50, large: 500, last: 900 };

/** Plays people and faults against one task, and checks the promises as it goes. */
class Play {
  /** The first accepted verdict on each step. */
  decided = new Map<string, string>();
  /** The good copy of a checkpoint that has been damaged in the store, and how much had begun by then. */
  damaged?: { copy: Checkpoint; begun: number };
  private lastPause?: string;
  private paused?: string;
  private badResumes = new Set<string>();
  private seen = new Set<string>();
  private steps = new Map<string, string>();

  constructor(readonly world: World) {}

  holds(kind: string) {
    const holds = this.world.query().holds.filter((hold) => hold.kind === kind && 'request' in hold) as any[];
    for (const { request, step } of holds) this.steps.set(request, step);
    return holds;
  }

  /** Looks at the shop, and says what it sees. */
  resolve({ request, step }: any) {
    const charge = this.world.charges.find((charge) => charge.step === step);
    const at = new Date(this.world.now).toISOString();
    this.world.signal('resolve', { request, by: 'operator', applied: !!charge, result: charge?.cents, at });
  }

  async make(name: keyof typeof MOVES, pick: number) {
    const { world } = this;
    const among = <T>(items: T[]) => items.filter((_, index) => index === pick % items.length);
    const inTool = among(world.at('in a tool'));
    if (name === 'tick')
      for (let ticks = 0; ticks <= pick % 3; ticks++) await world.tick(pick).then(() => this.check());
    if (name === 'pause') this.lastPause = world.signal('pause', pick % 2 ? undefined : 'why not');
    if (name === 'resume') world.signal('resume', pick % 2 ? undefined : { checkpoint: world.query().seal });
    if (name === 'badResume')
      this.badResumes.add(world.signal('resume', { checkpoint: { ...world.query(), state: 'edited' } }));
    if (name === 'approve' || name === 'reject') {
      for (const { request } of among(this.holds('approval')))
        world.signal(name, { request, by: `reviewer ${pick % 2}` });
    }
    if (name === 'resolve') among(this.holds('in-doubt')).forEach((hold) => this.resolve(hold));
    if (name === 'garbage')
      world.signal(pick % 2 ? 'approve' : 'budget', [null, { request: 'req-0', by: 'x' }, 7][pick % 3]);
    if (name === 'timeOut')
      among(world.executions.filter(({ awaited }) => awaited)).forEach((one) => world.report(one, true));
    if (name === 'loseReply') for (const one of inTool) await world.proceed(one, 'reply lost');
    if (name === 'refuse') for (const one of inTool) await world.proceed(one, 'refused');
    if (name === 'land') inTool.forEach((one) => world.land(one));
    if (name === 'timer') world.fireTimer(pick);
    if (name === 'rollOver') world.historyIsLong = true;
    if (name === 'reset') world.reset(pick);
    if (name === 'damage' && !this.damaged && (await world.record())?.head.status === 'paused') {
      const copy = await world.stored();
      await world.store.write({ gate: 'shared' }, (db) => db.checkpoints.delete({ task: world.task }));
      this.damaged = { copy, begun: world.begun };
    }
    this.check();
  }

  check() {
    const { world } = this;
    const { paused } = this;
    // Every accepted verdict is in some reply, though the workflow may never hear it.
    for (const { reply } of world.executions) {
      const verdict = reply?.kind === 'done' ? reply.verdict : undefined;
      if (verdict?.command === 'pause' && verdict.id === this.lastPause) this.paused = verdict.id;
      if (verdict?.outcome !== 'accepted' || this.seen.has(verdict.id)) continue;
      this.seen.add(verdict.id);
      const number = (id = '') => Number(id.split('-')[1]);
      if (verdict.command === 'resume' && paused && number(verdict.id) < number(paused)) {
        throw new Error('Promise 5: a resume lifted a pause that came after it');
      }
      if (this.badResumes.has(verdict.id)) throw new Error('Promise 3: an edited checkpoint was accepted');
      if (verdict.command !== 'approve' && verdict.command !== 'reject') continue;
      const step = this.steps.get(verdict.request!)!;
      if (this.decided.has(step)) throw new Error('Promise 4: a second verdict won');
      this.decided.set(step, verdict.command);
    }
    if (this.damaged && world.begun > this.damaged.begun) throw new Error('Promise 3: it went on with no checkpoint');
    if (new Set(world.charges.map(({ step }) => step)).size < world.charges.length)
      throw new Error('Promise 1: charged twice');
    if (world.charges.some(({ step, cents }) => cents > 100 && this.decided.get(step) !== 'approve')) {
      throw new Error('Promise 4: charged with no approval');
    }
  }

  /** The faults stop, and people do what the task asks of them, and nothing more. */
  async finish() {
    const { world } = this;
    for (let round = 0; round < 30 && !world.finished; round++) {
      for (let ticks = 0; await world.tick(); ticks++) {
        if (ticks > 500) throw new Error('Promise 6: the task never comes to rest');
        this.check();
      }
      if (world.finished) return;
      const { status, holds, seal, verdicts, ...rest } = world.query();
      expect(status).toBe('paused');
      expect(JSON.parse(JSON.stringify({ status, holds, seal, ...rest }))).toEqual(await world.stored());
      if (this.damaged) {
        const { head, inventory } = split(this.damaged.copy);
        const copy = { ...head, ...inventory };
        this.damaged = undefined;
        world.signal('resume', { checkpoint: copy });
      } else if (holds.some(({ kind }) => kind === 'operator' || kind === 'failure')) {
        world.signal('resume', { checkpoint: seal });
      } else {
        world.now += 120_000;
        for (const { request } of this.holds('approval')) world.signal('approve', { request, by: 'reviewer' });
        for (const hold of this.holds('in-doubt')) this.resolve(hold);
      }
    }
    if (!world.finished) throw new Error(`Promise 6: the task did not finish: ${JSON.stringify(world.query())}`);
  }
}

let store: Store;
let tasks = 0;
beforeAll(async () => void (store = await openStore({ store: ':memory:', namespace: 'default', create: true })));
afterAll(() => store.close());

test.each(['ask', 'lookup', 'retry'] as const)(
  'the six promises hold in any interleaving (recovery: %s)',
  async (recovery) => {
    const reached = new Set<string>();
    await fc.assert(
      fc.asyncProperty(fc.array(move, { minLength: 8, maxLength: 50, size: 'max' }), async (moves) => {
        const world = new World(store, `task-${tasks++}`, recovery);
        const play = new Play(world);
        for (const [name, pick] of moves) if (!world.finished) await play.make(name, pick);
        await play.finish();

        const bought = Object.entries(CENTS).filter(([step]) => play.decided.get(step) !== 'reject');
        expect(Object.fromEntries(world.charges.map(({ step, cents }) => [step, cents]))).toEqual(
          Object.fromEntries(bought),
        );
        expect(world.query().result).toEqual({
          results: { look: 7, ...Object.fromEntries(bought) },
          turns: 2,
          orders: 2,
        });
        expect(world.query().spend.micros).toBe(bought.reduce((sum, [, cents]) => sum + cents * 10_000, 0));
        for (const entry of await store.read((db) => db.audit.find({ task: world.task }))) reached.add(entry.type);
        // A tool that was never let go would keep its timeout's timer.
        for (const zombie of world.at('in a tool')) await world.proceed(zombie, 'refused');
      }),
      { seed: 20261225, numRuns: process.env.HOLDPOINT_FULL ? 700 : 100 },
    );
    // The search is only worth something if it gets into the hard corners.
    const corners = [
      'restored',
      'repaired',
      'evidence',
      'refused',
      'rejected',
      { ask: 'resolved', lookup: 'lookup', retry: 'attempt' }[recovery],
    ];
    expect([...reached]).toEqual(expect.arrayContaining(corners));
  },
  900_000,
);
