import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import type { PayloadCodec } from '@temporalio/common';

const ENCODING = 'binary/encrypted';

/** AES-GCM, as a team would set for its payloads. */
export function encryption(key = Buffer.alloc(32, 7)): PayloadCodec {
  return {
    encode: async (payloads) =>
      payloads.map(({ metadata, data }) => {
        const iv = randomBytes(12);
        const cipher = createCipheriv('aes-256-gcm', key, iv);
        const secret = Buffer.concat([cipher.update(Buffer.from(data ?? [])), cipher.final()]);
        return {
          metadata: { encoding: Buffer.from(ENCODING), inner: metadata!.encoding!, iv, tag: cipher.getAuthTag() },
          data: secret,
        };
      }),
    decode: async (payloads) =>
      payloads.map((payload) => {
        const { encoding, inner, iv, tag } = payload.metadata ?? {};
        if (Buffer.from(encoding ?? []).toString() !== ENCODING) return payload;
        const decipher = createDecipheriv('aes-256-gcm', key, iv!).setAuthTag(tag!);
        return {
          metadata: { encoding: inner! },
          data: Buffer.concat([decipher.update(Buffer.from(payload.data ?? [])), decipher.final()]),
        };
      }),
  };
}
