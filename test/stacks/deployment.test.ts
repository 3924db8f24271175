import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { openStore } from '../../src/store/store';
import { buyerAtShop, TEA } from '../core/buyer';
import { commandLine } from '../support/cli';
import { freshDatabase } from '../support/postgres';
import { projectRoot, sourceLoader } from '../support/processes';
import { eventually, onEnd, rig, scratchFolder, uniqueId } from '../support/rig';

test('a self-signed certificate is named as the cause, and each setting that is offered mends it', async () => {
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(scratchFolder(), name)) as [string, string];
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db -addext subjectAltName=IP:127.0.0.1,DNS:localhost';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  const database = new URL(await freshDatabase());
  // TLS in front of the real server, which PostgreSQL's protocol begins with one request and an S.
  const front = createServer((socket) =>
    socket.once('data', () => {
      socket.write('S');
      const secure = new TLSSocket(socket, { isServer: true, key: readFileSync(key), cert: readFileSync(cert) });
      pipeline(secure, connect(Number(database.port), database.hostname), secure, () => undefined);
    }),
  );
  await once(front.listen(0, '127.0.0.1'), 'listening');
  onEnd(() => front.close());
  const open = (search: string, port = (front.address() as AddressInfo).port) =>
    openStore({
      store: Object.assign(new URL(database), { port, search }).href,
      namespace: 'default',
      create: true,
    }).then((store) => store.close());

  await expect(open('sslmode=require')).rejects.toThrow(/self-signed certificate.*sslrootcert=FILE.*sslmode=no-verify/);
  await open('sslmode=no-verify');
  await open(`sslmode=require&sslrootcert=${cert}`);
  await expect(open('sslmode=require', Number(database.port))).rejects.toThrow(/does not support SSL.*sslmode=disable/);
});

test('a client that is bundled for a serverless function needs no node_modules, and says so if it is given SQLite', async () => {
  const { buyer, shop } = await buyerAtShop();
  const { client, env } = await rig({ agents: [buyer], kind: 'postgres' });
  const cwd = scratchFolder();
  const entryPoints = [join(projectRoot, 'examples/serverless.ts')];
  await build({
    entryPoints,
    bundle: true,
    platform: 'node',
    external: ['better-sqlite3'],
    outfile: join(cwd, 'handler.cjs'),
  });
  const id = uniqueId();
  const invoke = (HOLDPOINT_STORE: string, event: object) =>
    promisify(execFile)(
      process.execPath,
      [
        '-e',
        `require('./handler.cjs').handler(${JSON.stringify(event)}).then(JSON.stringify, String).then(console.log).then(() => process.exit())`,
      ],
      { cwd, env: { ...env, HOLDPOINT_STORE } },
    ).then(({ stdout }) => stdout);

  expect(JSON.parse(await invoke(env.HOLDPOINT_STORE, { agent: 'buyer', id, input: TEA.input }))).toEqual({
    id,
    waiting: 0,
  });
  expect([await client.task(id).result(), shop.charges().length]).toEqual([TEA.result, 1]);
  expect(await invoke(join(cwd, 'handler.cjs'), { agent: 'buyer', id, input: TEA.input })).toMatch(
    /driver cannot be loaded.*PostgreSQL URL/,
  );
});

const paths = (more: object) =>
  JSON.stringify({ compilerOptions: { paths: { holdpoint: [join(projectRoot, 'src/index.ts')], ...more } } });

test.each(['ts', 'mts'])(
  "from a monorepo's root, a .%s module has its own path aliases, and --env-file its variables",
  async (extension) => {
    const { env } = await rig();
    const cli = commandLine({ ...env, TSX_TSCONFIG_PATH: undefined, KEPT: 'set' });
    mkdirSync(join(cli.cwd, 'apps/a/src'), { recursive: true });
    const files = {
      'tsconfig.json': paths({ '@/*': ['./*'] }),
      'queue.ts': 'export const taskQueue = process.env.HOLDPOINT_TASK_QUEUE;',
      'holdpoint.config.ts': "export { taskQueue } from '@/queue';",
      'apps/a/tsconfig.json': paths({ '@/*': ['./src/*'] }),
      'apps/a/src/tsconfig.json': '{}',
      'apps/a/src/name.ts': 'export const name = `${process.env.PREFIX}-${process.env.KEPT}`;',
      [`apps/a/src/agents.${extension}`]: `import holdpoint, * as named from 'holdpoint'; import { z } from 'zod'; import * as own from '@/name';
      const { name } = own.default ?? own;
      export const agent = (holdpoint ?? named).defineAgent({ name, version: 1, input: z.null(), tools: {}, plan: () => ({ done: 1 }) });`,
      '.env': '\ufeff# A comment\r  \nPREFIX="from-file"\r\nexport KEPT=overridden\r\n',
    };
    for (const [name, text] of Object.entries(files)) cli.write(name, text);
    const worker = cli.spawn(['worker', `apps/a/src/agents.${extension}`, '--env-file', '.env']);
    expect(await worker.waitForLine('Agents')).toContain('from-file-set (version 1)');
    await worker.stop();
  },
);

test("a worker's MCP server outlives Ctrl-C until the drain is over, and doctor reports on it", async () => {
  const { env, client } = await rig();
  const cli = commandLine(env, { 'holdpoint.config.ts': "export const heartbeatTimeout = '4s';" });
  const file = join(cli.cwd, 'paid');
  const args = ['--require', sourceLoader, join(__dirname, 'fixtures/ledger-server.ts'), file];
  cli.write(
    'agents.ts',
    `import { defineAgent } from 'holdpoint'; import { mcpConnection, mcpTools } from 'holdpoint/mcp'; import { z } from 'zod';
     const ledger = mcpConnection({ name: 'ledger', command: process.execPath, args: ${JSON.stringify(args)} });
     export const payer = mcpTools(ledger).then((tools) =>
       defineAgent({ name: 'payer', version: 1, input: z.null(), tools, run: async ({ step }) => {
         await step('pid', 'pid', {});
         return step('pay', 'pay', { to: 'slowly' });
       } }));`,
  );
  const servers = async () =>
    JSON.parse((await cli.run(['doctor', '--json'])).stdout).checks.find(({ name }) => name === 'MCP servers');
  const pidOf = async (task) => Number((await task.checkpoint()).completed[0].result.content[0].text);

  const first = cli.spawn(['worker', 'agents.ts'], { detached: true });
  await first.waitForLine('ready');
  const task = await client.start('payer', { id: uniqueId(), input: null });
  await first.waitForLine('paying');
  expect(await eventually(servers)).toMatchObject({ state: 'ok', detail: 'Connected to ledger.' });
  // A terminal signals the whole process group.
  process.kill(-first.pid, 'SIGINT');
  await first.waitForLine('finishing the steps');
  cli.write('paid.go', '');
  expect((await first.exited).code).toBe(0);

  await cli.spawn(['worker', 'agents.ts']).waitForLine('ready');
  expect([await task.result(), readFileSync(file, 'utf8')]).toEqual([
    { content: [{ type: 'text', text: 'Paid slowly.' }] },
    'slowly\n',
  ]);
  const next = await client.start('payer', { id: uniqueId(), input: null });
  await next.result();
  cli.write('paid.broken', '');
  process.kill(await pidOf(next), 'SIGKILL');
  expect((await eventually(servers, (found) => found?.state === 'failed')).detail).toMatch(/ledger: Could not connect/);
});
