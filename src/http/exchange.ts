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

/** Refuses a body that is too large as soon as that is known. */
export async function readBytes({ header }: Incoming, chunks: Chunks, most: number, remedy: string): Promise<Buffer> {
  const tooLarge = new Denial(413, 'invalid-command', `A request may have at most ${most} bytes. ${remedy}`);
  if (Number(header('content-length')) > most) throw tooLarge;
  const read: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    if ((size += chunk.length) > most) throw tooLarge;
    read.push(chunk);
  }
  return Buffer.concat(read);
}
