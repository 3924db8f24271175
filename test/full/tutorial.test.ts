import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Client, Connection } from '@temporalio/client';
import { createClient } from 'holdpoint/client';
import { freePort, LOOPBACK } from '../../src/dev-server/ports';
import { eventsUntil } from '../support/events';
import { projectRoot, sourceLoader, spawnEntry, type Spawned } from '../support/processes';
import { eventually, onEnd, scratchFolder } from '../support/rig';

const MAIN = join(projectRoot, 'src/cli/main.ts');

/** The package test covers installing. Here the checkout's source and packages stand in for what npm would fetch. */
const STAND_INS = `
npm() { if [ "$1" = install ]; then ln -s "$ROOT/node_modules" node_modules; else command npm "$@"; fi; }
npx() { [ "$1" = holdpoint ]; shift; "$NODE" --require "$LOADER" "$MAIN" "$@"; }`;

/** The page's code blocks, each with the paragraph that leads to it. */
function blocksOf(page: string) {
  return Array.from(page.matchAll(/([^]*?)```(\w+)\n([^]*?)```/g), ([, prose, kind, code]) => ({
    lead: prose!.trim().split('\n\n').at(-1)!,
    kind: kind!,
    code: code!,
  }));
}

/** On the page, `…` stands for the rest of a phrase, or alone on its line for any number of lines. */
function patternOf(shown: string): RegExp {
  const literal = (text: string) => text.replace(/[.*+?^${}()|[\]\\]/g, '\\$&');
  const lines = shown.trimEnd().split('\n');
  const parts = lines.map((line) => (line === '…' ? '(?:.*\\n)*' : `${line.split('…').map(literal).join('.*')}\\n`));
  return new RegExp(`^${parts.join('')}$`);
}

test('the tutorial runs in an empty folder, and prints what the page shows', async () => {
  const blocks = blocksOf(readFileSync(join(projectRoot, 'docs/tutorial.md'), 'utf8'));
  // The usual ports may be a developer's own server's.
  const [port, uiPort] = [await freePort(), await freePort()];
  const env = { TEMPORAL_ADDRESS: `${LOOPBACK}:${port}`, HOLDPOINT_TASK_QUEUE: undefined };
  const shell = {
    ...process.env,
    ...env,
    ...{ ROOT: projectRoot, NODE: process.execPath, LOADER: sourceLoader, MAIN },
    TSX_TSCONFIG_PATH: join(projectRoot, 'tsconfig.json'),
  };
  let cwd = scratchFolder();
  let dev: Spawned | undefined;
  let output = '';
  let request = '';

  async function type(commands: string) {
    const script = `${STAND_INS}\n${commands.replace('REQUEST', request)}\npwd`;
    const { stdout, stderr } = await promisify(execFile)('sh', ['-ec', script], { cwd, env: shell });
    const lines = stdout.trimEnd().split('\n');
    cwd = lines.pop()!;
    output += stderr + lines.map((line) => `${line}\n`).join('');
    request = /Request: +(\S+)/.exec(stdout)?.[1] ?? request;
  }

  async function startDev(args: string[]) {
    const ports = ['--port', String(port), '--ui-port', String(uiPort)];
    dev = spawnEntry(MAIN, [...args, ...ports], { cwd, env, detached: true });
    await dev.waitForLine('are ready', 600_000);
  }

  /** As a terminal does it: to the whole process group. Says whether anything was left to get it. */
  function pressCtrlC() {
    try {
      return process.kill(-dev!.pid, 'SIGINT');
    } catch {
      return false;
    }
  }

  /** Where a reader would run `status` again. */
  async function untilHeld(kind: string) {
    const connection = Connection.lazy({ address: env.TEMPORAL_ADDRESS });
    const client = createClient({ client: new Client({ connection }), store: join(cwd, '.holdpoint/store.db') });
    let held = false;
    await eventsUntil(client.task('order-1'), ({ type, hold, status }) => {
      held ||= type === 'held' && hold.kind === kind;
      return held && (kind !== 'operator' || status === 'paused');
    });
    await client.close();
    await connection.close();
  }

  onEnd(() => dev?.stop());
  const differences: { shown: string; printed: string }[] = [];
  for (const [n, { lead, kind, code }] of blocks.entries()) {
    if (lead.includes('**Ctrl-C**')) pressCtrlC();
    if (lead.includes('**Ctrl-C again**')) {
      // One that comes within a second of the first is taken for its echo.
      let ended = false;
      void dev!.exited.then(() => (ended = true));
      await eventually(() => ended || !pressCtrlC());
      expect(await dev!.exited).toMatchObject({ signal: 'SIGINT' });
      await eventually(() => freePort(port));
    }

    if (kind === 'ts') {
      writeFileSync(join(cwd, /Save this as `(.+?)`/.exec(lead)![1]!), code);
    } else if (kind === 'sh') {
      output = '';
      const hold = /^Hold \((.+?)\)/m.exec(blocks[n + 1]?.code ?? '')?.[1];
      for (const line of code.trimEnd().split('\n')) {
        if (hold && line.startsWith('npx holdpoint status')) await untilHeld(hold);
        await (line.startsWith('npx holdpoint dev') ? startDev(line.split(' ').slice(2)) : type(line));
      }
    } else if (lead.includes('first terminal')) {
      for (const line of code.trimEnd().split('\n')) if (line !== '…') await dev!.waitForLine(line);
    } else if (!patternOf(code).test(output)) {
      differences.push({ shown: code, printed: output });
    }
  }

  expect(differences).toEqual([]);
  expect(readFileSync(join(cwd, 'shop.log'), 'utf8').match(/^\w+/gm)).toEqual(['charge', 'charge', 'refund', 'refund']);
}, 900_000);
