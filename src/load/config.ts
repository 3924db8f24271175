import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { aFunction } from '../agent/options';
import type { Config } from '../protocol/config';
import { HoldpointError } from '../protocol/errors';
import { currencySchema, durationSchema, parse, timelineSchema } from '../protocol/parse';
import { loadModule } from './module';

const NAMES = ['ts', 'mts', 'cts', 'js', 'mjs', 'cjs'].map((extension) => `holdpoint.config.${extension}`);

// Strict, because a misspelt `codecs` would send secrets in the clear.
export const configSchema = z.strictObject({
  store: z.string().optional(),
  taskQueue: z.string().optional(),
  codecs: z.array(z.object({ encode: aFunction, decode: aFunction })).optional(),
  payloadConverterPath: z.string().optional(),
  failureConverterPath: z.string().optional(),
  plugins: z.array(z.object({ name: z.string() })).optional(),
  interceptors: z
    .partialRecord(z.enum(['client', 'activity', 'activityInbound', 'nexus', 'workflowModules']), z.unknown())
    .optional(),
  workerDeploymentOptions: z
    .looseObject({ version: z.object({ deploymentName: z.string().min(1), buildId: z.string().min(1) }) })
    .optional(),
  notifiers: z.array(aFunction).optional(),
  currency: currencySchema,
  heartbeatTimeout: durationSchema.optional(),
  timeline: timelineSchema,
} satisfies Record<keyof Config, z.ZodType>);

/** The configuration module: the one named, or `HOLDPOINT_CONFIG`, or `holdpoint.config.*` in the working folder. */
export function findConfig(named?: string): string | undefined {
  const path = [named, process.env.HOLDPOINT_CONFIG].find(Boolean);
  const found = path ? [path] : NAMES.filter((name) => existsSync(name));
  if (found.length <= 1) return found[0] && resolve(found[0]);
  throw new HoldpointError('invalid-definition', `This folder has ${found.join(' and ')}. Choose one with --config.`);
}

/** The default export of the configuration module, or else its named exports. Empty, if there is no module. */
export async function loadConfig(named?: string): Promise<Config> {
  const file = findConfig(named);
  if (!file) return {};
  const exported = await loadModule(file, 'configuration module');
  const given = 'default' in exported ? exported.default : exported;
  const invalid = (problem: string) => new HoldpointError('invalid-definition', `${file} is not valid: ${problem}.`);
  // The parsed copy would part a codec's methods from their instance.
  parse(configSchema, given, 'config', invalid);
  const config = given as Config;
  // The module must name the same store from whichever folder a command runs.
  const isPath = config.store && !config.store.includes('://') && config.store !== ':memory:';
  const beside = (path?: string) => (path?.startsWith('.') ? resolve(dirname(file), path) : path);
  const { interceptors } = config;
  const workflowModules = interceptors?.workflowModules?.map((path) => beside(path) ?? path);
  return {
    ...config,
    ...(workflowModules && { interceptors: { ...interceptors, workflowModules } }),
    store: isPath ? resolve(dirname(file), config.store ?? '') : config.store,
    payloadConverterPath: beside(config.payloadConverterPath),
    failureConverterPath: beside(config.failureConverterPath),
  };
}
