import type { Model, ModelRequest, ModelResponse } from '@openai/agents';
import type { Stream } from '../agent/stream';
import type { Sdk } from './sdk';

/** A provider's own event: of the Responses API, or a chunk of a chat completion. */
interface Raw {
  type?: string;
  delta?: string;
  model?: string;
  choices?: { finish_reason?: string | null; delta?: { reasoning?: string } }[];
}

/** Has the model stream its reply, and gives what `getResponse` would have. */
export async function streamedResponse(
  sdk: Sdk,
  model: Model,
  request: ModelRequest,
  stream: Stream,
): Promise<ModelResponse> {
  let response: ModelResponse | undefined;
  // The SDK's last event leaves out how a chat completion ended, and so whether it was cut off.
  let chat: Pick<Raw, 'model' | 'choices'> | undefined;
  for await (const event of model.getStreamedResponse(request)) {
    if (event.type === 'output_text_delta') stream.text(event.delta);
    if (event.type === 'response_done') {
      const { id: responseId, usage, output, providerData } = event.response;
      response = { responseId, usage: new sdk.Usage(usage), output, providerData };
    }
    if (event.type !== 'model') continue;
    const { type = '', delta, model: name, choices: [choice] = [] } = Object(event.event) as Raw;
    stream.reasoning((/^response\.reasoning\w*\.delta$/.test(type) ? delta : choice?.delta?.reasoning) ?? '');
    if (choice && !chat?.choices?.[0]?.finish_reason) chat = { model: name, choices: [choice] };
  }
  if (!response) throw new Error('The stream ended before the reply did.');
  return { ...response, providerData: { ...chat, ...response.providerData } };
}
