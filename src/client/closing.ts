import { rest } from './store-news';
import type { TaskWorkflow } from './workflow';

const CLOSE_EVENT = 2;
/** How long before a poll begins. Most waits are over before the first, and a poll that keeps failing must not spin. */
const DELAY = { first: 1000, most: 8000 };
/** The server answers a long poll well within this. */
const LONGEST_POLL = 70_000;

/** Looks out for a workflow's closing with a long poll, which needs no worker. The store never hears of a terminate. */
export class Closing {
  private readonly over = new AbortController();
  private state: 'idle' | 'polling' | 'ended' = 'idle';
  private delay = DELAY.first;
  private listener?: () => void;

  constructor(private readonly workflow: TaskWorkflow) {}

  /** Calls `listener` when the workflow may have closed. It replaces the last one. */
  alert(listener: () => void): void {
    this.listener = listener;
    if (this.state === 'ended') listener();
    if (this.state !== 'idle') return;
    this.state = 'polling';
    void this.poll()
      .catch(() => (this.delay = Math.min(2 * this.delay, DELAY.most)))
      .then(() => {
        this.state = 'ended';
        this.listener?.();
      });
  }

  /** Whether it may have closed since this was last asked. It may as well have continued as new, or been reset. */
  take(): boolean {
    if (this.state !== 'ended') return false;
    this.state = 'idle';
    return true;
  }

  stop(): void {
    this.over.abort();
  }

  private async poll(): Promise<void> {
    const { link, id } = this.workflow;
    const { signal } = this.over;
    await rest(this.delay, signal);
    for (let nextPageToken: Uint8Array | undefined; !signal.aborted;) {
      const client = await link.temporal();
      const request = {
        namespace: link.namespace,
        execution: { workflowId: id },
        historyEventFilterType: CLOSE_EVENT,
        waitNewEvent: true,
        nextPageToken,
      };
      const reply = await client.withAbortSignal(signal, () =>
        client.withDeadline(Date.now() + LONGEST_POLL, () =>
          client.workflowService.getWorkflowExecutionHistory(request),
        ),
      );
      if (reply.history?.events?.length || !reply.nextPageToken?.length) return;
      ({ nextPageToken } = reply);
    }
  }
}
