import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { Denial } from '../http/denial';

/** Someone who has signed in. A viewer can change nothing. */
export interface Reviewer {
  name: string;
  role: 'reviewer' | 'viewer';
  /** With a list, they can see and do nothing outside it: an empty one allows nothing, and a task with no scope is outside. */
  scopes?: string[];
}

/** Who is asking. A name that is not authenticated is only a suggestion, in place of which they may type another. */
export interface Session extends Reviewer {
  authenticated: boolean;
  currency?: string;
}

function isSameOrigin({ headers: { origin, host, 'sec-fetch-site': site } }: IncomingMessage): boolean {
  if (site !== undefined) return site === 'same-origin' || site === 'none';
  // Browsers leave that header out over plain HTTP. What sends no origin either is not another site's page.
  return origin === undefined || (URL.canParse(origin) && new URL(origin).host === host);
}

export function requireSameOrigin(request: IncomingMessage): void {
  if (isSameOrigin(request)) return;
  throw new Denial(403, 'cross-site', 'This request came from another site. Use the review page itself.');
}

/** Another site can point its own name at 127.0.0.1. Any port will do, so that an SSH tunnel works. */
export function requireLoopbackHost({ headers: { host = '' } }: IncomingMessage): void {
  if (/^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i.test(host)) return;
  const remedy = 'To serve it under another name, mount createConsole in your own server';
  throw new Denial(403, 'wrong-host', `This console answers only as localhost or 127.0.0.1. ${remedy}.`);
}

const hash = (text: string) => createHash('sha256').update(text).digest();

/** The token comes in a header. A cookie would go to every other server on this host too, whatever its port. */
export function requireToken({ headers: { 'x-holdpoint-token': given } }: IncomingMessage, token: string): void {
  if (typeof given === 'string' && timingSafeEqual(hash(given), hash(token))) return;
  const problem = given === undefined ? 'This console needs its token' : "That is not this console's token";
  throw new Denial(401, 'token-required', `${problem}. Use the link that \`holdpoint console\` printed.`);
}
