import { dereference, validate, type Schema } from '@cfworker/json-schema';
import { z } from 'zod';
import { messageOf } from '../protocol/errors';
import { isObject } from '../protocol/json';

type Node = Record<string, unknown>;

const BY_NAME = ['properties', 'patternProperties', 'definitions', '$defs', 'dependentSchemas', 'dependencies'];
const DATA = ['const', 'default', 'enum', 'examples'];
const COMBINERS = ['allOf', 'anyOf', 'oneOf'];

const mapValues = (node: Node, change: (value: unknown, key: string) => unknown): Node =>
  Object.fromEntries(Object.entries(node).map(([key, value]) => [key, change(value, key)]));

/** A copy of a schema, with `change` applied to it and to each schema within it. */
function rewrite(schema: object, change: (node: Node) => Node): Node {
  const inner = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(inner) : isObject(value) ? rewrite(value, change) : value;
  return change(
    mapValues(schema as Node, (value, key) =>
      DATA.includes(key) ? value : BY_NAME.includes(key) && isObject(value) ? mapValues(value, inner) : inner(value),
    ),
  );
}

/** Says in today's words what draft 3, draft 4 and OpenAPI say in theirs. */
function modern({ ...node }: Node): Node {
  for (const [flag, bound] of [
    ['exclusiveMinimum', 'minimum'],
    ['exclusiveMaximum', 'maximum'],
  ] as const) {
    if (typeof node[flag] === 'boolean') node[flag] = node[flag] ? node[bound] : undefined;
  }
  if (!Array.isArray(node.required)) delete node.required;
  if (node.nullable === true && typeof node.type === 'string')
    Object.assign(node, { type: [node.type, 'null'], nullable: undefined });
  if (/draft-0[34]/.test(String(node.$schema))) delete node.$schema;
  return JSON.parse(JSON.stringify(node)) as Node;
}

/** The validator reads a pattern in Unicode mode, which refuses the needless escapes that other languages allow. */
function unicodePattern(pattern: string): string {
  const inSet = (set: string) =>
    set.replace(/(\\[wds])-|-(?=\\[wds])|\\[^]/gi, (all, kind = '') =>
      all.endsWith('-') && all !== '\\-' ? `${kind}\\-` : all,
    );
  const mended = pattern
    .replace(/\\[^]|\[(?:\\[^]|[^\]\\])*\]/g, (token) => (token.startsWith('[') ? inSet(token) : token))
    .replace(/\\([^])/gu, (all, char: string) =>
      /[a-z\d]/i.test(char) ? all : `\\u{${char.codePointAt(0)?.toString(16)}}`,
    );
  return new RegExp(mended, 'u').source;
}

/** A part that is left out matches anything. Under these keywords, that would refuse valid input. */
function loosen(node: Node): void {
  if (Array.isArray(node.oneOf)) node.anyOf ??= node.oneOf;
  for (const keyword of ['oneOf', 'not', 'if', 'maxContains']) Reflect.deleteProperty(node, keyword);
}

/**
 * Checks against a JSON Schema, and changes nothing. What cannot be checked is let through, since the model is not at
 * fault, and the developer is warned if the schema's `owner` is named.
 */
export function fromJsonSchema(given: object, owner?: string): z.ZodType {
  let isPartial = false as boolean;
  const warn = (what: string, error: unknown) => {
    isPartial = true;
    if (owner)
      process.emitWarning(
        `Tool ${owner}: ${what} cannot be checked before a call, and is left to the tool: ${messageOf(error, 200)}`,
        'HoldpointWarning',
      );
  };
  function checkable(node: Node): Node {
    const { pattern, patternProperties: named } = node;
    try {
      if (typeof pattern === 'string') node.pattern = unicodePattern(pattern);
      if (isObject(named))
        node.patternProperties = Object.fromEntries(
          Object.entries(named).map(([key, value]) => [unicodePattern(key), value]),
        );
      return node;
    } catch (error) {
      warn('a pattern', error);
      const { pattern, patternProperties, additionalProperties, ...rest } = node;
      return rest;
    }
  }
  const schema: Schema = rewrite(given, (node) => checkable(modern(node)));
  const draft = /draft-0/.test(String((given as Schema).$schema)) ? '7' : '2020-12';
  let lookup: ReturnType<typeof dereference>;
  try {
    lookup = dereference(schema);
    for (const node of Object.values(lookup)) {
      if (!isObject(node) || !node.__absolute_ref__ || node.__absolute_ref__ in lookup) continue;
      warn('a reference', `${node.$ref} is not in the schema`);
      delete node.$ref;
    }
    if (isPartial) for (const node of Object.values(lookup)) if (isObject(node)) loosen(node);
  } catch (error) {
    warn('its schema', error);
    return z.unknown();
  }
  return z.unknown().superRefine((value, context) => {
    try {
      for (const { instanceLocation, error } of validate(value, schema, draft, lookup).errors)
        context.addIssue({ code: 'custom', message: error, path: instanceLocation.split('/').slice(1) });
    } catch (error) {
      warn('its schema', error);
    }
  });
}

const branchesOf = (node: Node): Node[] =>
  COMBINERS.flatMap((key) => (Array.isArray(node[key]) ? (node[key] as unknown[]).filter(isObject) : []));

/** Whether a tool's arguments can be the value itself. Providers take only an object. */
export const takesObject = ({ type, properties }: Node) =>
  type === 'object' || (type === undefined && isObject(properties));

/** The schema as providers take it for a tool's arguments: an object, with no alternatives at its top. */
export function forModels(given: object): Node {
  const schema = rewrite(given, modern);
  if (!takesObject(schema)) {
    const { $schema, ...input } = rewrite(schema, (node) =>
      typeof node.$ref === 'string' ? { ...node, $ref: node.$ref.replace(/^#(?=\/|$)/, '#/properties/input') } : node,
    );
    return { type: 'object', properties: { input }, required: ['input'] };
  }
  const { allOf, anyOf, oneOf, not, enum: only, ...rest } = schema;
  const choices = new Map<string, unknown[]>();
  for (const { properties } of branchesOf(schema))
    for (const [name, one] of Object.entries(Object(properties) as Node))
      choices.set(name, [...(choices.get(name) ?? []), one]);
  const merged = Object.fromEntries(
    [...choices].map(([name, all]) => [name, all.length > 1 ? { anyOf: all } : all[0]]),
  );
  return { ...rest, type: 'object', properties: { ...merged, ...(Object(rest.properties) as Node) } };
}
