// The program of a rehearsal's worker processes. Each serves one part of one run.
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { setModelCallInterceptor } from '../agent/model-calls';
import { createWorker, type HoldpointWorker } from '../worker';
import { modelInterceptor } from './answers';
import { openChannel, type Handlers, type RehearsalSide, type WorkerSide } from './channel';
import { findAgent } from './find-agent';
import { configOf, settingsOf } from './staging';
import { wrapAgent } from './wrap';
import { watchRequests } from './writes';

let worker: HoldpointWorker | undefined;

const handlers: Handlers<WorkerSide> = {
  async serve(setup) {
    const { connectionOptions, namespace } = settingsOf(setup.temporal);
    const [config, root] = [await configOf(setup.temporal), await findAgent(setup)];
    worker = await createWorker({
      ...config,
      agents: [wrapAgent(root, setup, ask)],
      store: setup.temporal.store,
      taskQueue: setup.run,
      temporal: {
        connection: await NativeConnection.connect({ ...connectionOptions, plugins: config.plugins }),
        namespace,
        stickyQueueScheduleToStartTimeout: '1s',
      },
    });
    void worker.run();
  },

  shutdown: () => worker?.shutdown(),
};

const ask = openChannel<WorkerSide, RehearsalSide>(process as Required<NodeJS.Process>, () => handlers);

setModelCallInterceptor(modelInterceptor(ask));
watchRequests();
Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });
// Not `exit`, which waits for Temporal's threads.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
