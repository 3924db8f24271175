import { inspect } from 'node:util';
import { AttemptError, RateLimited } from '../agent/errors';
import { messageOf } from '../protocol/errors';

/** In milliseconds. `unstated` is for a provider that asks for a wait and does not say how long. */
const WAIT = { least: 100, unstated: 10_000, most: 24 * 3600_000 };
const OVERFULL = /context[ _-]?(length|window|size|limit)|prompt is too long|too many (input )?tokens|token count/i;
// Providers report these with the status of a rate limit, and no short wait mends them.
const NO_CREDIT = /insufficient_quota|spend(ing)?[ _](limit|cap)|monthly|usage limits|\blimit: 0\b/i;
const OVER_THE_RATE = /request too large/i;
/** Reasoning that the provider no longer takes: what came before it has changed, or what it refers to has expired. */
const STALE =
  /bound to a different conversation|invalid .signature. in .thinking|invalid_encrypted_content|item with id '\w+' not found|without its required '?(reasoning|following)/i;

/** Holds the task as `failure` at once. */
export const hopeless = (message: string, cause?: unknown) => new AttemptError(message, { retry: false, cause });

function askedWait(headers: Record<string, string> = {}): number | undefined {
  const { 'retry-after-ms': millis, 'retry-after': after = '' } = headers;
  const wait = [Number(millis || NaN), Number(after || NaN) * 1000, Date.parse(after) - Date.now()].find(
    Number.isFinite,
  );
  return wait === undefined ? undefined : Math.min(Math.max(wait, WAIT.least), WAIT.most);
}

/** An error of the AI SDK's, or of a provider's own client, as far as they can be read without loading either. */
interface ClientError extends Error {
  status?: unknown;
  statusCode?: unknown;
  headers?: Record<string, string> | Headers;
  responseHeaders?: Record<string, string>;
  responseBody?: string;
  error?: unknown;
  isRetryable?: boolean;
}

interface Answer {
  status: number;
  headers: Record<string, string>;
  body: string;
  isRetryable: boolean;
}

function answerIn(thrown: unknown, depth = 3): Answer | undefined {
  const error = Object(thrown) as ClientError;
  const status = error.statusCode ?? error.status;
  if (typeof status !== 'number' && error.name !== 'AI_APICallError')
    return depth > 0 ? answerIn(error.cause, depth - 1) : undefined;
  const code = typeof status === 'number' ? status : 0;
  const headers = error.responseHeaders ?? error.headers ?? {};
  return {
    status: code,
    headers:
      typeof headers.get === 'function' ? Object.fromEntries(headers as Headers) : (headers as Record<string, string>),
    body: error.responseBody ?? inspect(error.error),
    isRetryable: error.isRetryable ?? (code >= 500 || [408, 409, 429].includes(code)),
  };
}

/**
 * Makes a model call. If the provider refuses the conversation's earlier reasoning, which costs nothing, it makes the call
 * again `bare`, without that reasoning.
 */
export function shedding<Reply>(call: (bare: boolean) => Promise<Reply>): Promise<Reply> {
  return call(false).catch((error: unknown) => {
    const { status, body = '' } = answerIn(error) ?? {};
    if ((status === 400 || status === 404) && STALE.test(`${messageOf(error)} ${body}`)) return call(true);
    throw error;
  });
}

/** Says whether and when a failed model call is to be made again. The task does the waiting, so a pause interrupts it. */
export function failureOf(
  model: string,
  error: unknown,
  remedy = 'Give the agent a larger model, and resume',
): AttemptError {
  if (error instanceof AttemptError) return error;
  const said = messageOf(error, 500);
  const api = answerIn(error);
  // A connection that broke, or a reply that came garbled, has no error status.
  if (!api || api.status < 400) {
    const { name } = Object(error) as Partial<Error>;
    const retry = api !== undefined || !/^AI_(?!.*Response)/.test(String(name));
    return new AttemptError(`The call of ${model} failed: ${said}`, { retry, cause: error });
  }
  const { status, body } = api;
  const answered = `${model} answered ${status}: ${said}`;
  if (status === 401 || status === 403)
    return hopeless(`The provider refused the key. Give the workers a good one and resume. ${answered}`, error);
  if (status === 413 || (!api.isRetryable && OVERFULL.test(`${said} ${body}`))) {
    return hopeless(`The conversation does not fit the model's context. ${remedy}. ${answered}`, error);
  }
  if (!api.isRetryable) return hopeless(answered, error);
  if (status === 429 && OVER_THE_RATE.test(`${said} ${body}`))
    return hopeless(
      `The request alone is over the account's rate limit. Have the limit raised, or shorten the conversation, and resume. ${answered}`,
      error,
    );
  if (status === 429 && NO_CREDIT.test(`${said} ${body}`))
    return hopeless(
      `The account is out of credit or quota. Raise it with the provider, and resume. ${answered}`,
      error,
    );
  const retryAfter = askedWait(api.headers) ?? (status === 429 || status === 529 ? WAIT.unstated : undefined);
  return new RateLimited(answered, { retryAfter, cause: error });
}
