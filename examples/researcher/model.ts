import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import type { ToolLoopOptions } from 'holdpoint/ai';
import { scriptedModel, type ScriptedReply, type ScriptedTurn } from 'holdpoint/testing';

export const BRIEF = { skus: ['tea', 'coffee', 'grinder'], notify: 'buyer@example.com' };

function reply({ turn, results }: ScriptedTurn): ScriptedReply {
  console.log(`The scripted model gives reply ${turn + 1}.`);
  const values = results.map(({ value }) => value);
  switch (turn) {
    case 0:
      return { calls: BRIEF.skus.map((sku) => ({ tool: 'quote', input: { sku } })) };
    case 1:
      return { calls: values.map((input) => ({ tool: 'purchase', input })) };
    case 2:
      return {
        calls: [{ tool: 'email', input: { to: BRIEF.notify, subject: 'Bought', text: JSON.stringify(values) } }],
      };
    default:
      return { calls: [{ tool: 'final_answer', input: { summary: 'The purchases were tried, and reported.' } }] };
  }
}

/** A real model if its key is set, and otherwise a script. Under test it is always the script. */
export function chooseModel(env = process.env): { label: string } & Pick<ToolLoopOptions, 'model' | 'prices'> {
  const { ANTHROPIC_API_KEY, OPENAI_API_KEY, MODEL } =
    env.NODE_ENV === 'test' || env.JEST_WORKER_ID ? ({} as typeof env) : env;
  if (ANTHROPIC_API_KEY) {
    const model = createAnthropic({ apiKey: ANTHROPIC_API_KEY })(MODEL ?? 'claude-sonnet-4-5');
    return { label: `Anthropic's ${model.modelId}`, model };
  }
  if (OPENAI_API_KEY) {
    const baseURL = env.OPENAI_BASE_URL ?? 'https://api.openai.com/v1';
    const model = createOpenAICompatible({ name: 'openai', baseURL, apiKey: OPENAI_API_KEY })(MODEL ?? 'gpt-4.1');
    return { label: `OpenAI's ${model.modelId}`, model };
  }
  return {
    label: 'SCRIPTED, not a real model (set ANTHROPIC_API_KEY or OPENAI_API_KEY for one)',
    model: scriptedModel(reply),
    prices: { input: 0, output: 0 },
  };
}
