import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { HoldpointError, messageOf } from '../protocol/errors';

type Exports = Record<string, unknown>;

/* eslint-disable @typescript-eslint/no-require-imports -- a hook slows every later import, so it waits until it is needed */
const hooks = {
  commonjs(tsconfig?: string) {
    const { register } = require('tsx/cjs/api') as typeof import('tsx/cjs/api');
    if (!tsconfig) return register();
    // This one takes its tsconfig in no other way.
    process.env.TSX_TSCONFIG_PATH = tsconfig;
    try {
      return register();
    } finally {
      delete process.env.TSX_TSCONFIG_PATH;
    }
  },
  // The CommonJS build of this one looks for its hooks in the wrong folder.
  module: async (tsconfig?: string) => (await import('tsx/esm/api')).register({ tsconfig }),
};
const requireFile = (file: string) => require(file) as unknown;
/* eslint-enable @typescript-eslint/no-require-imports */

const installed: Partial<Record<keyof typeof hooks, { tsconfig?: string; remove: Promise<() => unknown> }>> = {};

async function install(format: keyof typeof hooks, tsconfig?: string): Promise<void> {
  const before = installed[format];
  if (!before || (tsconfig && before.tsconfig !== tsconfig)) {
    const replace = async () => (await (await before?.remove)?.(), hooks[format](tsconfig));
    installed[format] = { tsconfig, remove: replace() };
  }
  await installed[format]?.remove;
}

function nearest(name: string, file: string, having = /^/): string | undefined {
  const folder = dirname(file);
  const path = join(folder, name);
  if (existsSync(path) && having.test(readFileSync(path, 'utf8'))) return path;
  return folder === file ? undefined : nearest(name, folder, having);
}

/** Node's own rule: the extension, and then the nearest package.json. */
function isEsModule(file: string): boolean {
  if (/\.[cm][jt]s$/.test(file)) return /\.m[jt]s$/.test(file);
  const manifest = nearest('package.json', file);
  return !!manifest && (JSON.parse(readFileSync(manifest, 'utf8').trim()) as { type?: string }).type === 'module';
}

async function evaluate(file: string): Promise<Exports> {
  // tsx would take the working folder's, which in a monorepo lacks the module's path aliases.
  const tsconfig = process.env.TSX_TSCONFIG_PATH
    ? undefined
    : nearest('tsconfig.json', file, /"(paths|baseUrl|extends)"/);
  // An ES module may import CommonJS ones.
  await install('commonjs', tsconfig);
  if (isEsModule(file)) {
    await install('module', tsconfig);
    return (await import(pathToFileURL(file).href)) as Exports;
  }
  const exported = requireFile(file);
  const named = Object(exported) as Exports;
  return named.__esModule ? named : { ...named, default: exported };
}

/**
 * The exports of a user's module, in TypeScript or JavaScript, with any promises among them awaited.
 * Those of a CommonJS module are also its `default`. `role` is what errors call it.
 */
export async function loadModule(path: string, role: string): Promise<Exports> {
  const file = resolve(path);
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) {
    throw new HoldpointError('invalid-definition', `There is no file ${file}. Give the path of the ${role}.`);
  }
  try {
    const entries = Object.entries(await evaluate(realpathSync(file)));
    return Object.fromEntries(await Promise.all(entries.map(async ([name, value]) => [name, await value] as const)));
  } catch (cause) {
    const problem = messageOf(cause, 2000);
    const frame =
      cause instanceof Error && cause.stack?.split('\n').find((line) => /^\s+at /.test(line) && line.includes(file));
    const remedy = problem.includes('Top-level await')
      ? '\nThat needs an ES module: end its name in .mts or .mjs, or set "type": "module" in package.json.'
      : '';
    const message = `The ${role} ${file} cannot be loaded: ${problem}${frame ? `\n${frame}` : ''}${remedy}`;
    throw new HoldpointError('invalid-definition', message, { cause });
  }
}
