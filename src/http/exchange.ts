import { Denial } from './denial';

/** A request, whatever server it came through. */
export interface Incoming {
  method: string;
  url: string;
  header: (name: string) => string | null | undefined;
  /** `parsed` is for when a body parser has been here first. */
  body: { chunks: Chunks } | { parsed: unknown };
  /** Fires when its sender has gone. */
  signal: AbortSignal;
}

type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

export interface Outgoing {
  status: number;
  headers: Record<string, string>;
  body?: string | AsyncGenerator<string, void, void>;
}

export const PRIVATE = { 'cache-control': 'no-store, no-transform', 'x-content-type-options': 'nosniff' };
export const whole = (status: number, type: string, body: string): Outgoing => ({
  status,
  headers: { ...PRIVATE, 'content-type': `${type}; charset=utf-8` },
  body,
});

/** Gives nothing, and reads no further, once there are more than `most` bytes. */
export async function readAtMost(chunks: Chunks, most: number): Promise<Buffer | undefined> {
  const read: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    if ((size += chunk.length) > most) return undefined;
    read.push(chunk);
  }
  return Buffer.concat(read);
}

/** Refuses a body that is too large as soon as that is known. */
export async function readBytes({ header }: Incoming, chunks: Chunks, most: number, remedy: string): Promise<Buffer> {
  const bytes = Number(header('content-length')) > most ? undefined : await readAtMost(chunks, most);
  if (!bytes) throw new Denial(413, 'invalid-command', `A request may have at most ${most} bytes. ${remedy}`);
  return bytes;
}
