/**
 * Scenarios: short tests of the rules, on the shipped engine, scheduler, client and SQLite store, with no server.
 *
 *   const { start, at, heldFor } = await scenario({ agents: [buyer] });
 *   void at('before record', { step: 'buy' }).kill();
 *   const task = await start(buyer, { cents: 500 });          // the client's own handle
 *   const { request } = await heldFor(task, 'in-doubt');
 *   await expect(task.resolve(request, { by: 'x', applied: false })).rejects.toMatchObject({ code: 'too-early' });
 *
 * `client` is the real client, so `client.fleet`, `.budgets`, `.records`, `.list` and `.restore` all work.
 *
 * Time is virtual, and starts at `START`. It moves in two ways, and never with the real clock:
 * - `advance('3d')` moves it, whatever is running. Use it for deadlines, timeouts, settling times and budget periods.
 * - While the test waits on a task (`result`, `settled`, `heldFor`, a verdict, a drain), the clock skips to the next timer,
 *   unless that task is paused or some code is running. So backoffs, waits and heartbeat timeouts need no `advance`.
 * Tools and plans must not use real timers or I/O. To keep one running, have it `await gate.pass()` on a `latch()`.
 * The client's `timeout` options are real time. To see that something does not happen, `await advance('1h')` and look.
 *
 * `at(place, which?)` sets a trap for the first execution that gets there: `.kill()`, `.freeze()`, `.fail()` or `.hold()`.
 *   'call' and 'reply'                       the activity's way to the worker, and back. `.fail()` loses it.
 *   'before claim', 'after claim'            the commit that claims an effect's key. `.fail()` before it is a failed
 *   'before record', 'after record'          commit, and after it a commit whose answer is lost. Likewise the commit that
 *   'before seal', 'after seal'              records an outcome, the one that seals, and any commit at all.
 *   'before commit', 'after commit'
 *   'before transaction', 'codec'            any use of the store, and of a codec
 *   'after run'                              the agent's code has ended, and the engine has not heard
 *   'before post', 'after post'              a signal or a start that a worker sends to Temporal
 * `which` is any of { task, step, call }, where `call` is 'open', 'command', 'sync', 'deliver', 'plan', 'step' or 'sweep'.
 * A killed worker is replaced by a fresh one. A frozen one is not: `addWorker()`, and later `thaw(worker)`.
 */
import type { PayloadCodec } from '@temporalio/common';
import type { Agent, Duration, Notice, Notifier, Verdict } from 'holdpoint';
import type { StartOptions, TaskHandle } from 'holdpoint/client';
import { Cluster } from '../../../simulator/cluster';
import type { Execution, Mishap, Point } from '../../../simulator/execution';
import type { Worker } from '../../../simulator/worker';
import { durationSchema } from '../../../src/protocol/parse';
import type { Param } from '../../../src/store/driver';
import type { Db } from '../../../src/store/store';
import { heldFor } from '../../../src/testing/held-for';
import { memoryClient } from '../../../src/testing/memory/client';
import { openDatabase } from '../../../src/testing/memory/runner';

export const START = Date.UTC(2030, 0, 1);

const COMMITS = { claim: ['claimed'], record: ['completed', 'attempt', 'evidence'], seal: ['sealed'] };
type Place = Point['at'] | `${'before' | 'after'} ${keyof typeof COMMITS}`;
type Which = { task?: string; step?: string; call?: Execution['activity']['call']['kind'] };
type TaskRef = string | Pick<TaskHandle, 'id'>;

const idOf = (task: TaskRef) => (typeof task === 'string' ? task : task.id);

function matches(place: Place, { task, step, call }: Which, { at, execution: { activity }, commit, code }: Point) {
  const [side, what = ''] = place.split(' ');
  const types: string[] | undefined = COMMITS[what];
  const entries = commit?.entries.filter(({ type }) => types?.includes(type)) ?? [];
  if (types ? at !== `${side} commit` || entries.length === 0 : at !== place) return false;
  const about: object[] = code ? [code] : types && what !== 'seal' ? entries : [activity.call];
  return (
    (task ?? activity.workflow) === activity.workflow &&
    (call ?? activity.call.kind) === activity.call.kind &&
    (step === undefined || about.some((one) => 'step' in one && one.step === step))
  );
}

class Stage extends Cluster {
  readonly traps = new Set<(point: Point) => { mishap: Mishap } | undefined>();
  readonly warnings: string[] = [];
  storeIsDown = false;

  sql<Row>(text: string, params: Param[]) {
    return this.driver.transaction({ gate: 'shared' }, async (sql) =>
      /^\s*select/i.test(text) ? sql.all<Row>(text, params) : (sql.run(text, params), []),
    );
  }

  protected override meet(point: Point): Mishap {
    if (this.storeIsDown && point.at === 'before transaction') return 'fail';
    for (const trap of this.traps) {
      const sprung = trap(point);
      if (!sprung) continue;
      this.traps.delete(trap);
      return sprung.mishap;
    }
    return undefined;
  }

  protected override onWarning(_: Execution, message: string) {
    this.warnings.push(message);
  }
}

const stages: Stage[] = [];
afterEach(() => Promise.all(stages.splice(0).map((stage) => stage.close())));

/** A place in a tool or a plan at which the test holds it, until `open()`. */
export function latch() {
  let [arrive, open] = [() => {}, () => {}];
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { reached, open, pass: () => (arrive(), opened) };
}

export interface ScenarioOptions {
  agents: Agent[];
  /** How many workers to start with. Activities go to each in turn. */
  workers?: number;
  codecs?: PayloadCodec[];
  /** Besides the one that fills `notices`. With `[]` there is none at all. */
  notifiers?: Notifier[];
}

export async function scenario({ agents, workers = 1, codecs, notifiers }: ScenarioOptions) {
  const notices: Notice[] = [];
  const all = notifiers?.length === 0 ? [] : [(notice: Notice) => void notices.push(notice), ...(notifiers ?? [])];
  const stage = new Stage(await openDatabase(START), { codecs, notifiers: all });
  stages.push(stage);
  for (let n = 0; n < workers; n++) await stage.addWorker(agents);
  const client = memoryClient(stage);
  let [served, started] = [agents, 0];

  const workflow = (task: TaskRef) => stage.tasks.get(idOf(task))!;
  const thenIdle =
    <Given extends unknown[]>(action: (...given: Given) => unknown) =>
    async (...given: Given) => {
      await stage.idle();
      await action(...given);
      await stage.idle();
    };
  const read = <T>(work: (db: Db) => Promise<T>) => stage.idle().then(() => stage.store.read(work));
  const kill = (worker: Worker) => (stage.kill(worker), stage.addWorker(worker.agents));

  function at(place: Place, which: Which = {}) {
    const trap = (spring: (worker: Worker) => Mishap | void) =>
      new Promise<Worker>((resolve) =>
        stage.traps.add((point) => {
          if (!matches(place, which, point)) return undefined;
          resolve(point.execution.worker);
          return { mishap: spring(point.execution.worker) ?? undefined };
        }),
      );
    // Each of the first three gives the worker, once the trap has sprung.
    return {
      kill: () => trap((worker) => void kill(worker)),
      freeze: () => trap((worker) => stage.freeze(worker)),
      fail: () => trap(() => 'fail'),
      /** Holds this one execution, with its worker and its heartbeats going on. Not inside a transaction. */
      hold() {
        if (/^(codec|before (commit|claim|record|seal))$/.test(place)) throw new Error(`Nothing can wait ${place}.`);
        const { reached, open, pass } = latch();
        void trap(pass);
        return { reached, open };
      },
    };
  }

  return {
    client,
    heldFor,
    at,
    /** Every notice so far, and what workers have logged. */
    notices,
    warnings: stage.warnings,
    /** Starts `task-1`, `task-2`…, and lets it get as far as it can with no time passing. */
    async start<Input, Result>(agent: Agent<Input, Result>, input: Input, options: Partial<StartOptions<Input>> = {}) {
      const task = await client.start(agent, { id: `task-${++started}`, ...options, input });
      await stage.idle();
      return task;
    },
    /** Sends a plain signal, as the Temporal UI does. Gives the verdict, if it has come with no time passing. */
    async signal(task: TaskRef, name: string, payload?: unknown): Promise<Verdict | undefined> {
      await stage.idle();
      const before = workflow(task).state.verdicts;
      await stage.temporal.workflow.getHandle(idOf(task)).signal(name, payload);
      await stage.idle();
      return workflow(task).state.verdicts.findLast((verdict) => !before.includes(verdict));
    },

    now: () => stage.now(),
    /** By a duration, or to a time such as a hold's `settlesAt`. */
    advance: (by: Duration | { to: string }) =>
      stage.advance(typeof by === 'object' ? Date.parse(by.to) - stage.now() : durationSchema.parse(by)),
    /** Waits until nothing more can happen unless time passes or a latch opens. */
    idle: () => stage.idle(),

    /** The workers that are not dead or gone. */
    workers: () => stage.workers,
    addWorker: (code = served) => stage.addWorker(code),
    /** Kills a worker, and starts a fresh one unless told not to. */
    kill: thenIdle((worker: Worker = stage.workers[0]!, { replace = true } = {}) =>
      replace ? kill(worker) : stage.kill(worker),
    ),
    freeze: thenIdle((worker: Worker = stage.workers[0]!) => stage.freeze(worker)),
    /** Temporal times out every running activity, as a server does that is too busy to take their heartbeats. */
    throttle: thenIdle(() =>
      stage.workers.flatMap(({ executions }) => [...executions]).forEach((one) => stage.throttle(one)),
    ),
    thaw: thenIdle((worker: Worker) => stage.thaw(worker)),
    /** The workers finish what they are running and go, and one with this code takes their place. */
    deploy: thenIdle((code: Agent[] = served) => {
      for (const worker of stage.workers) stage.retire(worker);
      return stage.addWorker((served = code));
    }),

    /** A place in the task's history, for `reset`. */
    mark: (task: TaskRef) => stage.idle().then(() => workflow(task).history.length - 1),
    /** Resets the workflow to a mark, or to its start. Later signals are delivered again. */
    reset: thenIdle((task: TaskRef, mark: number = 0) => workflow(task).reset(mark)),
    /** Closes the workflow from outside. `client.restore` takes the task up again. */
    terminate: thenIdle((task: TaskRef) => workflow(task).close({ type: 'terminate' })),
    /** Has the workflow continue as new as soon as it can. */
    continueAsNew: thenIdle((task: TaskRef) => {
      workflow(task).historyIsLong = true;
      workflow(task).signal('wake');
    }),
    /** The scheduler's `state`, and the id of the `run`. */
    workflow,

    /** While it is down, every transaction of every worker fails. The client still reads it. */
    storeDown: (down = true) => void (stage.storeIsDown = down),
    read,
    /** Changes the store behind the engine's back. */
    tamper: <T>(work: (db: Db) => T | Promise<T>) =>
      stage.idle().then(() => stage.store.write({ gate: 'shared' }, work)),
    /** For damage that no document can express: `sql("UPDATE tasks SET doc = 'x' WHERE id = ?", task.id)`. */
    sql: <Row = any>(text: string, ...params: Param[]) => stage.idle().then(() => stage.sql<Row>(text, params)),
    trail: (task: TaskRef) => client.records.trail(idOf(task)),
    ledger: (task?: TaskRef) => read((db) => db.effects.find({ task: task && idOf(task) })),
  };
}

export type Scenario = Awaited<ReturnType<typeof scenario>>;
