import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findCondaInstaller, installFromConda } from '../../src/dev-server/conda';
import { findProgram, pathFolders } from '../../src/dev-server/programs';

export const isRoot = process.getuid?.() === 0;

// PostgreSQL refuses to run as root, and the user that runs it instead may be unable to enter root's checkout.
const cache = isRoot ? '/var/cache/holdpoint/postgres' : join(__dirname, '..', '..', '.cache', 'postgres');

/** Debian, Red Hat, Homebrew and Postgres.app each keep the server's programs off PATH, in a folder for each version. */
const versionedFolders: [parent: string, name: RegExp][] = [
  ['/usr/lib/postgresql', /^\d/],
  ['/usr', /^pgsql-/],
  ['/usr/local', /^pgsql/],
  ['/opt/homebrew/opt', /^postgresql/],
  ['/usr/local/opt', /^postgresql/],
  ['/Applications/Postgres.app/Contents/Versions', /^\d/],
];

function usualFolders(): string[] {
  return versionedFolders
    .filter(([parent]) => existsSync(parent))
    .flatMap(([parent, name]) =>
      readdirSync(parent)
        .filter((entry) => name.test(entry))
        .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
        .map((entry) => join(parent, entry, 'bin')),
    );
}

/** The folder that holds `postgres` and `initdb`. */
export async function findPostgres(): Promise<string> {
  const { env } = process;
  const found = findProgram('postgres', [...pathFolders(env), ...usualFolders(), join(cache, 'bin')]);
  if (found) return dirname(realpathSync(found));

  const installer = findCondaInstaller(env);
  if (!installer) {
    throw new Error(
      'This needs the PostgreSQL server, and it is not installed. Install it (`apt-get install postgresql`, ' +
        '`brew install postgresql`), or put micromamba, mamba or conda on PATH so that it can be fetched.',
    );
  }
  console.error(`Installing PostgreSQL from conda-forge into ${cache}. This happens once.`);
  return dirname(
    await installFromConda({ installer, packageName: 'postgresql', program: 'postgres', prefix: cache, env }),
  );
}
