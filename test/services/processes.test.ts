import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runEntry, spawnEntry, stopProcesses } from '../support/processes';

const folder = mkdtempSync(join(tmpdir(), 'holdpoint-processes-'));
afterAll(() => rmSync(folder, { recursive: true }));

function script(name: string, source: string) {
  writeFileSync(join(folder, name), source);
  return join(folder, name);
}

test('an entry runs from source in any folder, and its exit and output are collected', async () => {
  const entry = script('exit.ts', 'console.log(process.argv[2] as string); console.error("e"); process.exitCode = 3;');
  expect(await runEntry(entry, ['o'], { cwd: folder })).toEqual({
    code: 3,
    signal: null,
    stdout: 'o\n',
    stderr: 'e\n',
  });
  await expect(spawnEntry(entry, ['o']).waitForLine('ready')).rejects.toThrow('exited without printing ready:\no\ne');
});

test("the pid is the entry's own, and clean-up ends it even when it is frozen", async () => {
  const spawned = spawnEntry(
    script('idle.ts', 'process.on("SIGTERM", Date).stdin.resume(); console.log(process.pid);'),
  );
  expect(await spawned.waitForLine(/^\d+$/)).toBe(String(spawned.pid));
  spawned.signal('SIGSTOP');
  await stopProcesses(50);
  expect(await spawned.exited).toMatchObject({ signal: 'SIGKILL' });
});
