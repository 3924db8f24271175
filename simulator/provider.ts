import { NotApplied, type EffectContext, type Lookup } from '../src';
import type { Worker } from './worker';
import type { Mode, Order } from './script';
import type { World } from './world';

/** Short, so that a round crosses each of these often. */
export const TIMING = { timeout: 20_000, settle: 15_000, window: 60_000 };

/** The slowest that a request may be and still keep the first assumption, allowing for a worker's slow clock. */
const SLOWEST = TIMING.settle - 1000;

export interface Request {
  task: string;
  step: string;
  key: string;
  input: Order;
}

export interface Charge extends Request {
  id: string;
  at: number;
}

/** `via` tells apart the answers that different sources give about one charge, so that an overwritten one shows. */
export type Receipt = { id: string; via: 'call' | 'lookup' | 'person' };

/** The provider's two books. A refund goes through all that a charge does. */
export type Book = 'charges' | 'refunds';

interface Witness {
  onRequest(request: Request): void;
  onCharge(charge: Charge): void;
  undo: { onRequest(request: Request, receipt: string): void; onRefund(refund: Charge): void };
}

export type Caller = Pick<EffectContext, 'task' | 'signal'>;

const requestOf = (input: Order, { task, step, idempotencyKey: key }: EffectContext) => ({ task, step, key, input });

/**
 * The outside world, and the witness. It is as unkind as the four assumptions of docs/reference/effects.md allow: it ignores keys
 * unless the effect relies on them, and then forgets a key the moment that its window ends.
 */
export class Provider {
  readonly charges: Charge[] = [];
  readonly refunds: Charge[] = [];
  /** The worker whose code is being called. */
  caller?: Worker;

  constructor(
    private readonly world: World,
    private readonly witness: Witness,
  ) {}

  find(book: Book, order: string): Charge | undefined {
    return this[book].find(({ input }) => input.order === order);
  }

  buy(mode: Mode, input: Order, context: EffectContext): Promise<Receipt> {
    const request = requestOf(input, context);
    this.witness.onRequest(request);
    return this.send('charges', mode, request, context);
  }

  refund(mode: Mode, input: Order, { id }: Receipt, context: EffectContext): Promise<Receipt> {
    const request = requestOf(input, context);
    this.witness.undo.onRequest(request, id);
    return this.send('refunds', mode, request, context);
  }

  private async send(book: Book, mode: Mode, request: Request, context: EffectContext): Promise<Receipt> {
    const { world, caller } = this;
    const { random } = world;
    const { task, step, signal } = context;
    if (world.strikes('refused request', task, step)) {
      await world.sleep(random.spread(10, 3 * TIMING.timeout));
      throw new NotApplied('Refused.', { retry: random.chance(book === 'charges' ? 0.9 : 0.5) });
    }
    if (world.strikes('lost request', task, step)) return this.giveUp(context);
    const late = world.strikes('late request', task, step);
    if (late && random.chance(0.5)) {
      // Slow to connect. A request that has not left yet obeys its signal, and dies with its process.
      await world.sleep(random.between(1, TIMING.timeout));
      if (signal.aborted || caller?.state !== 'alive') throw new Error('No connection.');
    }
    const landing = world.sleep(late ? random.between(1000, SLOWEST) : random.spread(5, 500));
    const charged = landing.then(() => this.land(book, mode, request));
    if (late && random.chance(0.6)) return this.giveUp(context);
    const { id } = await charged;
    if (world.strikes('lost response', task, step)) return this.giveUp(context);
    if (world.strikes('late response', task, step)) await world.sleep(random.spread(5000, 200_000));
    return { id, via: 'call' };
  }

  async lookUp(book: Book, { order }: Order, context: Caller): Promise<Lookup<Receipt>> {
    const { world } = this;
    const { random } = world;
    await world.sleep(random.spread(5, 500));
    if (world.strikes('failed lookup', context.task, order))
      return random.chance(0.3) ? { applied: 'unknown' } : this.giveUp(context);
    const charge = this.find(book, order);
    world.note(context.task, () => `provider is asked about ${order}: ${charge?.id ?? 'nothing'}`);
    if (world.strikes('late lookup', context.task, order)) await world.sleep(random.between(1000, TIMING.timeout));
    return charge ? { applied: true, result: { id: charge.id, via: 'lookup' } } : { applied: false };
  }

  /** What a plan or a plain tool waits for. */
  async think(context: Caller): Promise<void> {
    const { world } = this;
    if (world.strikes('failed tool or plan', context.task)) return this.giveUp(context);
    if (world.strikes('hung tool or plan', context.task)) await world.sleep(world.random.spread(10_000, 100_000));
    else if (world.random.chance(0.4)) await world.sleep(world.random.spread(10, 5000));
  }

  private land(book: Book, mode: Mode, request: Request): Charge {
    const { world } = this;
    const at = world.clock.now();
    const remembers = (charge: Charge) => charge.key === request.key && at <= charge.at + TIMING.window;
    const earlier = mode === 'retry' || mode === 'both' ? this[book].find(remembers) : undefined;
    if (earlier) {
      world.reach('retried under its key');
      return earlier;
    }
    const charge = { ...request, id: `${book}-${this[book].length + 1}`, at };
    world.note(request.task, () => `provider makes ${charge.id} for ${JSON.stringify(request.input)}`);
    if (book === 'charges') this.witness.onCharge(charge);
    else this.witness.undo.onRefund(charge);
    this[book].push(charge);
    return charge;
  }

  /** Fails with no word of what happened: soon, or when the signal fires. */
  private async giveUp({ signal }: Caller): Promise<never> {
    const { world } = this;
    if (world.random.chance(0.6)) await world.sleep(world.random.spread(5, 5000));
    else if (!signal.aborted) await new Promise((resolve) => signal.addEventListener('abort', resolve));
    throw new Error('No answer.');
  }
}
