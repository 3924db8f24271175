import { execFileSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot, runEntry, spawnEntry, type SpawnOptions } from './processes';
import { scratchFolder } from './rig';

const MAIN = 'src/cli/main.ts';

/** The command line as real processes, in a new project folder that holds `files`. */
export function commandLine(env: NodeJS.ProcessEnv = {}, files: Record<string, string | Buffer> = {}) {
  const cwd = scratchFolder();
  symlinkSync(join(projectRoot, 'node_modules'), join(cwd, 'node_modules'), 'junction');
  const write = (name: string, content: string | Buffer) => (writeFileSync(join(cwd, name), content), name);
  for (const [name, content] of Object.entries(files)) write(name, content);
  const within = (options: SpawnOptions = {}) => ({ cwd, ...options, env: { ...env, ...options.env } });
  const run = (args: string[], options?: SpawnOptions) => runEntry(MAIN, args, within(options));

  /** Runs a command that must succeed, and gives its stdout. */
  async function text(args: string[], options?: SpawnOptions) {
    const { code, stdout, stderr } = await run(args, options);
    if (code !== 0) throw new Error(`holdpoint ${args.join(' ')} exited with ${code}:\n${stdout}${stderr}`);
    return stdout;
  }

  return {
    cwd,
    write,
    run,
    text,
    json: async (args: string[], options?: SpawnOptions) => JSON.parse(await text([...args, '--json'], options)),
    spawn: (args: string[], options?: SpawnOptions) => spawnEntry(MAIN, args, within(options)),
  };
}

/** The arguments that a shell would make of the command that `output` shows after `label`. */
export function shownCommand(output: string, label: string): string[] {
  const shown = new RegExp(`^\\s*${label}:\\s+holdpoint (.*)$`, 'm').exec(output)?.[1];
  if (!shown) throw new Error(`No command is labelled "${label}" in:\n${output}`);
  return execFileSync('bash', ['-c', `printf '%s\\0' ${shown}`], { encoding: 'utf8' })
    .split('\0')
    .slice(0, -1);
}
