import { types } from 'node:util';
import { isObject, isPlain } from '../protocol/json';

// The AI SDK takes a file as bytes, as base64 or as a URL. A checkpoint is JSON.

/** `value` with `change` applied throughout. What does not change stays the same object, by which it is known to be saved. */
function mapDeep(value: unknown, change: (value: unknown) => unknown, depth = 12): unknown {
  const changed = change(value);
  if (changed !== value || depth === 0 || !(Array.isArray(value) || (isObject(value) && isPlain(value))))
    return changed;
  const before = Object.entries(value);
  const after = before.map(([key, item]) => [key, mapDeep(item, change, depth - 1)] as const);
  if (after.every(([, item], index) => Object.is(item, before[index]?.[1]))) return value;
  return Array.isArray(value) ? after.map(([, item]) => item) : Object.fromEntries(after);
}

/** Bytes become base64, and a URL or a date its text. */
export function storable<Value>(given: Value): Value {
  return mapDeep(given, (value) => {
    if (types.isUint8Array(value)) return Buffer.from(value).toString('base64');
    if (types.isArrayBuffer(value)) return Buffer.from(value).toString('base64');
    return value instanceof URL || types.isDate(value) ? value.toJSON() : value;
  }) as Value;
}

/** AI SDK 7's `{ type: 'url', url }` takes only a URL. */
export function revived<Value>(stored: Value): Value {
  return mapDeep(stored, (part) => {
    if (!isObject(part) || !isObject(part.data) || part.type !== 'file') return part;
    const { type, url } = part.data;
    return type === 'url' && typeof url === 'string' ? { ...part, data: { type, url: new URL(url) } } : part;
  }) as Value;
}

const MEDIA = /^(image|file|media|reasoning-file|(image|file)-(data|url))$/;

/** The conversation as text for a model, with a few words in the place of each file. */
export function transcriptOf(messages: readonly unknown[]): string {
  return JSON.stringify(messages, (key, value: unknown) => {
    if (key === 'providerOptions') return undefined;
    if (!isObject(value) || !MEDIA.test(String(value.type))) return value;
    const { type, data, image, url, mediaType = type, filename } = value;
    const source = data ?? image ?? url;
    // A tool's own data can have such a type.
    if (source === undefined || (type === 'file' && !value.mediaType)) return value;
    const link = typeof source === 'string' && /^https?:/.test(source) ? source.slice(0, 300) : undefined;
    return `[${[mediaType, filename, link].filter(Boolean).map(String).join(' ')}, not shown]`;
  });
}
