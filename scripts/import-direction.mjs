// An ESLint rule that keeps imports between the folders of src pointing one way.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import ts from 'typescript';

const src = join(import.meta.dirname, '..', 'src');

/** What each layer may import besides itself. A folder that is not listed sits on top and may import any. */
const layers = {
  protocol: [],
  present: ['protocol'],
  agent: ['protocol', 'present'],
  store: ['protocol', 'present'],
  tracing: [],
  engine: ['protocol', 'present', 'agent', 'store'],
  activities: ['protocol', 'present', 'agent', 'store', 'engine', 'tracing'],
  workflows: ['protocol', 'present'],
  client: ['protocol', 'present', 'agent', 'store', 'engine', 'tracing'],
  worker: ['protocol', 'present', 'agent', 'store', 'engine', 'activities', 'workflows', 'client'],
  access: ['protocol', 'present', 'agent', 'store', 'client'],
  // Each framework is an optional peer, so no wrapper may load another's.
  wrap: ['protocol', 'present', 'agent', 'tracing'],
  mcp: ['protocol', 'agent', 'wrap'],
  ai: ['protocol', 'present', 'agent', 'tracing', 'wrap', 'mcp'],
  'openai-agents': ['protocol', 'agent', 'wrap'],
  langchain: ['protocol', 'agent', 'wrap'],
  mastra: ['protocol', 'agent', 'wrap'],
};

const layerOf = (path) => relative(src, path).split(sep)[0];

function locate(specifier, importer) {
  if (specifier.startsWith('.')) return resolve(dirname(importer), specifier).replace(/\.js$/, '');
  if (/^holdpoint(\/|$)/.test(specifier)) return join(src, specifier.slice('holdpoint'.length));
  return undefined;
}

function isTypeOnly(statement) {
  if (statement.isTypeOnly || statement.importClause?.isTypeOnly) return true;
  if (statement.importClause?.name) return false;
  const names = (statement.importClause?.namedBindings ?? statement.exportClause)?.elements;
  return names?.every((name) => name.isTypeOnly) ?? false;
}

function loadsZod(specifier, importer, seen = new Set()) {
  if (/^zod(\/|$)/.test(specifier)) return true;
  const base = locate(specifier, importer);
  const file = base && [`${base}.ts`, join(base, 'index.ts')].find(existsSync);
  if (!file || seen.has(file)) return false;
  seen.add(file);
  return ts
    .createSourceFile(file, readFileSync(file, 'utf8'), ts.ScriptTarget.Latest)
    .statements.filter((statement) => statement.moduleSpecifier && !isTypeOnly(statement))
    .some((statement) => loadsZod(statement.moduleSpecifier.text, file, seen));
}

export default {
  meta: {
    type: 'problem',
    messages: {
      direction: 'src/{{from}} may import {{allowed}}, not "{{specifier}}".',
      zod: '"{{specifier}}" loads zod, which costs every cached workflow about 640 kB. Import only its types.',
    },
  },
  create(context) {
    const from = layerOf(context.filename);
    const below = layers[from];
    if (!below) return {};

    function check(node) {
      const specifier = node.source?.value;
      if (typeof specifier !== 'string') return;
      const target = locate(specifier, context.filename);
      if (target && ![from, ...below].includes(layerOf(target))) {
        const allowed = below.length > 0 ? `only ${below.join(', ')}` : 'no other folder';
        context.report({ node, messageId: 'direction', data: { from, allowed, specifier } });
      } else if (from === 'workflows' || from === 'present') {
        const statement = context.sourceCode.parserServices.esTreeNodeToTSNodeMap.get(node);
        if (!isTypeOnly(statement) && loadsZod(specifier, context.filename)) {
          context.report({ node, messageId: 'zod', data: { specifier } });
        }
      }
    }

    return { 'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration': check };
  },
};
