import { execFile } from 'node:child_process';
import { copyFileSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { restock } from '../../examples/quickstart';
import { startJsonServer } from '../../examples/services/json-server';
import { projectRoot, sourceLoader } from '../support/processes';
import { heldFor, onEnd, rig, scratchFolder } from '../support/rig';

const SHORTER = process.env.HOLDPOINT_FULL ? '' : 'if [ "$1" = rehearse ]; then set -- "$@" --sample 1; fi;';

test('every step of the runbook runs as it is written', async () => {
  const runbook = readFileSync(join(projectRoot, 'docs/guides/runbook.md'), 'utf8');
  const steps = Array.from(runbook.matchAll(/```sh\n([^]*?)```/g), ([, commands]) => commands);
  expect(steps).toHaveLength(runbook.match(/^## /gm)!.length);

  const announced: string[] = [];
  const chat = await startJsonServer(async (_request, body) => (announced.push(body), { status: 200, body: 'ok' }));
  onEnd(chat.stop);
  const { client, env } = await rig({ agents: [restock] });
  const task = await client.start(restock, { id: 'order-1', input: { sku: 'tea' } });
  const approval = await heldFor(task, 'approval');

  const cwd = scratchFolder();
  copyFileSync(join(projectRoot, 'examples/quickstart.ts'), join(cwd, 'agents.ts'));
  symlinkSync(join(projectRoot, 'node_modules'), join(cwd, 'node_modules'));
  const shell = {
    ...process.env,
    ...env,
    ...{ ANNOUNCE_URL: chat.url, no_proxy: '*', NODE: process.execPath, MAIN: join(projectRoot, 'src/cli/main.ts') },
    LOADER: sourceLoader,
    TSX_TSCONFIG_PATH: join(projectRoot, 'tsconfig.json'),
  };
  const holds = [];
  for (const commands of steps) {
    const script = `holdpoint() { ${SHORTER} "$NODE" --require "$LOADER" "$MAIN" "$@"; }\n${commands}`;
    await promisify(execFile)('sh', ['-ec', script], { cwd, env: shell });
    holds.push((await client.records.checkpoint(task.id)).holds.some(({ kind }) => kind === 'fleet'));
  }

  expect(holds).toEqual([false, false, false, true, true, false, false]);
  expect(announced).toEqual([expect.stringContaining('restock pauses now')]);
  expect(readdirSync(join(cwd, 'first-pause')).sort()).toEqual([
    'pause.json',
    'pause.md',
    'rehearsal.json',
    'rehearsal.md',
  ]);
  await task.approve(approval.request, { by: 'reviewer' });
  expect(await task.result()).toEqual({ bought: { sku: 'tea', cents: 120_00 } });
}, 1_800_000);
