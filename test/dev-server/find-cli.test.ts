import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { cacheFolder, findTemporalCli } from '../../src/dev-server/find-cli';
import { projectRoot } from '../support/processes';

let home: string;
beforeEach(() => void (home = mkdtempSync(join(tmpdir(), 'holdpoint-cli-'))));
afterEach(() => rmSync(home, { recursive: true }));

function program(path: string, script = '', mode = 0o755) {
  const file = join(home, path);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, `#!/bin/sh\nPATH=/usr/bin:/bin\n${script}\n`, { mode });
  return file;
}

function installer(name: string) {
  const install = 'mkdir -p "$5/bin" && touch "$5/bin/temporal" && chmod +x "$5/bin/temporal"';
  return program(`path/${name}`, `echo ${name} "$@" >> "${home}/installs"\n${install}`);
}

const installs = () => readFileSync(join(home, 'installs'), 'utf8').trim().split('\n');

function find(env = {}) {
  const cache = join(home, 'cache/temporal');
  return findTemporalCli({ env: { PATH: join(home, 'path'), ...env }, cache, report: () => undefined });
}

test('the order is the setting, PATH, the cache, conda-forge, and then the download', async () => {
  const chosen = program('chosen/temporal');
  const onPath = program('path/temporal');
  const cached = program('cache/temporal/bin/temporal');
  const conda = installer('conda');

  expect(await find({ TEMPORAL_CLI_PATH: chosen })).toEqual({ source: 'setting', path: chosen });
  expect(await find()).toEqual({ source: 'path', path: onPath });
  rmSync(onPath);
  expect(await find()).toEqual({ source: 'cache', path: cached });
  rmSync(cached);
  expect(await find()).toEqual({ source: 'conda', path: cached });
  rmSync(cached);
  rmSync(conda);
  expect(await find()).toEqual({ source: 'download' });
});

test('a wrong TEMPORAL_CLI_PATH is an error, even when there is another CLI', async () => {
  program('path/temporal');
  await expect(find({ TEMPORAL_CLI_PATH: home })).rejects.toThrow(/TEMPORAL_CLI_PATH is .* not an executable file/);
});

test('a file on PATH that cannot be run is passed over', async () => {
  program('path/temporal', '', 0o644);
  expect(await find()).toEqual({ source: 'download' });
});

test.each([
  ['micromamba', ['conda', 'mamba', 'micromamba']],
  ['mamba', ['conda', 'mamba']],
  ['conda', ['conda']],
])('%s installs it, once, from conda-forge alone, out of %j', async (used, present) => {
  present.forEach(installer);
  expect(await find()).toMatchObject({ source: 'conda' });
  expect(await find()).toMatchObject({ source: 'cache' });
  expect(installs()).toEqual([
    expect.stringMatching(`^${used} create .* --override-channels --channel conda-forge temporalio-cli$`),
  ]);
});

test('installs that run at once all succeed and leave one copy', async () => {
  installer('micromamba');
  const path = join(home, 'cache/temporal/bin/temporal');
  expect(await Promise.all([find(), find(), find()])).toEqual(Array(3).fill({ source: 'conda', path }));
  expect(readdirSync(join(home, 'cache'))).toEqual(['temporal', expect.stringMatching(/^temporal-/)]);
});

test('a failed install leaves nothing behind and falls back to the download', async () => {
  program('path/micromamba', 'mkdir -p "$5/bin"; echo "no such package" >&2; exit 1');
  expect(await find()).toEqual({ source: 'download', condaFailure: expect.stringContaining('no such package') });
  expect(readdirSync(join(home, 'cache'))).toEqual([]);
});

test("a checkout has its own cache, and an installed package uses the user's", () => {
  expect(cacheFolder({})).toBe(join(projectRoot, '.cache/temporal'));
  expect(cacheFolder({ XDG_CACHE_HOME: home }, join(home, 'node_modules/holdpoint'))).toBe(
    join(home, 'holdpoint/temporal'),
  );
});
