import type { Agent } from '../agent/agent';
import type { Checkpoint, Head, Hold, Seal, Status } from '../protocol/checkpoint';
import { iso, type Duration } from '../protocol/time';
import type { TaskRecord } from '../store/records';
import { listTasks } from '../store/task-list';
import { shownHolds, type DamagedTask } from '../store/tasks';
import { liveWorkers } from '../store/workers';
import { budgetClient, type BudgetClient } from './budgets';
import { warnOfDamage } from './damage';
import { fleetClient } from './fleets';
import type { FleetClient } from './fleet/types';
import { taskHandle, type TaskHandle } from './handle';
import { Link, LINK, type ClientOptions, type Linked } from './link';
import { recordsClient, type RecordsClient } from './records';
import { restore, start, type StartOptions } from './start';
import { inStartSpan, inTaskTrace } from './tracing';
import { TaskWorkflow } from './workflow';

export interface TaskFilter {
  agent?: string;
  status?: Status | Status[];
  /** Tasks that have a hold of one of these kinds. */
  hold?: Hold['kind'] | Hold['kind'][];
  /** Tasks that have all of these. */
  tags?: string[];
  scope?: string;
  /** At most this many. Fewer means that there are no more. */
  limit?: number;
  /** The id of the last task of the page before. */
  after?: string;
  /** Told of each task that is left out because its record cannot be read. Unless set, that is a process warning. */
  onDamaged?: (task: DamagedTask) => void;
}

export interface TaskSummary extends Pick<
  Head,
  'task' | 'agent' | 'status' | 'holds' | 'tags' | 'scope' | 'by' | 'parent' | 'sequence' | 'spend'
> {
  /** The steps in flight. */
  running: string[];
  created: string;
  updated: string;
}

export interface HoldpointClient {
  /**
   * Starts a task, and is safe to repeat. Given the agent, it checks the input here. Given its name, it waits for
   * a worker to check it; `checked` is false if there was none, and the task then waits for one.
   */
  start<Input, Result>(
    agent: Agent<Input, Result>,
    options: StartOptions<NoInfer<Input>>,
  ): Promise<TaskHandle<Result> & { checked: boolean }>;
  start(agent: string, options: StartOptions): Promise<TaskHandle & { checked: boolean }>;
  task<Result = unknown>(id: string): TaskHandle<Result>;
  /** Takes up a task whose workflow was terminated or lost. It comes back paused. Needs the store. */
  restore(
    id: string,
    options?: { by?: string; timeout?: Duration; checkpoint?: Checkpoint | Seal | string },
  ): Promise<TaskHandle>;
  /** Newest first. Needs the store, and no worker. */
  list(filter?: TaskFilter): Promise<TaskSummary[]>;
  /** Whether the server answers, and whether any worker is alive. Needs the store. */
  health(): Promise<{ server: boolean; worker: boolean }>;
  /** Holds over many tasks at once. Needs the store. */
  readonly fleet: FleetClient;
  /** Budgets that many tasks share. Needs the store. */
  readonly budgets: BudgetClient;
  /** The audit trail and earlier checkpoints. Needs only the store. */
  readonly records: RecordsClient;
  /** Closes what this client opened. A Temporal client that you passed in stays open. */
  close(): Promise<void>;
}

function summaryOf(record: TaskRecord): TaskSummary {
  const { task, agent, status, tags, scope, by, parent, sequence } = record.head;
  const running = record.flights.flatMap(({ step }) => step ?? []);
  const times = { created: iso(record.created), updated: iso(record.updated) };
  return {
    task,
    agent,
    status,
    holds: shownHolds(record),
    tags,
    ...(scope !== undefined && { scope }),
    by,
    parent,
    sequence,
    spend: record.meter,
    running,
    ...times,
  };
}

async function list(link: Link, filter: TaskFilter = {}): Promise<TaskSummary[]> {
  const { status, hold, onDamaged = warnOfDamage } = filter;
  const query = { ...filter, statuses: status && [status].flat(), holds: hold && [hold].flat() };
  const summaries = [];
  for await (const record of listTasks(await link.store(), query, onDamaged)) summaries.push(summaryOf(record));
  return summaries;
}

async function health(link: Link): ReturnType<HoldpointClient['health']> {
  const store = await link.store();
  const [server, worker] = await Promise.all([
    link.hasPollers().then(
      () => true,
      () => false,
    ),
    store.read(async (db) => (await liveWorkers(db)).length > 0),
  ]);
  return { server, worker };
}

export function clientOn(link: Link): HoldpointClient & Linked {
  return {
    [LINK]: link,
    async start(agent: Agent | string, options: StartOptions) {
      const { id } = options;
      const { checked, fingerprint } = await inStartSpan(typeof agent === 'string' ? agent : agent.name, id, (memo) =>
        start(new TaskWorkflow(link, id), agent, options, memo),
      );
      return { ...inTaskTrace(link, taskHandle(link, id, fingerprint)), checked };
    },
    task: (id) => inTaskTrace(link, taskHandle(link, id)),
    async restore(id, options = {}) {
      await restore(new TaskWorkflow(link, id), options);
      return inTaskTrace(link, taskHandle(link, id));
    },
    list: (filter) => list(link, filter),
    health: () => health(link),
    fleet: fleetClient(link),
    budgets: budgetClient(link),
    records: recordsClient(link),
    close: () => link.close(),
  };
}

/** A client for backend services. It connects when it is first used. */
export function createClient(options: ClientOptions = {}): HoldpointClient {
  return clientOn(new Link(options));
}
