// A worker for a test to kill. Its tool never returns.
import { createWorker } from 'holdpoint/worker';
import { readerAgent } from './agent';

const agents = [readerAgent(() => new Promise(() => console.log('reading')))];
void createWorker({ agents, heartbeatTimeout: '1h', temporal: { stickyQueueScheduleToStartTimeout: '2s' } }).then(
  (worker) => worker.run(),
);
