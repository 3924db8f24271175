import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const root = join(import.meta.dirname, '..');
const require = createRequire(import.meta.url);

// tsc leaves the output of deleted sources behind, and it would be published.
rmSync(join(root, 'dist'), { recursive: true, force: true });

const tsc = [require.resolve('typescript/bin/tsc'), '--project', 'tsconfig.build.json'];
const { status } = spawnSync(process.execPath, tsc, { cwd: root, stdio: 'inherit' });
if (status !== 0) process.exit(status ?? 1);

const { bundlePage } = require('../dist/console/document.js');
writeFileSync(join(root, 'dist/console/page.json'), JSON.stringify(bundlePage(join(root, 'src/console/page'))));

const bin = join(root, require('../package.json').bin.holdpoint);
if (existsSync(bin)) chmodSync(bin, 0o755);
