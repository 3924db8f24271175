import {
  Connection,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
  type ConnectionOptions,
} from '@temporalio/client';

type Interceptor = NonNullable<ConnectionOptions['interceptors']>[number];
type GrpcCall = ReturnType<Interceptor>;

const CANCELLED = 1;
const EXHAUSTED = 8;

/** The workflow has another query waiting, which takes milliseconds if it has a worker. */
export const isQueryBufferFull = ({ details }: { details: string }) => /query buffer/i.test(details);

const usual = defaultGrpcRetryOptions();
const brisk = defaultGrpcRetryOptions({
  initialIntervalMs: () => 10,
  maxIntervalMs: () => 150,
  maxAttempts: 15,
  maxJitter: 0.8,
});

/** The SDK would retry a read that meets a rate limit until its deadline, and it would then pass for one that nobody answered. */
const retryRead = (limitedAttempts: number) =>
  makeGrpcRetryInterceptor({
    delayFunction: (attempt, status) => (isQueryBufferFull(status) ? brisk : usual).delayFunction(attempt, status),
    retryableDecider: (attempt, status) =>
      isQueryBufferFull(status)
        ? brisk.retryableDecider(attempt, status)
        : usual.retryableDecider(attempt, status) && (Number(status.code) !== EXHAUSTED || attempt < limitedAttempts),
  });
const retryOthers = makeGrpcRetryInterceptor(usual);
const RETRIES: Record<string, Interceptor> = {
  QueryWorkflow: retryRead(1),
  DescribeWorkflowExecution: retryRead(3),
  DescribeTaskQueue: retryRead(3),
};
const retryByKind: Interceptor = (options, nextCall) =>
  (RETRIES[options.method_definition.path.replace(/.*\//, '')] ?? retryOthers)(options, nextCall);

/** The SDK retries from a timer. If the connection has been closed by then, it throws outside any promise and ends the process. */
const failWhenClosed: Interceptor = (options, nextCall) => {
  try {
    return nextCall(options) as GrpcCall;
  } catch {
    const ignore = () => undefined;
    const start: GrpcCall['start'] = (metadata, listener) =>
      void setImmediate(() => {
        listener?.onReceiveMessage?.(null);
        listener?.onReceiveStatus?.({ code: CANCELLED, details: 'The client was closed.', metadata });
      });
    const rest = ['sendMessage', 'sendMessageWithContext', 'startRead', 'halfClose', 'cancelWithStatus', 'getPeer'];
    return { start, ...Object.fromEntries(rest.map((method) => [method, ignore])) } as GrpcCall;
  }
};

export function connect(options?: ConnectionOptions): Promise<Connection> {
  const interceptors = [retryByKind, failWhenClosed];
  return Connection.connect({ connectTimeout: 4000, interceptors, ...options });
}
