import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import type { ToolLoopOptions } from 'holdpoint/ai';

/** A real model if its key is set, and otherwise a script. Under test it is always the script. */
export function realModelOr(
  script: ToolLoopOptions['model'],
  env = process.env,
): { label: string } & Pick<ToolLoopOptions, 'model' | 'prices'> {
  const { ANTHROPIC_API_KEY, OPENAI_API_KEY, MODEL } =
    env.NODE_ENV === 'test' || env.JEST_WORKER_ID ? ({} as typeof env) : env;
  if (ANTHROPIC_API_KEY) {
    const model = createAnthropic({ apiKey: ANTHROPIC_API_KEY })(MODEL ?? 'claude-sonnet-4-5');
    return { label: `Anthropic's ${model.modelId}`, model };
  }
  if (OPENAI_API_KEY) {
    const baseURL = env.OPENAI_BASE_URL ?? 'https://api.openai.com/v1';
    const model = createOpenAICompatible({ name: 'openai', baseURL, apiKey: OPENAI_API_KEY, includeUsage: true })(
      MODEL ?? 'gpt-4.1',
    );
    return { label: `OpenAI's ${model.modelId}`, model };
  }
  return {
    label: 'SCRIPTED, not a real model (set ANTHROPIC_API_KEY or OPENAI_API_KEY for one)',
    model: script,
    prices: { input: 0, output: 0 },
  };
}
