import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../src/dev-server/ports';
import { commandLine } from '../support/cli';
import { projectRoot } from '../support/processes';

test('--version loads nothing heavy', async () => {
  const cli = commandLine(
    {},
    { 'loaded.cjs': "process.on('exit', () => console.error(Object.keys(require.cache).join('\\n')));" },
  );
  const { stdout, stderr } = await cli.run(['--version'], { nodeArgs: ['--require', './loaded.cjs'] });
  expect(stdout.trim()).toBe(JSON.parse(readFileSync(join(projectRoot, 'package.json'), 'utf8')).version);
  expect(stderr).toContain('commander');
  expect(stderr.match(/node_modules\/(zod|@temporalio|better-sqlite3|pg|ai)\/.*/)?.[0]).toBeUndefined();
});

test('--help lists every command under the job that it does', async () => {
  const [, commands] = (await commandLine().text(['--help'])).split(/^Options:\n(?: .*\n)+\n/m);
  const groups = commands!
    .split('\n\n')
    .map((group) => [group.split('\n')[0], group.match(/(?<=^ {2})\w+/gm)!.join(' ')]);
  expect(groups).toEqual([
    ['Run your agents:', 'dev worker'],
    ['Start and follow tasks:', 'start status checkpoint result watch list'],
    ['Steer a task:', 'pause resume message interrupt cancel restore'],
    ['Answer what a task asks:', 'approve reject resolve console'],
    ['Hold many tasks, and limit spending:', 'fleet budget'],
    ['Prepare and check a deployment:', 'rehearse setup check doctor'],
    ['Look into the records, and prune them:', 'audit checkpoints replay prune'],
    ['Get help:', 'help'],
  ]);
});

test.each([
  [['puase', 'order-7'], 'Did you mean pause?'],
  [['approve', 'order-7'], '--request'],
  [['pause', 'order-7', '--deadline', '30'], 'with its unit'],
  [['resolve', 'order-7', '--request', 'r'], '--applied or --not-applied'],
  [['resolve', 'order-7', '--request', 'r', '--applied', '--not-applied'], 'cannot be used with'],
  [['approve', 'order-7', '--request', 'r', '--input', '{"cents": 1, "cents": 2}'], 'twice'],
  [['approve', 'order-7', '--request', 'r', '--request', 's'], 'more than once'],
  [['pause', 'order-7', '--store', ''], 'It is empty'],
])('%j is wrong usage', async (args, why) => {
  expect(await commandLine().run(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(why) });
});

test('with no server a command fails, and with no store it is refused, each with its code on stderr', async () => {
  const cli = commandLine({ TEMPORAL_ADDRESS: `127.0.0.1:${await freePort()}` });
  const [pause, list] = await Promise.all([cli.run(['pause', 'order-7']), cli.run(['list', '--json'])]);
  expect(pause).toMatchObject({ code: 1, stderr: expect.stringMatching(/no-server.*TEMPORAL_ADDRESS/s) });
  expect(list).toMatchObject({ code: 3, stdout: '' });
  expect(JSON.parse(list.stderr)).toEqual({ error: { code: 'no-store', message: expect.stringContaining('setup') } });
});
