import { createWorker } from 'holdpoint/worker';
import { runStory } from '../services/story';
import { support } from './agent';

runStory(async () => {
  // Both are short, so that a worker that is killed is soon missed.
  const temporal = { stickyQueueScheduleToStartTimeout: '1s' } as const;
  const worker = await createWorker({ agents: [support], heartbeatTimeout: '4s', temporal });
  // Its input closes if the example is killed.
  process.stdin.on('close', () => process.exit()).resume();
  console.log(`Worker ${process.pid} is ready. If you kill it, another starts.`);
  await worker.run();
});
