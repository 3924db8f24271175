// A worker for a test to kill. Its effect would wait an hour for the shop.
import { createWorker } from 'holdpoint/worker';
import { buyerAgent } from './buyer';

const agents = [buyerAgent(process.argv[2]!, { timeout: '1h' })];
void createWorker({ agents, heartbeatTimeout: '2s', temporal: { stickyQueueScheduleToStartTimeout: '1s' } }).then(
  (worker) => worker.run(),
);
