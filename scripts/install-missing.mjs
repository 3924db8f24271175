// Lets `npm test` and `npm start` work on a fresh clone. It runs before any dependency exists, so it is plain Node.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const root = join(import.meta.dirname, '..');
const readJson = (path) => JSON.parse(readFileSync(join(root, path), 'utf8'));

const { dependencies, devDependencies } = readJson('package.json');
const locked = readJson('package-lock.json').packages;

function isInstalled(name) {
  const folder = `node_modules/${name}`;
  const manifest = `${folder}/package.json`;
  return existsSync(join(root, manifest)) && readJson(manifest).version === locked[folder]?.version;
}

function npm(...args) {
  const { status } = spawnSync('npm', args, { cwd: root, stdio: 'inherit', shell: process.platform === 'win32' });
  if (status !== 0) process.exit(status ?? 1);
}

// In a process of its own, because a binary built for another Node can crash the one that loads it.
function sqliteLoads() {
  return spawnSync(process.execPath, ['-e', "new (require('better-sqlite3'))(':memory:')"], { cwd: root }).status === 0;
}

if (!Object.keys({ ...dependencies, ...devDependencies }).every(isInstalled)) {
  console.error('Installing dependencies. Where SQLite has to be compiled, this takes about two minutes.');
  // Some frameworks that only the tests use ask for a newer Node, and npm would warn of each. Errors are still shown.
  npm('install', '--include=dev', '--no-save', '--no-audit', '--no-fund', '--loglevel=error');
}

if (!sqliteLoads()) {
  console.error(`Building better-sqlite3 for Node ${process.version}.`);
  npm('rebuild', 'better-sqlite3');
}
