// Usage: worker.ts SHOP_URL MAIL_URL
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { createWorker } from 'holdpoint/worker';
import { researcherAgent } from './agent';

async function main([shop = '', mail = '']: string[]) {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const worker = await createWorker({
    agents: [researcherAgent({ shop, mail })],
    // How long Temporal keeps a task for a worker that has died.
    temporal: { stickyQueueScheduleToStartTimeout: '1s' },
  });
  console.log(`Worker ${process.pid} is ready.`);
  await worker.run();
}

void main(process.argv.slice(2));
