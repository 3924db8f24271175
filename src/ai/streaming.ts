import type { LanguageModelMiddleware } from 'ai';
import type { Stream } from '../agent/stream';
import { gathered } from '../wrap/streamed';

/** Has the model stream its reply, while all that is outside this middleware gets the reply whole. */
export function streaming(stream: Stream | undefined): LanguageModelMiddleware {
  return {
    specificationVersion: 'v3',
    wrapGenerate: async ({ doGenerate, doStream }) => (stream ? gathered(await doStream(), stream) : doGenerate()),
  };
}
