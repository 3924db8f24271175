import { HEARTBEAT } from '../src/testing/memory/runner';
import type { Cluster } from './cluster';
import type { Execution, Mishap, Point } from './execution';
import type { Fault } from './kinds';
import type { World } from './world';

/** What a failure and a delay are called at each point. */
const AT: Record<Point['at'], { failure?: Fault; delay?: Fault }> = {
  call: { failure: 'lost call', delay: 'late call' },
  'before transaction': { failure: 'lost connection', delay: 'slow store' },
  codec: { failure: 'codec error' },
  'before commit': { failure: 'failed commit' },
  'after commit': { failure: 'lost commit answer', delay: 'slow store' },
  'after run': {},
  'before post': { failure: 'lost post', delay: 'late post' },
  'after post': { failure: 'lost post answer' },
  reply: { failure: 'lost reply', delay: 'late reply' },
};

export function describeExecution({ activity: { call }, worker }: Execution): string {
  const what = call.kind === 'step' ? call.step : call.kind === 'command' ? call.signal.name : call.kind;
  return `${what}${'dispatch' in call ? `#${call.dispatch}` : ''} on ${worker.name}`;
}

/** Decides what befalls an execution at one point. `replace` starts a worker in the place of one that was killed. */
export function mishapAt(point: Point, world: World, cluster: Cluster, replace: () => void): Mishap {
  const { at, execution } = point;
  const { activity, worker } = execution;
  const { random, clock } = world;
  // The moments around an effect are few, and are the ones that matter most.
  const aroundEffect = point.code?.kind === 'effect' || point.commit?.entries.some(({ type }) => type === 'claimed');
  const weight = aroundEffect ? 4 : 1;
  const strikes = (kind?: Fault) =>
    kind !== undefined &&
    world.threatens(kind, weight) &&
    world.hit(kind, activity.workflow, world.transcript && `${describeExecution(execution)}, ${at}`);

  if (at !== 'codec' && worker.state === 'alive') {
    if (strikes('kill')) {
      world.reach(`killed: ${at}`);
      cluster.kill(worker);
      clock.after(random.spread(100, 30_000), replace);
      return undefined;
    }
    const frozenFor = strikes('zombie')
      ? random.spread(HEARTBEAT + 1, 300_000)
      : strikes('stall') && random.between(1, HEARTBEAT - 1);
    if (frozenFor) {
      cluster.freeze(worker);
      clock.after(frozenFor, () => cluster.thaw(worker));
      return undefined;
    }
  }
  // Temporal hands out an activity once, but a local one runs again whenever its workflow task does.
  if (at === 'call' && activity.local && strikes('repeated call'))
    clock.after(random.spread(1, 60_000), () => cluster.schedule(activity));
  const inTransaction = at === 'codec' || at === 'before commit';
  if (!inTransaction && activity.awaited && strikes('false timeout')) clock.after(0, () => cluster.timeOut(execution));
  if (at === 'after commit' && activity.awaited && !activity.local && strikes('throttled'))
    clock.after(random.spread(1, HEARTBEAT), () => cluster.throttle(execution));
  // A reply that nobody waits for cannot be lost, or late.
  if (at === 'reply' && !activity.awaited) return undefined;

  const { failure, delay } = AT[at];
  if (strikes(failure)) return 'fail';
  const onTheWire = at === 'call' || at === 'reply';
  if (strikes(delay)) {
    const millis = random.spread(200, onTheWire ? 120_000 : 40_000);
    if (onTheWire && millis > HEARTBEAT) clock.after(HEARTBEAT, () => cluster.timeOut(execution));
    return world.sleep(millis);
  }
  // No fault, but it varies the order in which things happen.
  return at === 'call' ? world.sleep(random.spread(1, 50)) : undefined;
}
