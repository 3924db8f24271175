import { join } from 'node:path';
import { findCondaInstaller, findInPrefix, installFromConda } from '../../src/dev-server/conda';
import { projectRoot } from './processes';

/** The path of Node 24: this one, or conda-forge's. */
export async function node24(): Promise<string> {
  if (Number.parseInt(process.versions.node) >= 24) return process.execPath;
  const prefix = join(projectRoot, '.cache', 'node-24');
  const installed = findInPrefix('node', prefix);
  if (installed) return installed;
  const installer = findCondaInstaller(process.env);
  if (!installer) throw new Error('This test needs Node 24. Run it with that, or install micromamba to fetch it.');
  return installFromConda({ installer, packageName: 'nodejs=24', program: 'node', prefix, env: process.env });
}
