import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdir, rm, symlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { findProgram, pathFolders } from './programs';

export interface CondaInstall {
  /** The path of micromamba, mamba or conda. */
  installer: string;
  packageName: string;
  /** The program that the package must provide. */
  program: string;
  prefix: string;
  env: NodeJS.ProcessEnv;
}

export function findCondaInstaller(env: NodeJS.ProcessEnv): string | undefined {
  return ['micromamba', 'mamba', 'conda'].map((name) => findProgram(name, pathFolders(env))).find(Boolean);
}

export function findInPrefix(program: string, prefix: string): string | undefined {
  return findProgram(program, [join(prefix, 'bin'), join(prefix, 'Library', 'bin')]);
}

/** Installs a package from conda-forge at `prefix`, and returns the path of its program. */
export async function installFromConda(install: CondaInstall): Promise<string> {
  const { installer, packageName, program, prefix, env } = install;
  // Several test runs may install at once. Each fills a folder of its own and then links to it, since a conda
  // environment cannot be moved, so none ever sees half an install.
  const own = `${prefix}-${randomUUID().slice(0, 8)}`;
  await mkdir(dirname(prefix), { recursive: true });
  let linked = false;
  try {
    const args = ['create', '--yes', '--quiet', '--prefix', own, '--override-channels', '--channel', 'conda-forge'];
    await promisify(execFile)(installer, [...args, packageName], { env });
    linked = await linkUnlessInstalled(own, prefix, program);
  } finally {
    if (!linked) await remove(own);
  }
  const path = findInPrefix(program, prefix);
  if (!path) throw new Error(`${packageName} was installed in ${prefix}, but holds no program named ${program}.`);
  return path;
}

async function linkUnlessInstalled(own: string, prefix: string, program: string): Promise<boolean> {
  const link = () => symlink(basename(own), prefix, 'junction');
  try {
    await link();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    if (findInPrefix(program, prefix)) return false;
    await remove(prefix);
    await link();
  }
  return true;
}

function remove(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true });
}
