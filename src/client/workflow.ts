import { setTimeout as sleep } from 'node:timers/promises';
import { QueryNotRegisteredError, WorkflowNotFoundError } from '@temporalio/client';
import { PayloadConverterError, ValueError } from '@temporalio/common';
import type { WorkflowExecutionDescription, WorkflowHandle } from '@temporalio/client';
import { HoldpointError, messageOf, Refusal } from '../protocol/errors';
import { STORE_MEMO, TASK_WORKFLOW } from '../protocol/names';
import { hasEnded } from '../protocol/status';
import { shellWord } from '../present/text';
import type { Store } from '../store/store';
import { scanTasks } from '../store/tasks';
import { liveWorkers } from '../store/workers';
import { grpcStatus, isRateLimited, type Link } from './link';
import { turnsAt } from './turns';

/** How long a query may go unanswered before the client looks for a worker. */
const QUERY_TIMEOUT = 3000;
/** How often it asks in all: of a worker that is known to be alive, and of one that Temporal lists but may be dead. */
const TRIES = { alive: 20, listed: 5, none: 1 };
const UNANSWERED = [1, 4, 8, 9, 14];

const isUnanswered = (error: unknown) => UNANSWERED.includes(grpcStatus(error) ?? 0);

export const isOpen = (run?: WorkflowExecutionDescription) =>
  run?.status.name === 'RUNNING' || run?.status.name === 'PAUSED';

/** A task's workflow, with Temporal's errors put in holdpoint's words. */
export class TaskWorkflow {
  constructor(
    readonly link: Link,
    readonly id: string,
  ) {}

  ask<T>(call: (handle: WorkflowHandle) => Promise<T>): Promise<T> {
    return this.link.ask(({ workflow }) => call(workflow.getHandle(this.id)));
  }

  async find(): Promise<WorkflowExecutionDescription | undefined> {
    try {
      return await this.ask((handle) => handle.describe());
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return undefined;
      if (!(error instanceof ValueError || error instanceof PayloadConverterError)) throw error;
      const problem = `This client cannot read the payloads of task ${this.id} (${messageOf(error, 200)})`;
      const remedy = "Give it the workers' `payloadConverterPath` and `codecs`, as the configuration module does";
      throw new HoldpointError('invalid-definition', `${problem}. ${remedy}.`, { cause: error });
    }
  }

  async describe(): Promise<WorkflowExecutionDescription> {
    const description = await this.find();
    if (description?.type === TASK_WORKFLOW) return description;
    throw await this.unknown();
  }

  async unknown(): Promise<HoldpointError> {
    const stored = await this.link
      .storeIfAny()
      .then((store) => store?.read((db) => scanTasks(db, { id: this.id })))
      .catch(() => undefined);
    const status = stored?.tasks[0]?.head.status;
    if (status && !hasEnded(status)) {
      const problem = `Task ${this.id} is ${status} in the store, but namespace ${this.link.namespace} has no workflow for it`;
      const remedy = `If that was deleted, run \`holdpoint restore ${shellWord(this.id)}\`. Otherwise check TEMPORAL_ADDRESS`;
      return new HoldpointError('unknown-task', `${problem}. ${remedy}.`);
    }
    const problem = `Namespace ${this.link.namespace} has no task ${this.id}`;
    return new HoldpointError(
      'unknown-task',
      `${problem}. Check the id with \`holdpoint list\`, and TEMPORAL_ADDRESS.`,
    );
  }

  /** Temporal's own pause is not holdpoint's: the workflow takes signals, and does nothing with them. */
  frozen({ status }: WorkflowExecutionDescription, meanwhile = ''): HoldpointError | undefined {
    if (status.name !== 'PAUSED') return undefined;
    const problem =
      `Temporal's own pause is on the workflow of task ${this.id}, so it cannot answer. ${meanwhile}`.trim();
    const command = `temporal workflow unpause --workflow-id ${shellWord(this.id)}`;
    return new HoldpointError('task-busy', `${problem} Lift it in the Temporal UI, or run \`${command}\`.`);
  }

  /** The store, checked to be the one that this task uses. */
  async store(): Promise<Store> {
    const [store, description] = await Promise.all([this.link.store(), this.find()]);
    const own = description?.memo?.[STORE_MEMO] ?? store.id;
    if (own === store.id) return store;
    throw new Refusal(
      'wrong-store',
      `Task ${this.id} does not use the store at ${store.location}. Set HOLDPOINT_STORE to the workers'.`,
    );
  }

  /** Temporal lists a dead worker for minutes, and the store for seconds. */
  private async worker(): Promise<keyof typeof TRIES> {
    const { taskQueue, memo } = await this.describe();
    const store = await this.link.storeIfAny();
    const workers = await store?.read((db) => liveWorkers(db, taskQueue)).catch(() => undefined);
    if (workers?.length) return 'alive';
    if (workers && store?.id === memo?.[STORE_MEMO]) return 'none';
    return (await this.link.hasPollers(taskQueue)) ? 'listed' : 'none';
  }

  /** Runs a query once, for a caller that can do without the answer. */
  async glance<T>(name: string, ...args: unknown[]): Promise<T> {
    const client = await this.link.temporal();
    const run = () =>
      client.withDeadline(Date.now() + QUERY_TIMEOUT, () =>
        client.workflow.getHandle(this.id).query<T, unknown[]>(name, ...args),
      );
    return turnsAt(this.link, this.id).query(run, isUnanswered);
  }

  /** Runs a query, or says within seconds that there is no worker to answer it. `meanwhile` says what is then true. */
  async query<T>(name: string, args: unknown[], meanwhile = ''): Promise<T> {
    await this.link.temporal();
    for (let tries = 1, failures = 0; ; tries++) {
      const started = Date.now();
      try {
        return await this.glance<T>(name, ...args);
      } catch (error) {
        if (error instanceof WorkflowNotFoundError) throw await this.unknown();
        // This is any query that a worker fails, as it does when it drops a stale copy of the run.
        if (error instanceof QueryNotRegisteredError && ++failures < 3) continue;
        // That says nothing about the workers, and to look for them would take more calls.
        if (isRateLimited(error)) {
          if (++failures >= 3) throw error;
          await sleep(Math.max(started + 1000 - Date.now(), 0));
          continue;
        }
        if (!isUnanswered(error)) throw await this.describe().then((run) => this.frozen(run, meanwhile) ?? error);
        if (tries < TRIES[await this.worker()]) {
          await sleep(Math.max(started + 1000 - Date.now(), 0));
          continue;
        }
        const problem = `No worker answers for task ${this.id}. ${meanwhile}`.trim();
        throw new HoldpointError('no-worker', `${problem} Start one with \`holdpoint worker <module>\`.`, {
          cause: error,
        });
      }
    }
  }
}
