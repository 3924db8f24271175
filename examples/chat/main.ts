// `npm run chat`: starts Temporal, a worker, a shop, the chat and the review page, all on this machine and until Ctrl-C.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { createClient } from 'holdpoint/client';
import { startConsole } from 'holdpoint/console';
import { startDevServer } from '../../src/dev-server';
import { runStory, type OnEnd } from '../services/story';
import { chosen } from './model';
import { shopSite } from './server';
import { startTeaShop } from './shop';

/** Resolves once a worker is ready, and replaces each one that dies after that. */
async function keepWorker(own: NodeJS.ProcessEnv, onEnd: OnEnd): Promise<void> {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(TEMPORAL|HOLDPOINT)_/.test(name));
  const args = ['--require', require.resolve('tsx/cjs'), join(__dirname, 'worker.ts')];
  const worker = spawn(process.execPath, args, {
    env: { ...Object.fromEntries(inherited), ...own },
    stdio: ['pipe', 'pipe', 'inherit'],
    detached: true,
  });
  const exited = once(worker, 'exit');
  const replace = () => void keepWorker(own, onEnd);
  onEnd(() => (worker.off('exit', replace).kill('SIGKILL'), exited));
  worker.stdout.pipe(process.stdout, { end: false });
  if (!(await Promise.race([once(worker.stdout, 'data'), exited.then(() => false)])))
    throw new Error('The worker did not start.');
  worker.once('exit', replace);
}

runStory(async (onEnd) => {
  const stopped = new Promise((resolve) => ['SIGINT', 'SIGTERM'].forEach((signal) => process.on(signal, resolve)));
  console.log(`Model: ${chosen.label}`);
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-chat-'));
  onEnd(() => rm(folder, { recursive: true, force: true }));
  const temporal = await startDevServer();
  onEnd(temporal.stop);
  const shop = await startTeaShop();
  onEnd(shop.stop);
  const store = join(folder, 'store.db');
  await keepWorker({ TEMPORAL_ADDRESS: temporal.address, HOLDPOINT_STORE: store, SHOP_URL: shop.url }, onEnd);

  const client = createClient({ store, taskQueue: 'holdpoint', client: temporal.environment.client });
  onEnd(() => client.close());
  const review = await startConsole({ client, port: 0, by: 'staff' });
  onEnd(() => review.close());
  await build({
    entryPoints: ['index.html', 'page.tsx', 'style.css'].map((name) => join(__dirname, 'page', name)),
    outdir: join(folder, 'page'),
    bundle: true,
    minify: true,
    loader: { '.html': 'copy' },
    define: { MODEL_LABEL: JSON.stringify(chosen.label) },
  });
  const site = shopSite(client, join(folder, 'page')).listen(0, '127.0.0.1');
  onEnd(() => site.close().closeAllConnections());
  await once(site, 'listening');

  console.log(`Refunds so far: ${shop.url}/refunds`);
  console.log(`Review page:    ${review.link}`);
  console.log(`Chat:           http://127.0.0.1:${(site.address() as AddressInfo).port}`);
  await stopped;
});
