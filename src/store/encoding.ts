import type { Payload, PayloadCodec } from '@temporalio/common';
import { HoldpointError, messageOf } from '../protocol/errors';

// Documents are JSON text, which escapes the NULs and lone surrogates that databases refuse or mangle.
// One that went through a codec starts with a mark that JSON never does.
const ENCODED = '~';

interface Envelope {
  metadata: Record<string, string>;
  data: string;
}

const toText = (bytes?: Uint8Array | null) => Buffer.from(bytes ?? []).toString('base64');
const toBytes = (text: string) => Buffer.from(text, 'base64');
const mapValues = <From, To>(entries: Record<string, From>, change: (value: From) => To) =>
  Object.fromEntries(Object.entries(entries).map(([name, value]) => [name, change(value)]));

export async function encode(document: unknown, codecs: readonly PayloadCodec[]): Promise<string> {
  const json = JSON.stringify(document);
  if (codecs.length === 0) return json;
  let payloads: Payload[] = [{ metadata: { encoding: Buffer.from('json/plain') }, data: Buffer.from(json) }];
  for (const codec of codecs) payloads = await codec.encode(payloads);
  const envelope: Envelope = {
    metadata: mapValues(payloads[0]?.metadata ?? {}, toText),
    data: toText(payloads[0]?.data),
  };
  return ENCODED + JSON.stringify(envelope);
}

export async function decode(text: string, codecs: readonly PayloadCodec[]): Promise<unknown> {
  const unreadable = (why: string) =>
    new HoldpointError('store-damaged', `A record in the store cannot be read: ${why}.`);
  let json = text;
  if (text.startsWith(ENCODED)) {
    try {
      const { metadata, data } = JSON.parse(text.slice(ENCODED.length)) as Envelope;
      let payloads: Payload[] = [{ metadata: mapValues(metadata, toBytes), data: toBytes(data) }];
      for (const codec of codecs.toReversed()) payloads = await codec.decode(payloads);
      json = Buffer.from(payloads[0]?.data ?? []).toString();
    } catch (error) {
      throw unreadable(`the codec failed (${messageOf(error, 200)}). Check that its key is the one the workers use`);
    }
  }
  try {
    return JSON.parse(json);
  } catch {
    // The parser's own message quotes the text.
    throw unreadable(
      text.startsWith(ENCODED) ? "it went through a codec. Use the workers' configuration" : 'it is not JSON',
    );
  }
}
