import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { checkpointJsonSchema } from 'holdpoint';
import { projectRoot } from '../support/processes';

const read = (path: string) => readFileSync(join(projectRoot, path), 'utf8');
const pages = [
  'README.md',
  ...readdirSync(join(projectRoot, 'docs'), { recursive: true, encoding: 'utf8' }).flatMap((name) =>
    name.endsWith('.md') ? `docs/${name}` : [],
  ),
];
const codeOf = (page: string) => [...read(page).matchAll(/^( *)```ts\n(.*?)^\1```/gms)].map((match) => match[2]!);

test('the code in the docs compiles, and the type tests fail to where they should', async () => {
  mkdirSync(join(projectRoot, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(projectRoot, '.cache', 'docs-'));
  for (const page of pages) {
    for (const [n, code] of codeOf(page).entries())
      writeFileSync(join(folder, `${page.replace(/\W/g, '-')}-${n}.mts`), code);
  }
  const config = {
    extends: '../../tsconfig.json',
    compilerOptions: { module: 'preserve' },
    include: ['*.mts', '../../test/types'],
  };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(config));
  expect(readdirSync(folder).length).toBeGreaterThan(10);
  const errors = await new Promise((resolve) => {
    execFile(process.execPath, [require.resolve('typescript/lib/tsc.js'), '-p', folder], (error, stdout) =>
      resolve(stdout || error),
    );
  });
  rmSync(folder, { recursive: true });
  expect(errors).toBeNull();
});

test("the README's agent is the example that the tests run", () => {
  expect(codeOf('README.md')[0]).toBe(read('examples/quickstart.ts'));
});

test('every link leads somewhere, and the README lists every page', () => {
  const links = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, target]) => join(dirname(page), target!)),
  );
  expect(links.filter((path) => !existsSync(join(projectRoot, path)))).toEqual([]);
  expect(pages.slice(1).filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});

test('every link to a heading finds it', () => {
  const anchorsOf = (page: string) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#([^)]+)/g)].flatMap(([, path, anchor]) =>
      anchorsOf(path ? join(dirname(page), path) : page).includes(anchor!) ? [] : `${page}: ${path}#${anchor}`,
    ),
  );
  expect(broken).toEqual([]);
});

// An excerpt cannot compile by itself, so its block is marked `typescript` and is compared with its source instead.
test('every excerpt is part of an example that its page links to', () => {
  const bare = (code: string) => code.replace(/[\s,]/g, '');
  const stale = pages.flatMap((page) => {
    const examples = [...read(page).matchAll(/\]\([./]*(examples\/[^)]+\.tsx?)\)/g)].map(([, path]) =>
      bare(read(path!)),
    );
    return [...read(page).matchAll(/^```typescript\n(.*?)^```/gms)].flatMap(([, code]) =>
      examples.some((example) => example.includes(bare(code!))) ? [] : `${page}: ${code}`,
    );
  });
  expect(stale).toEqual([]);
});

test('the reference has every error code, and the schema file is the generated one', () => {
  const codes = [...read('src/protocol/errors.ts').matchAll(/^ {2}\| '([\w-]+)'/gm)].map(([, code]) => code);
  expect(codes.length).toBeGreaterThan(30);
  expect(codes.filter((code) => !read('docs/reference/errors.md').includes(`\`${code}\``))).toEqual([]);
  expect(JSON.parse(read('docs/checkpoint.schema.json'))).toEqual(checkpointJsonSchema());
});

test('the API page has every exported name', () => {
  const names = readdirSync(join(projectRoot, 'api')).flatMap((report) =>
    [...read(`api/${report}`).matchAll(/^export (?:class|const|function|interface|type) (\w+)/gm)].map(
      ([, name]) => name,
    ),
  );
  expect(names.length).toBeGreaterThan(100);
  const page = read('docs/reference/api.md');
  expect(names.filter((name) => !new RegExp(`\`(new )?${name}\\b`).test(page))).toEqual([]);
});
