import { dereference, validate, type Schema } from '@cfworker/json-schema';
import { isObject, pathOf, type Json } from '../../protocol/json';

export type { Schema };
export type Path = (string | number)[];

/** These only say that something inside them is wrong. */
const CONTAINERS = [
  'properties',
  'items',
  'prefixItems',
  '$ref',
  'allOf',
  'anyOf',
  'oneOf',
  'additionalProperties',
  'false',
];

/** The validator's own words for these are a programmer's. The last number in them is the bound. */
const WORDS: Record<string, string> = {
  minimum: 'This must be at least #.',
  maximum: 'This must be at most #.',
  exclusiveMinimum: 'This must be more than #.',
  exclusiveMaximum: 'This must be less than #.',
  pattern: 'This is not in the form that the tool expects.',
};

const wordsFor = (keyword: string, error: string) =>
  WORDS[keyword]?.replace('#', error.slice(error.lastIndexOf(' ') + 1, -1)) ??
  error.replace(/^(Instance|String|Array)/, 'This');

const typeOf = (value: Json) => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

/** Reads a tool's JSON Schema for a form. The tool's own schema has the last word, so what cannot be read here is let through. */
export class FormSchema {
  private readonly lookup: ReturnType<typeof dereference> = {};
  readonly root: Schema;

  constructor(given: Json) {
    this.root = isObject(given) ? structuredClone(given) : {};
    try {
      this.lookup = dereference(this.root);
    } catch {
      this.root = {};
    }
  }

  /** The one shape that the value has, of those that the schema allows. Where the schema says nothing, it is the value's own. */
  shapeOf(given: Schema | boolean | undefined, value: Json | undefined, depth = 0): Schema {
    const { anyOf, oneOf = anyOf, ...schema } = isObject(given) ? given : ({} as Schema);
    const target = isObject(given) && given.__absolute_ref__ && this.lookup[given.__absolute_ref__];
    const branches = (oneOf ?? []).filter((branch) => isObject(branch) && branch.type !== 'null');
    const inner =
      target ||
      (branches.find((branch) => value !== undefined && this.problems(value, branch).size === 0) ?? branches[0]);
    if (inner && depth < 20) return { ...this.shapeOf(inner, value, depth + 1), ...schema };
    const types: string[] = [schema.type ?? []].flat().filter((type) => type !== 'null');
    const own = value === undefined || value === null ? undefined : typeOf(value);
    const isWhole = own === 'number' && types.includes('integer') && !types.includes('number');
    return { ...schema, type: (isWhole ? 'integer' : (own ?? types[0])) as Schema['type'] };
  }

  /** What is wrong, by the path of the field. */
  problems(value: Json, schema = this.root): Map<string, string> {
    try {
      const errors = validate(value, schema, '2020-12', this.lookup, false).errors.filter(
        ({ keyword }) => !CONTAINERS.includes(keyword),
      );
      const keysOf = (pointer: string) =>
        pointer
          .split('/')
          .slice(1)
          .map((key) => (/^\d+$/.test(key) ? Number(key) : decodeURI(key).replaceAll('~1', '/').replaceAll('~0', '~')));
      return new Map(
        errors
          .reverse()
          .map(({ instanceLocation, keyword, error }) => [
            pathOf('input', keysOf(instanceLocation)),
            wordsFor(keyword, error),
          ]),
      );
    } catch {
      return new Map();
    }
  }
}
