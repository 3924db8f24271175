// Run in a copy of the source that has AI SDK 7. Prints what a page is left with when a reply is retried, and then approved inline.
import { createFetchChat } from 'holdpoint/chat';
import { createWorker } from 'holdpoint/worker';
import { createClient } from 'holdpoint/client';
import { clerk } from './agent';
import { openPage } from './page';

async function main() {
  let tries = 0;
  const { agent } = clerk(() => tries++ === 0 && page.shows('Hello ').then(() => Promise.reject(new Error('Cut.'))));
  void (await createWorker({ agents: [agent] })).run();
  const route = createFetchChat({ client: createClient(), agent, authenticate: () => ({ name: 'customer' }) });
  const page = await openPage('http://localhost/chat', (url, init) => route(new Request(url, init)), process.argv[2]);
  await page.sendMessage({ text: 'Hi' });
  await page.sendMessage({ text: 'move' });
  await page.addToolApprovalResponse({ id: page.requests()[0]!, approved: true });
  await page.shows('That is over.', 'ready');
  console.log(JSON.stringify({ tries, lines: page.lines() }));
}

void main();
