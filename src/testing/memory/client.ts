import { clientOn, type HoldpointClient } from '../../client/client';
import { send } from '../../client/commands';
import type { TaskHandle } from '../../client/handle';
import { Link } from '../../client/link';
import { TaskWorkflow } from '../../client/workflow';
import { DEFAULT_TASK_QUEUE } from '../../protocol/names';
import { iso } from '../../protocol/time';
import type { Store } from '../../store/store';
import type { Runner } from './runner';
import { temporalOn } from './temporal';

class MemoryLink extends Link {
  /** Only a client that keeps asking the workflow lets the runner's clock skip ahead. */
  override readonly waitsOnStore = false;

  constructor(private readonly runner: Runner) {
    super({ client: temporalOn(runner), taskQueue: DEFAULT_TASK_QUEUE });
  }

  override async store(): Promise<Store> {
    await this.runner.idle();
    return this.runner.store;
  }
}

/** holdpoint's own client, on a runner. */
export function memoryClient(runner: Runner): HoldpointClient {
  const link = new MemoryLink(runner);
  const client: HoldpointClient = clientOn(link);

  // A resolve says when its sender looked at the provider, and that must be on the runner's clock.
  const onRunnersClock = <Handle extends TaskHandle>(handle: Handle): Handle => ({
    ...handle,
    async *events(options) {
      const events = handle.events(options)[Symbol.asyncIterator]();
      for (let next; !(next = await runner.whileReading(events.next())).done;) yield next.value;
    },
    resolve(request, { reason, applied, result, retry, ...options }) {
      const answer = { request, reason, applied, result, retry, at: iso(runner.now()) };
      return send(new TaskWorkflow(link, handle.id), 'resolve', answer, options);
    },
  });
  return {
    ...client,
    start: async (...given: Parameters<HoldpointClient['start']>) => onRunnersClock(await client.start(...given)),
    task: (id) => onRunnersClock(client.task(id)),
    restore: async (id, options) => onRunnersClock(await client.restore(id, options)),
  } as HoldpointClient;
}
