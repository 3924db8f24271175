import type { Json } from '../protocol/json';

/** Names one call of a model: `call` counts from 1 in each task, and is the same when a failed call is tried again. */
export interface ModelCall {
  task: string;
  call: number;
}

export type ModelCallInterceptor = (about: ModelCall, make: () => Promise<Json>) => Promise<Json>;

let interceptor: ModelCallInterceptor | undefined;

/** Installs the process's one interceptor, or removes it. Returns the one that it replaces. */
export function setModelCallInterceptor(next: ModelCallInterceptor | undefined): ModelCallInterceptor | undefined {
  const previous = interceptor;
  interceptor = next;
  return previous;
}

/** Every model call goes through here, so that a rehearsal can record the replies and play them back. */
export function interceptModelCall(about: ModelCall, make: () => Promise<Json>): Promise<Json> {
  return interceptor ? interceptor(about, make) : make();
}
