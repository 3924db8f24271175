import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowExecutionAlreadyStartedError, type Client } from '@temporalio/client';
import type { Dice } from './faults';
import type { Meddler } from './provider';
import { MODES, TASK_QUEUE, TIMES, type Basket, type Receipts, type Subject } from './terms';

const APPROVAL_CHANCE = 0.05;

/** The tasks of one run, and what can be done to them through Temporal. */
export class Tasks implements Meddler {
  readonly baskets = new Map<string, Basket>();
  readonly results = new Map<string, Receipts>();
  private closed = false;

  constructor(
    private readonly subject: Subject,
    private readonly temporal: Client,
    private readonly dice: Dice,
  ) {}

  get unfinished(): string[] {
    return [...this.baskets.keys()].filter((id) => !this.results.has(id));
  }

  /** Two batches with a purchase in each mode, and one purchase that three tasks share. */
  private basketOf(n: number): Basket {
    const batch = (name: string) =>
      MODES.map((mode) => {
        const sku = `task-${n}-${name}-${mode}`;
        return { sku, mode, shared: false, needsApproval: this.dice('approval', sku) < APPROVAL_CHANCE };
      });
    const group = Math.floor(n / 3);
    const shared = { sku: `shared-${group}`, mode: MODES[group % MODES.length]!, shared: true, needsApproval: false };
    // Plain Temporal has nothing like a business key, and is not held to one.
    return [[...batch('a'), ...(this.subject === 'plain' ? [] : [shared])], batch('b')];
  }

  async add(): Promise<void> {
    const id = `task-${this.baskets.size}`;
    const basket = this.basketOf(this.baskets.size);
    this.baskets.set(id, basket);
    const [type, ...args] =
      this.subject === 'plain' ? ['plainTask', basket, TIMES] : ['agentTask', { agent: 'buyer', input: basket }];
    const options = { workflowId: id, taskQueue: TASK_QUEUE, workflowIdReusePolicy: 'REJECT_DUPLICATE' } as const;
    await this.persist(() =>
      this.temporal.workflow.start(type, { ...options, args }).catch((error: unknown) => {
        if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      }),
    );
    this.follow(id);
  }

  /** A reset ends the run that was being waited for, and a restart ends the wait. */
  private follow(id: string): void {
    void this.persist(async () => {
      this.results.set(id, (await this.temporal.workflow.getHandle(id).result()) as Receipts);
    });
  }

  private async persist(call: () => Promise<unknown>): Promise<void> {
    while (!this.closed && !(await succeeds(call()))) await sleep(300);
  }

  /** Rewinds the workflow to a point of its history that the dice choose. */
  reset(workflowId: string): Promise<boolean> {
    const rewind = async () => {
      const { events } = await this.temporal.workflow.getHandle(workflowId).fetchHistory();
      const points = events?.filter((event) => event.workflowTaskCompletedEventAttributes) ?? [];
      await this.temporal.workflowService.resetWorkflowExecution({
        namespace: 'default',
        workflowExecution: { workflowId },
        workflowTaskFinishEventId: points[Math.floor(this.dice('reset', workflowId) * points.length)]?.eventId,
        requestId: randomUUID(),
        reason: 'chaos',
      });
      // A task that had finished has a new run now, which must finish too.
      if (this.results.delete(workflowId)) this.follow(workflowId);
    };
    return succeeds(rewind());
  }

  async interrupt(id: string): Promise<boolean> {
    return this.subject !== 'plain' && succeeds(this.temporal.workflow.getHandle(id).signal('pause', { deadline: 0 }));
  }

  close(): void {
    this.closed = true;
  }
}

function succeeds(call: Promise<unknown>): Promise<boolean> {
  return call.then(
    () => true,
    () => false,
  );
}
