import type { IncomingMessage, ServerResponse } from 'node:http';
import { nodeHandler } from '../http/node';
import type { ChatOptions } from './options';
import { serving } from './serve';

/** A chat for the AI SDK's `useChat`, as a handler for your own Node or Express server. */
export function createChat<Request extends IncomingMessage = IncomingMessage>(
  options: ChatOptions<Request>,
): (request: Request, response: ServerResponse) => void {
  return nodeHandler(serving(options, 'createChat'));
}
