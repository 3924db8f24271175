import { z } from 'zod';
import { AttemptError } from '../agent/errors';
import { messageOf } from '../protocol/errors';

const LONGEST_WAIT = 24 * 3_600_000;

export const urlSchema = z
  .url({ protocol: /^https?$/, error: 'expected an http or https URL', abort: true })
  .transform((text) => new URL(text))
  // fetch would refuse it with an error that quotes the password.
  .refine(({ username, password }) => !username && !password, 'expected a URL with no user name or password')
  .transform(({ href }) => href);

export const reviewUrlSchema = urlSchema
  .refine((url) => !/[?#]/.test(url), 'expected the base URL of the review page, with no ? or #')
  .optional();

export interface Post {
  /** What to call the receiver in an error. Its URL may be a secret. */
  service: string;
  url: string;
  body: string;
  headers?: Record<string, string>;
  signal: AbortSignal;
  /** Whether a status means that sending it again cannot help. */
  isFinal?: (status: number) => boolean;
}

const isClientError = (status: number) => status < 500 && status !== 408 && status !== 429;

function retryAfterOf({ headers }: Response): number | undefined {
  const header = headers.get('retry-after') ?? '';
  const wait = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return wait > 0 ? Math.min(wait, LONGEST_WAIT) : undefined;
}

/** The start of a reply, which is enough to say what was wrong. The rest is never read. */
async function excerptOf({ body }: Response): Promise<string> {
  const reader = body?.getReader();
  const chunk = await reader?.read().catch(() => undefined);
  await reader?.cancel().catch(() => undefined);
  return messageOf(new TextDecoder().decode(chunk?.value as Uint8Array | undefined), 200);
}

/** Posts JSON once, and throws an error that says whether and when to post it again. */
export async function post({ service, url, body, headers, signal, isFinal = isClientError }: Post): Promise<void> {
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body,
    signal,
    // Following would hand the notice to a host that nobody configured, or turn it into a GET that "succeeds".
    redirect: 'manual',
  }).catch((error: unknown) => {
    throw new AttemptError(`${service} could not be reached: ${messageOf((error as Error).cause ?? error)}`);
  });
  if (response.ok) return void (await response.body?.cancel().catch(() => undefined));
  throw new AttemptError(`${service} answered ${response.status}: ${await excerptOf(response)}`, {
    retry: !isFinal(response.status),
    retryAfter: retryAfterOf(response),
  });
}
