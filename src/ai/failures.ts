import { AISDKError, APICallError } from 'ai';
import { AttemptError } from '../agent/errors';
import { messageOf } from '../protocol/errors';

/** In milliseconds. `unstated` is for a provider that asks for a wait and does not say how long. */
const WAIT = { least: 100, unstated: 10_000, most: 24 * 3600_000 };
const OVERFULL = /context[ _-]?(length|window|size|limit)|prompt is too long|too many (input )?tokens|token count/i;
/** OpenAI reports an empty account with the status of a rate limit, and no wait mends that. */
const NO_CREDIT = /insufficient_quota/;

/** Holds the task as `failure` at once. */
export const hopeless = (message: string, cause?: unknown) => new AttemptError(message, { retry: false, cause });

function askedWait(headers: Record<string, string> = {}): number | undefined {
  const { 'retry-after-ms': millis, 'retry-after': after = '' } = headers;
  const wait = [Number(millis || NaN), Number(after || NaN) * 1000, Date.parse(after) - Date.now()].find(
    Number.isFinite,
  );
  return wait === undefined ? undefined : Math.min(Math.max(wait, WAIT.least), WAIT.most);
}

function apiErrorIn(error: unknown, depth = 3): APICallError | undefined {
  if (APICallError.isInstance(error)) return error;
  return depth > 0 ? apiErrorIn((Object(error) as Error).cause, depth - 1) : undefined;
}

/** Says whether and when a failed model call is to be made again. The task does the waiting, so a pause interrupts it. */
export function failureOf(model: string, error: unknown): AttemptError {
  const said = messageOf(error, 500);
  const api = apiErrorIn(error);
  const { statusCode: status, responseBody = '' } = api ?? {};
  // A connection that broke, or a reply that came garbled, has no error status.
  if (!api || status === undefined || status < 400) {
    const retry = api !== undefined || !AISDKError.isInstance(error) || /Response/.test(error.name);
    return new AttemptError(`The call of ${model} failed: ${said}`, { retry, cause: error });
  }
  const answered = `${model} answered ${status}: ${said}`;
  if (status === 401 || status === 403)
    return hopeless(`The provider refused the key. Give the workers a good one and resume. ${answered}`, error);
  if (status === 413 || (!api.isRetryable && OVERFULL.test(`${said} ${responseBody}`))) {
    const remedy = 'Give the loop a `compact` hook that shortens it, or a larger model, and resume';
    return hopeless(`The conversation does not fit the model's context. ${remedy}. ${answered}`, error);
  }
  if (!api.isRetryable || NO_CREDIT.test(responseBody)) return hopeless(answered, error);
  const retryAfter = askedWait(api.responseHeaders) ?? (status === 429 || status === 529 ? WAIT.unstated : undefined);
  return new AttemptError(answered, { retryAfter, cause: error });
}
