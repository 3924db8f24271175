import type { IncomingMessage, ServerResponse } from 'node:http';
import { z } from 'zod';
import { accessFor } from '../access/access';
import { scopesSchema } from '../access/reach';
import { aFunction } from '../agent/options';
import { HoldpointError, Refusal, type HoldpointClient } from '../client';
import { clientSchema } from '../http/client';
import { Denial } from '../http/denial';
import { nameSchema, parseDefinition } from '../protocol/parse';
import { requireSameOrigin, type Reviewer, type Session } from './session';
import { runCommand } from './commands';
import { pageDocument } from './document';
import { readJson, reply, replyIfChanged } from './http';
import { viewReader } from './views';

export interface ConsoleOptions<Request extends IncomingMessage = IncomingMessage> {
  /** It needs the store. Closing it is up to you. */
  client: HoldpointClient;
  /** Says who sent a request, or gives nothing if nobody is signed in. Their name goes in the trail as authenticated. */
  authenticate: (request: Request) => Reviewer | null | undefined | Promise<Reviewer | null | undefined>;
  /** Gets unexpected errors, of which the browser is told nothing. They go to stderr, unless set. */
  onError?: (error: unknown) => void;
}

/** Answers every request that it is given, under whatever path. */
export type ConsoleHandler<Request extends IncomingMessage = IncomingMessage> = (
  request: Request,
  response: ServerResponse,
) => void;

interface Gates<Request> {
  /** Throws for a request that may not even have the empty page. */
  admit?: (request: Request) => void;
  identify: (request: Request) => Session | Promise<Session>;
}

const optionsSchema = z.strictObject({ client: clientSchema, authenticate: aFunction, onError: aFunction.optional() });
const reviewerSchema = z.object({
  name: z.string().trim().pipe(nameSchema),
  role: z.enum(['reviewer', 'viewer']),
  scopes: scopesSchema,
});

function denialOf(error: unknown): Denial | undefined {
  if (error instanceof Denial) return error;
  if (!(error instanceof HoldpointError) || error.code === 'invalid-definition') return undefined;
  const status = error instanceof Refusal ? 409 : error.code === 'unknown-task' ? 404 : 503;
  return new Denial(status, error.code, error.message);
}

export function handlerFor<Request extends IncomingMessage>(
  { client, onError = console.error }: Pick<ConsoleOptions, 'client' | 'onError'>,
  { admit, identify }: Gates<Request>,
): ConsoleHandler<Request> {
  const { html, policy } = pageDocument();
  const views = viewReader();

  async function serve(request: Request, response: ServerResponse, gone: AbortSignal): Promise<void> {
    admit?.(request);
    const query = new URLSearchParams(/\?(.*)/.exec(request.url ?? '')?.[1]);
    const view = query.get('view');
    const reads = request.method === 'GET' || request.method === 'HEAD';
    if (reads && view === null) {
      const headers = { 'content-type': 'text/html; charset=utf-8', 'content-security-policy': policy };
      return reply(response, 200, html, headers);
    }
    if (!reads && request.method !== 'POST') {
      response.setHeader('allow', 'GET, HEAD, POST');
      throw new Denial(405, 'invalid-command', 'The console takes only GET, HEAD and POST.');
    }
    requireSameOrigin(request);
    const session = await identify(request);
    const access = accessFor(client, session.scopes);
    if (reads && view === 'session')
      return replyIfChanged(request, response, { ...session, currency: access.currency });
    if (reads) return replyIfChanged(request, response, await views.read(access, session.scopes, query, gone));
    if (session.role !== 'reviewer')
      throw new Denial(403, 'viewer', 'A viewer cannot decide. Nothing was changed. Ask a reviewer.');
    const { outcome, message } = await runCommand(access, session, await readJson(request)).finally(views.forget);
    reply(response, 200, JSON.stringify({ outcome, message }));
  }

  return (request, response) => {
    const gone = new AbortController();
    response.once('close', () => gone.abort());
    serve(request, response, gone.signal).catch((error: unknown) => {
      if (gone.signal.aborted && (error as Error).name === 'AbortError') return;
      const denial = denialOf(error);
      const { status, code, message } =
        denial ?? new Denial(500, 'internal', "The console's server met an error, which is in its log.");
      if (!response.headersSent) reply(response, status, JSON.stringify({ code, message }));
      if (!denial && !request.readableAborted) onError(error);
    });
  };
}

/** The review page, as a handler for your own Node or Express server. */
export function createConsole<Request extends IncomingMessage = IncomingMessage>(
  options: ConsoleOptions<Request>,
): ConsoleHandler<Request> {
  parseDefinition(optionsSchema, options, 'createConsole');
  return handlerFor(options, {
    async identify(request) {
      const reviewer = await options.authenticate(request);
      if (!reviewer) throw new Denial(401, 'sign-in-required', 'You are not signed in. Sign in, then come back here.');
      return { ...parseDefinition(reviewerSchema, reviewer, 'authenticate()'), authenticated: true };
    },
  });
}
