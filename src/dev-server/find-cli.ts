import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { findCondaInstaller, findInPrefix, installFromConda } from './conda';
import { findProgram, isExecutable, pathFolders } from './programs';

export type TemporalCli =
  { source: 'setting' | 'path' | 'cache' | 'conda'; path: string } | { source: 'download'; condaFailure?: string };

export interface CliSearch {
  env?: NodeJS.ProcessEnv;
  cache?: string;
  /** Told before a slow install. The default writes to stderr, which leaves stdout to `--json`. */
  report?: (message: string) => void;
}

/** A checkout keeps the CLI to itself. An installed package uses the user's cache, which outlives `node_modules`. */
export function cacheFolder(env: NodeJS.ProcessEnv, packageRoot = join(__dirname, '..', '..')): string {
  if (existsSync(join(packageRoot, 'src', 'dev-server'))) return join(packageRoot, '.cache', 'temporal');
  return resolve(env.XDG_CACHE_HOME || env.LOCALAPPDATA || join(homedir(), '.cache'), 'holdpoint', 'temporal');
}

/** Looks at `TEMPORAL_CLI_PATH`, PATH, the cache and conda-forge, in that order, and then leaves it to the SDK. */
export async function findTemporalCli(search: CliSearch = {}): Promise<TemporalCli> {
  const { env = process.env, cache = cacheFolder(env), report = console.error } = search;

  if (env.TEMPORAL_CLI_PATH) {
    const path = resolve(env.TEMPORAL_CLI_PATH);
    if (isExecutable(path)) return { source: 'setting', path };
    // Falling through would silently run another version than the one that was asked for.
    throw new Error(
      `TEMPORAL_CLI_PATH is ${path}, which is not an executable file. Point it at the Temporal CLI, or unset it.`,
    );
  }

  const onPath = findProgram('temporal', pathFolders(env));
  if (onPath) return { source: 'path', path: onPath };

  const cached = findInPrefix('temporal', cache);
  if (cached) return { source: 'cache', path: cached };

  const installer = findCondaInstaller(env);
  if (!installer) return { source: 'download' };

  report(`Installing the Temporal CLI from conda-forge into ${cache}. This happens once.`);
  try {
    const install = { installer, packageName: 'temporalio-cli', program: 'temporal', prefix: cache, env };
    return { source: 'conda', path: await installFromConda(install) };
  } catch (error) {
    return { source: 'download', condaFailure: (error as Error).message.trim() };
  }
}
