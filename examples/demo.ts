// `npm start`: the whole story on a real Temporal server, with a shop and a mail server that count what reaches them.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline/promises';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { Refusal, type Checkpoint } from 'holdpoint';
import { createClient, type TaskHandle } from 'holdpoint/client';
import { createWorker } from 'holdpoint/worker';
import { startDevServer } from '../src/dev-server';
import { SEARCH_ATTRIBUTES } from '../src/protocol/names';
import { restockAgent } from './restock';
import { startMailServer } from './services/mail';
import { startShop } from './services/shop';

const cleanUps: (() => unknown)[] = [];
const interrupt = new AbortController();
const interrupted = new Promise<void>((resolve) => interrupt.signal.addEventListener('abort', () => resolve()));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => interrupt.abort());

const heading = (text: string) => console.log(`\n${text}`);
const say = (text: string) => console.log(`   ${text}`);

async function setUp() {
  Runtime.install({
    logger: new DefaultLogger('ERROR'),
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
    shutdownSignals: [],
  });
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-demo-'));
  cleanUps.push(() => rm(folder, { recursive: true, force: true }));
  const server = await startDevServer({ ui: true, searchAttributes: Object.values(SEARCH_ATTRIBUTES) });
  cleanUps.push(server.stop);
  const [shop, mail] = await Promise.all([startShop(), startMailServer()]);
  cleanUps.push(shop.stop, mail.stop);

  const restock = restockAgent({ shop: shop.url, mail: mail.url });
  const config = { store: join(folder, 'store.db') };
  const temporal = { connection: server.environment.nativeConnection, namespace: 'default' };
  const worker = await createWorker({ ...config, agents: [restock], temporal });
  // A failure shows when it is shut down.
  worker.run().catch(() => interrupt.abort());
  const client = createClient({ ...config, client: server.environment.client });
  cleanUps.push(
    () => worker.shutdown(),
    () => client.close(),
  );

  say(`Temporal ${server.address}, with its UI at ${server.uiAddress}`);
  say(`Shop ${shop.url}, which ignores idempotency keys`);
  say(`Mail ${mail.url}`);
  return { shop, mail, restock, client };
}

async function decide(): Promise<boolean> {
  if (!process.stdin.isTTY) {
    say('There is no terminal to ask, so the demo approves.');
    return true;
  }
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  const leave = () => interrupt.abort();
  // Ctrl-C and Ctrl-D both close it.
  terminal.on('close', leave);
  try {
    for (;;) {
      const answer = (await terminal.question('   Approve? [y/n] ', { signal: interrupt.signal })).trim();
      if (/^(y|yes|n|no)$/i.test(answer)) return /^y/i.test(answer);
    }
  } finally {
    terminal.off('close', leave).close();
  }
}

/** Answers each request for approval, until the task ends. */
async function review(task: TaskHandle, counts: () => string): Promise<Checkpoint> {
  for (;;) {
    const checkpoint = await task.settled();
    if (checkpoint.status !== 'paused') return checkpoint;
    const hold = checkpoint.holds.find((hold) => hold.kind === 'approval');
    if (!hold) throw new Error(`The task is held: ${JSON.stringify(checkpoint.holds)}`);
    const input = checkpoint.pending.find(({ name }) => name === hold.step)?.input;
    say(`The agent asks to call ${hold.tool} with ${JSON.stringify(input)}`);
    say(`It is parked at checkpoint ${checkpoint.sequence}. ${counts()}`);
    const verdict = (await decide())
      ? await task.approve(hold.request, { by: 'reviewer' })
      : await task.reject(hold.request, { by: 'reviewer', reason: 'Not today.' });
    say(`${verdict.message}\n`);
  }
}

async function story({ shop, mail, restock, client }: Awaited<ReturnType<typeof setUp>>): Promise<void> {
  const counts = () => `Charges at the shop: ${shop.charges().length}. Emails delivered: ${mail.messages().length}.`;

  heading('1. A backend service starts a purchasing agent.');
  const quoting = shop.hooks.hold('before', { kind: 'quote' });
  cleanUps.push(() => quoting.release());
  const input = { sku: 'green-tea', notify: 'buyer@example.com' };
  const task = await client.start(restock, { id: 'order-1', input, by: 'backend' });
  // A task that cannot start would never reach the shop.
  await Promise.race([quoting.reached, task.settled()]);
  say(`Task ${task.id} has asked the shop for a quote, and the shop is slow to answer.`);

  heading('2. An operator pauses it in the middle of that step.');
  await task.pause({ by: 'operator', reason: 'Checking prices', wait: false });
  say(`The task is ${(await task.checkpoint()).status}: the running step may finish, and no other starts.`);
  quoting.release();
  const checkpoint = await task.settled();
  say(
    `The shop answers, and the task is ${checkpoint.status}. Checkpoint ${checkpoint.sequence} is sealed with the quote in it.`,
  );

  heading('3. A resume from a damaged checkpoint, with the price changed, is refused.');
  const damaged = JSON.stringify(checkpoint).replace('"cents":12000', '"cents":1200');
  const refusal = await task.resume({ by: 'operator', checkpoint: damaged }).catch((error: unknown) => error);
  if (!(refusal instanceof Refusal)) throw new Error('The damaged checkpoint was not refused.', { cause: refusal });
  say(refusal.message);

  heading('4. A resume from the right one is accepted.');
  say((await task.resume({ by: 'operator', checkpoint })).message);

  heading('5. The purchase and the email each wait for a person.');
  const { status, result, error } = await review(task, counts);

  console.log(`6. The task has ${status}.`);
  say(error ?? `Its result is ${JSON.stringify(result)}`);
  say(`Quotes asked for: ${shop.calls().filter(({ kind }) => kind === 'quote').length}. ${counts()}`);
}

async function main(): Promise<number> {
  try {
    console.log('Starting a Temporal dev server, a shop, a mail server and a worker, all on loopback.');
    await Promise.race([story(await setUp()), interrupted]);
  } catch (error) {
    if (!interrupt.signal.aborted) throw error;
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
    heading('Everything that the demo started has stopped.');
  }
  return interrupt.signal.aborted ? 130 : 0;
}

main().then(
  (code) => process.exit(code),
  (error: unknown) => {
    console.error(error);
    process.exit(1);
  },
);
