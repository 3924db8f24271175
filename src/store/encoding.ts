import type { Payload, PayloadCodec } from '@temporalio/common';
import { HoldpointError, messageOf } from '../protocol/errors';
import { isObject } from '../protocol/json';

// Documents are JSON text, which escapes the NULs and lone surrogates that databases refuse or mangle.
// One that went through a codec starts with a mark that JSON never does.
const ENCODED = '~';
const TRIES = 3;

interface Envelope {
  metadata: Record<string, string>;
  data: string;
}

const toText = (bytes?: Uint8Array | null) => Buffer.from(bytes ?? []).toString('base64');
const toBytes = (text: string) => Buffer.from(text, 'base64');
const mapValues = <From, To>(entries: Record<string, From>, change: (value: From) => To) =>
  Object.fromEntries(Object.entries(entries).map(([name, value]) => [name, change(value)]));

/** The codec works, but will not take this document. Trying again is no use. */
export class Unstorable extends HoldpointError {
  constructor(problem: string) {
    super('invalid-value', `The codec refuses to encode it (${problem}). Make it smaller, or mend the codec.`);
  }
}

async function applyCodecs(json: string, codecs: readonly PayloadCodec[]): Promise<Payload[]> {
  let payloads: Payload[] = [{ metadata: { encoding: Buffer.from('json/plain') }, data: Buffer.from(json) }];
  for (const codec of codecs) payloads = await codec.encode(payloads);
  return payloads;
}

export async function decodePayloads(payloads: Payload[], codecs: readonly PayloadCodec[]): Promise<Payload[]> {
  for (const codec of codecs.toReversed()) payloads = await codec.decode(payloads);
  return payloads;
}

async function undoCodecs(payloads: Payload[], codecs: readonly PayloadCodec[]): Promise<string> {
  const [payload] = await decodePayloads(payloads, codecs);
  return Buffer.from(payload?.data ?? []).toString();
}

/**
 * A codec throws in the same way when its key service is down as when it will never take this one document.
 * So after each failure it is given a trivial one. Only if it goes on taking that is the document to blame.
 */
async function tryCodecs<T>(codecs: readonly PayloadCodec[], use: () => Promise<T>, blame: (problem: string) => Error) {
  for (let tries = 1; ; tries++) {
    try {
      return await use();
    } catch (error) {
      try {
        await undoCodecs(await applyCodecs('null', codecs), codecs);
      } catch (cause) {
        const problem = `The codec is failing: ${messageOf(cause, 200)}`;
        throw new HoldpointError('store-unavailable', `${problem}. Check what it depends on.`, { cause });
      }
      if (tries === TRIES) throw blame(messageOf(error, 200));
    }
  }
}

export async function encode(document: unknown, codecs: readonly PayloadCodec[]): Promise<string> {
  const json = JSON.stringify(document);
  if (codecs.length === 0) return json;
  const [payload] = await tryCodecs(
    codecs,
    () => applyCodecs(json, codecs),
    (problem) => new Unstorable(problem),
  );
  const envelope: Envelope = { metadata: mapValues(payload?.metadata ?? {}, toText), data: toText(payload?.data) };
  return ENCODED + JSON.stringify(envelope);
}

/** Throws `store-damaged` if this one record cannot be read. `record` is what the error calls it. */
export async function decode(text: string, codecs: readonly PayloadCodec[], record = 'A record'): Promise<unknown> {
  const unreadable = (why: string) =>
    new HoldpointError('store-damaged', `${record} in the store cannot be read: ${why}.`);
  const encoded = text.startsWith(ENCODED);
  const unwrap = () => {
    const { metadata, data } = JSON.parse(text.slice(ENCODED.length)) as Envelope;
    return undoCodecs([{ metadata: mapValues(metadata, toBytes), data: toBytes(data) }], codecs);
  };
  const blame = (problem: string) =>
    unreadable(`the codec failed (${problem}). Check that its key is the one the workers use`);
  const json = encoded ? await tryCodecs(codecs, unwrap, blame) : text;
  try {
    const document: unknown = JSON.parse(json);
    if (isObject(document)) return document;
  } catch {
    // The parser's own message quotes the text.
  }
  throw unreadable(encoded ? "it went through a codec. Use the workers' configuration" : 'it is not JSON');
}

export function isDamage(error: unknown): error is HoldpointError {
  return error instanceof HoldpointError && error.code === 'store-damaged';
}

/** For a read that can do without a damaged row, as it could without a missing one. */
export function ignoreDamage(error: unknown): undefined {
  if (!isDamage(error)) throw error;
}
