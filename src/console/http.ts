import { createHash } from 'node:crypto';
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import { Denial, isJson } from '../http/denial';
import { readAtMost } from '../http/exchange';
import { readExactJson } from '../present/exact-json';
import { LIMITS } from '../protocol/limits';

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'none'; frame-ancestors 'none'",
  'content-type': 'application/json; charset=utf-8',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
};

export function reply(response: ServerResponse, status: number, body: string, headers?: OutgoingHttpHeaders): void {
  response.writeHead(status, { ...HEADERS, 'content-length': Buffer.byteLength(body), ...headers }).end(body);
}

/** The page asks every few seconds, and is sent a view only when it differs from the one that it has. */
export function replyIfChanged(request: IncomingMessage, response: ServerResponse, view: unknown): void {
  const body = JSON.stringify(view);
  const etag = `"${createHash('sha256').update(body).digest('base64url')}"`;
  if (request.headers['if-none-match']?.includes(etag)) response.writeHead(304, { ...HEADERS, etag }).end();
  else reply(response, 200, body, { etag });
}

export async function readJson(request: IncomingMessage & { body?: unknown }): Promise<unknown> {
  if (!isJson(request.headers['content-type']))
    throw new Denial(415, 'invalid-command', 'Send the command as application/json.');
  // A body parser in the user's server may have been here first.
  let body = request.body;
  if (!request.readableEnded) {
    body = await readAtMost(request.iterator({ destroyOnReturn: false }), LIMITS.payload);
    if (!body) {
      // A sender that is answered before it has finished may see only a broken connection.
      await finished(request.resume());
      throw new Denial(413, 'invalid-command', `A command may have at most ${LIMITS.payload} bytes. Send less.`);
    }
  }
  if (typeof body !== 'string' && !Buffer.isBuffer(body)) return body;
  const reading = readExactJson(body.toString());
  if ('problem' in reading) throw new Denial(400, 'invalid-command', `The command ${reading.problem}.`);
  return reading.value;
}
