import {
  Connection,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
  type ConnectionOptions,
} from '@temporalio/client';

type Interceptor = NonNullable<ConnectionOptions['interceptors']>[number];
type GrpcCall = ReturnType<Interceptor>;

const CANCELLED = 1;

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
  const interceptors = [makeGrpcRetryInterceptor(defaultGrpcRetryOptions()), failWhenClosed];
  return Connection.connect({ connectTimeout: 4000, interceptors, ...options });
}
