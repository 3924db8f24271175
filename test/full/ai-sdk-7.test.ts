// AI SDK 7 is ESM only and needs a newer Node than jest runs on here, so its worker is a process of its own.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { startShop } from '../../examples/services/shop';
import { startProvider, WIRES } from '../ai/fixtures/provider';
import { story } from '../ai/fixtures/story';
import { node24 } from '../support/node24';
import { projectRoot, sourceLoader, spawnEntry } from '../support/processes';
import { heldFor, onEnd, rig, uniqueId } from '../support/rig';

const PACKAGES = ['ai@7', '@ai-sdk/anthropic@4', '@ai-sdk/google@4', '@ai-sdk/openai-compatible@3'];
/** A copy of the source, which finds these packages beside it and all others in the project. */
const copy = join(projectRoot, '.cache', 'ai-sdk-7');
const run = promisify(execFile);
let node: string;

beforeAll(async () => {
  node = await node24();
  mkdirSync(copy, { recursive: true });
  if (!PACKAGES.every((spec) => existsSync(join(copy, 'node_modules', spec.replace(/@\d+$/, ''))))) {
    writeFileSync(join(copy, 'package.json'), '{"private": true}');
    await run('npm', ['install', '--ignore-scripts', '--legacy-peer-deps', '--no-audit', ...PACKAGES], { cwd: copy });
  }
  for (const path of ['src', 'examples', 'test/ai/fixtures', 'test/chat', 'tsconfig.json']) {
    rmSync(join(copy, path), { recursive: true, force: true });
    cpSync(join(projectRoot, path), join(copy, path), { recursive: true });
  }
}, 600_000);

test('the source and its users compile against the types of AI SDK 7', async () => {
  const include = ['src/ai', 'src/chat', 'examples/researcher/agent.ts', 'test/ai/fixtures/buyer.ts'];
  writeFileSync(join(copy, 'check.json'), JSON.stringify({ extends: './tsconfig.json', include }));
  const checking = run(node, [require.resolve('typescript/bin/tsc'), '-p', 'check.json'], { cwd: copy });
  expect(await checking.catch((failure: unknown) => failure)).toEqual({ stdout: '', stderr: '' });
});

const wires = process.env.HOLDPOINT_FULL ? WIRES : (['anthropic'] as const);

test.each(wires)('the whole story runs on AI SDK 7, on the %s wire', (wire) =>
  story(
    wire,
    async ({ provider, shop }, { env }) => {
      const args = ['--require', sourceLoader, 'test/ai/fixtures/story-worker.ts', wire, provider, shop];
      const TSX_TSCONFIG_PATH = join(copy, 'tsconfig.json');
      const worker = spawn(node, args, { cwd: copy, env: { ...process.env, ...env, TSX_TSCONFIG_PATH } });
      let stderr = '';
      worker.stderr.on('data', (text) => (stderr += text));
      const exited = once(worker, 'exit');
      const stop = () => (worker.kill('SIGKILL'), exited);
      onEnd(stop);
      const said = await Promise.race([once(worker.stdout, 'data'), exited.then(() => stderr)]);
      expect(String(said)).toMatch(/^Ready with ai 7\.\S+ on Node v(2[4-9]|[3-9]\d)/);
      return { stop };
    },
    // SQLite's driver is compiled for one version of Node.
    { kind: 'postgres' },
  ),
);

test("a wrapped ToolLoopAgent's toolApproval asks, denies and lets through, and its timeouts do nothing", async () => {
  const calls = ['tea', 'gold', 'milk'].map((sku) => ({ tool: 'purchase', input: { sku, cents: 1_00 } }));
  const [shop, provider] = await Promise.all([startShop(), startProvider([{ calls }, { text: 'Done.' }])]);
  onEnd(() => Promise.all([shop.stop(), provider.stop()]));
  const { client, env } = await rig({ kind: 'postgres' });
  const worker = spawnEntry(join(copy, 'test/ai/fixtures/wrapped-7.ts'), [provider.url, shop.url], {
    node,
    env: { ...env, TSX_TSCONFIG_PATH: join(copy, 'tsconfig.json') },
  });
  onEnd(() => worker.stop('SIGKILL'));

  const task = await client.start('shopper', { id: uniqueId(), input: 'Buy.' });
  // The calls are numbered in the order in which their rules finish.
  const { request, step } = await heldFor(task, 'approval');
  expect((await task.checkpoint()).pending.find(({ name }) => name === step)?.input).toMatchObject({ sku: 'tea' });
  await task.approve(request, { by: 'reviewer' });
  expect(await task.result()).toBe('Done.');
  expect(
    shop
      .charges()
      .map(({ sku }) => sku)
      .sort(),
  ).toEqual(['sales milk', 'sales tea']);
  expect(provider.requests[1]!.results[1]!.text).toBe('No gold.');
  expect((await task.checkpoint()).spend.micros).toBe(2 * (100 * 3 + 10 * 15));
});

test('on AI SDK 7, a chat removes a reply that was cut short, and takes an approval inline', async () => {
  const { env } = await rig({ kind: 'postgres' });
  const chat = spawnEntry(join(copy, 'test/chat/on-sdk-7.ts'), [uniqueId()], {
    node,
    env: { ...env, TSX_TSCONFIG_PATH: join(copy, 'tsconfig.json') },
  });
  onEnd(() => chat.stop('SIGKILL'));
  expect(JSON.parse(await chat.waitForLine('{"tries"'))).toEqual({
    tries: 2,
    lines: ['Hi', 'Hello there.', 'move', '[tool-move output-available] That is over.'],
  });
});
