import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot, runEntry } from '../support/processes';
import { EXAMPLES, exampleWorld } from './examples';

test.each([...EXAMPLES, ['an ES module', join(__dirname, 'imported.mts')]])(
  'the agent of %s buys once',
  async (_, path) => {
    const { shop, env } = await exampleWorld();
    expect(await runEntry('test/frameworks/run-example.ts', [path], { env })).toMatchObject({
      code: 0,
      stdout: 'Done.\n',
    });
    expect(shop.charges()).toHaveLength(1);
  },
);

test.each(EXAMPLES)('the docs show %s as it is', (_, path) => {
  const docs = join(projectRoot, 'docs');
  const pages = readdirSync(docs, { recursive: true, encoding: 'utf8' }).flatMap((name) =>
    name.endsWith('.md') ? readFileSync(join(docs, name), 'utf8') : [],
  );
  // A page cannot import the shop, and so declares it.
  const code = readFileSync(path, 'utf8').split("import { shop } from './shop';\n");
  expect(pages.some((page) => code.every((part) => page.includes(part)))).toBe(true);
});
