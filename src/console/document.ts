import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

interface Assets {
  script: string;
  style: string;
}

const ICON =
  "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Crect width='16' height='16' rx='4' fill='%23d97706'/%3E%3Cpath d='M6 4.5v7M10 4.5v7' stroke='%23fff' stroke-width='2'/%3E%3C/svg%3E";

/** The package has the page already bundled, by scripts/build.mjs through this function, and so needs no esbuild. */
export function bundlePage(folder: string): Assets {
  const { buildSync } = createRequire(__filename)('esbuild') as typeof import('esbuild');
  const bundle = (entry: string) =>
    buildSync({ entryPoints: [entry], absWorkingDir: folder, bundle: true, write: false, target: 'es2022' })
      .outputFiles.map(({ text }) => text)
      .join('');
  return { script: bundle('main.ts'), style: bundle('style.css') };
}

function render({ script, style }: Assets) {
  const allow = (source: string) => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;
  const policy = [
    "default-src 'none'",
    `script-src ${allow(script)}`,
    `style-src ${allow(style)}`,
    "connect-src 'self'",
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // With no policy to make them, no string can become HTML.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ];
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>holdpoint</title>
<link rel="icon" href="${ICON}">
<style>${style}</style>
<body>
<noscript>The review page needs JavaScript.</noscript>
<script>${script}</script>
</html>`;
  return { html, policy: policy.join('; ') };
}

let rendered: ReturnType<typeof render> | undefined;

/** The page is one document with no data in it. It names no URL, so it works under any path and behind any proxy. */
export function pageDocument(): ReturnType<typeof render> {
  const built = join(__dirname, 'page.json');
  return (rendered ??= render(
    existsSync(built) ? (JSON.parse(readFileSync(built, 'utf8')) as Assets) : bundlePage(join(__dirname, 'page')),
  ));
}
