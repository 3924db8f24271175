import { execFile } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { Runtime, type BundleOptions, type BundlerPlugin, type WorkerOptions } from '@temporalio/worker';
import { convertersOf } from '../protocol/config';

export const workflowsPath = require.resolve('../workflows');

/** Lets your workflows wait for a guarded activity, and keeps a bad signal or a racing query from wedging a task. List it last in `workflowInterceptorModules` if you build your own bundle. */
export const workflowInterceptorModule: string = require.resolve('../workflows/interceptors');

// In a process of its own, since the bundler does not load under jest and would stay in a worker's memory.
const BUNDLER = `
  const [sdk, options] = process.argv.slice(1);
  const { bundleWorkflowCode, DefaultLogger } = require(sdk);
  bundleWorkflowCode({ ...JSON.parse(options), logger: new DefaultLogger('ERROR') })
    .then(({ code }) => process.stdout.write(code));`;

async function cacheFile(): Promise<string> {
  const hash = createHash('sha256').update(await readFile(require.resolve('@temporalio/worker/package.json')));
  const source = dirname(dirname(workflowsPath));
  // Every folder that the linter lets workflow code import.
  const files = (await readdir(source, { recursive: true })).filter((name) =>
    /^(workflows|protocol|present)\b.*\.[jt]s$/.test(name),
  );
  for (const name of files.sort()) hash.update(name).update(await readFile(join(source, name)));
  return join(
    process.env.XDG_CACHE_HOME || join(homedir(), '.cache'),
    'holdpoint',
    `workflows-${hash.digest('hex').slice(0, 32)}.js`,
  );
}

const PLAIN: BundleOptions = { workflowsPath, workflowInterceptorModules: [workflowInterceptorModule] };

async function compile(options = PLAIN): Promise<{ code: string }> {
  const args = ['-e', BUNDLER, require.resolve('@temporalio/worker'), JSON.stringify(options)];
  const { stdout } = await promisify(execFile)(process.execPath, args, { maxBuffer: 64 * 1024 * 1024 });
  return { code: stdout };
}

async function build(): Promise<{ code: string }> {
  const file = await cacheFile();
  const cached = await readFile(file, 'utf8').catch(() => undefined);
  if (cached) return { code: cached };
  const { code } = await compile();
  try {
    const temporary = `${file}.${randomUUID()}`;
    await mkdir(dirname(file), { recursive: true });
    await writeFile(temporary, code);
    await rename(temporary, file);
  } catch {
    // A read-only home costs a slower start, and nothing else.
  }
  return { code };
}

let built: Promise<{ code: string }> | undefined;

/** holdpoint's workflows, bundled for the installed Temporal SDK. It is built once and cached by its sources. */
export function workflowBundle(): Promise<{ code: string }> {
  return (built ??= build().catch((error: unknown) => {
    // The next worker of this process tries again.
    built = undefined;
    throw error;
  }));
}

/** What `Worker.create` would give its bundler. */
function bundlerOptionsOf(worker: WorkerOptions): BundleOptions {
  const plugins = [...(worker.plugins ?? []), ...(worker.connection?.plugins ?? [])] as BundlerPlugin[];
  const given: BundleOptions = {
    workflowsPath: worker.workflowsPath ?? workflowsPath,
    workflowInterceptorModules: worker.interceptors?.workflowModules,
    ...convertersOf(worker.dataConverter ?? {}),
    ...worker.bundlerOptions,
  };
  const options = plugins.reduce((so, plugin) => plugin.configureBundler?.(so) ?? so, given);
  const theirs = new Set(options.workflowInterceptorModules);
  theirs.delete(workflowInterceptorModule);
  return { ...options, workflowInterceptorModules: [...theirs, workflowInterceptorModule] };
}

/** The options of a worker that has only holdpoint's workflows, with those bundled beside its converters and interceptors. */
export async function withBundle(worker: WorkerOptions): Promise<WorkerOptions> {
  const options = bundlerOptionsOf(worker);
  // A function cannot be passed to another process.
  if (options.webpackConfigHook) return worker;
  // Nothing here would know that a module of theirs had changed, so only the plain bundle is cached.
  const bundle = await (JSON.stringify(options) === JSON.stringify(PLAIN) ? workflowBundle() : compile(options));
  const { workflowsPath, bundlerOptions, interceptors: { workflowModules, ...interceptors } = {}, ...rest } = worker;
  return { ...rest, interceptors, workflowBundle: bundle };
}

export async function codeOf(bundle: NonNullable<WorkerOptions['workflowBundle']>): Promise<string> {
  return 'code' in bundle ? bundle.code : readFile(bundle.codePath, 'utf8');
}

/** Temporal says nothing when a bundle that was built beforehand lacks a plugin's workflow interceptors. */
export async function warnOfUnbundled(worker: WorkerOptions): Promise<void> {
  const theirs = worker.workflowBundle && bundlerOptionsOf(worker).workflowInterceptorModules?.slice(0, -1);
  if (!worker.workflowBundle || !theirs?.length) return;
  const code = await codeOf(worker.workflowBundle);
  const missing = theirs.filter((path) => !code.includes(`/${basename(path)}`));
  if (missing.length === 0) return;
  const remedy = 'Give bundleWorkflowCode the same `plugins` and `workflowInterceptorModules` as the worker';
  Runtime.instance().logger.warn(`The workflow bundle lacks these interceptors: ${missing.join(', ')}. ${remedy}.`);
}
