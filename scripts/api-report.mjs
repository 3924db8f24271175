// Compares the built package's public API with the report in api/. With --update, rewrites the report.
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';

const root = join(import.meta.dirname, '..');
const packageJsonFullPath = join(root, 'package.json');
const { exports } = JSON.parse(readFileSync(packageJsonFullPath, 'utf8'));
const entries = Object.entries(exports).flatMap(([name, { types }]) =>
  types ? [{ name, path: join(root, types) }] : [],
);
const quiet = { default: { logLevel: 'none' } };
mkdirSync(join(root, 'api'), { recursive: true });

const configs = entries.map(({ name, path }) =>
  ExtractorConfig.prepare({
    packageJsonFullPath,
    configObjectFullPath: undefined,
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: path,
      newlineKind: 'lf',
      compiler: {
        overrideTsconfig: {
          compilerOptions: { module: 'nodenext', target: 'es2023', strict: true, skipLibCheck: true },
          files: [path],
        },
      },
      apiReport: {
        enabled: true,
        reportFileName: name === '.' ? 'index' : name.slice(2),
        reportFolder: join(root, 'api'),
        reportTempFolder: join(root, '.cache/api'),
        // A type that a public signature mentions is public, whether or not it has a name that can be imported.
        includeForgottenExports: true,
      },
      messages: { extractorMessageReporting: quiet, tsdocMessageReporting: quiet },
    },
  }),
);

const update = process.argv.includes('--update');
const compilerState = CompilerState.create(configs[0], { additionalEntryPoints: entries.map(({ path }) => path) });
const messageCallback = (message) => (message.handled = message.logLevel === 'info');
const failed = configs.filter(
  (config) => !Extractor.invoke(config, { localBuild: update, compilerState, messageCallback }).succeeded,
);
if (failed.length > 0) {
  console.error(
    'The public API differs from api/. See `diff -r api .cache/api`. If it only adds, run `npm run api -- --update`.',
  );
  process.exit(1);
}
