import type { ChatOptions } from './options';
import { serving } from './serve';

/** A chat for the AI SDK's `useChat`, as a route that takes a `Request` and gives a `Response`, such as Next.js's. */
export function createFetchChat<Own extends Request = Request>(
  options: ChatOptions<Own>,
): (request: Own) => Promise<Response> {
  const serve = serving(options, 'createFetchChat');
  return async (request) => {
    const gone = new AbortController();
    // Servers differ in which of the two they do when the browser leaves: abort the request, or cancel the response.
    const signal = AbortSignal.any([request.signal, gone.signal]);
    const header = (name: string) => request.headers.get(name);
    const { method, url } = request;
    const { body, ...head } = await serve(
      { method, url, header, body: { chunks: request.body ?? [] }, signal },
      request,
    );
    if (typeof body !== 'object') return new Response(body, head);
    const stream = new ReadableStream<Uint8Array>({
      async pull(controller) {
        const next = await body.next();
        if (gone.signal.aborted) return;
        if (next.done) controller.close();
        else controller.enqueue(Buffer.from(next.value));
      },
      cancel: () => gone.abort(),
    });
    return new Response(stream, head);
  };
}
