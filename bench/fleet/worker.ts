// The benchmark's worker, in a process of its own so that its memory can be told apart. It answers any message with what it saw.
import { setTimeout as sleep } from 'node:timers/promises';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { createWorker } from 'holdpoint/worker';
import { looper, sleeper } from './agents';

export interface Settings {
  kind: 'plain' | 'holdpoint';
  address: string;
  store: string;
  /** The shortest step, in milliseconds. The longest is three times that. */
  step: number;
}

export interface Seen {
  /** By the steps' own account, which owes nothing to holdpoint's records. */
  steps: { began: number; ended?: number }[];
  waiting: number;
  /** The wakes that it has sent to tasks. */
  wakes: number;
  peakBytes: number;
}

async function main({ kind, address, store, step }: Settings): Promise<void> {
  const seen: Seen = { steps: [], waiting: 0, wakes: 0, peakBytes: 0 };
  async function slowStep(): Promise<void> {
    const call: Seen['steps'][number] = { began: Date.now() };
    seen.steps.push(call);
    await sleep(step * (1 + 2 * Math.random()));
    call.ended = Date.now();
  }
  Runtime.install({
    logger: new DefaultLogger('ERROR'),
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } },
  });
  const temporal = {
    connection: await NativeConnection.connect({ address }),
    namespace: 'default',
    taskQueue: 'bench',
  };
  const service = temporal.connection.workflowService;
  const signal = service.signalWorkflowExecution.bind(service);
  Object.assign(service, {
    signalWorkflowExecution(request: { signalName?: string }) {
      if (request.signalName === 'wake') seen.wakes++;
      return signal(request);
    },
  });
  const worker =
    kind === 'holdpoint'
      ? await createWorker({ store, temporal, agents: [looper(slowStep), sleeper(() => seen.waiting++)] })
      : await Worker.create({
          ...temporal,
          workflowsPath: require.resolve('./workflows'),
          activities: { slowStep },
          maxConcurrentActivityTaskExecutions: 1000,
          maxCachedWorkflows: 2500,
        });
  process.on('message', () => process.send?.({ ...seen, peakBytes: process.resourceUsage().maxRSS * 1024 }));
  process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
  process.send?.('ready');
  await worker.run();
}

void main(JSON.parse(process.argv[2] ?? '') as Settings);
