// Compiled, not run. Each expected error must be one, and nothing else may be.
import { defineAgent, tool } from 'holdpoint';
import { toolLoop } from 'holdpoint/ai';
import { createClient } from 'holdpoint/client';
import { scriptedModel } from 'holdpoint/testing';
import { z } from 'zod';

const model = scriptedModel([]);
const input = z.object({ sku: z.string() });
const output = z.object({ cents: z.int() });
const quote = tool({ input, run: () => ({ cents: 100 }) });
const child = defineAgent({ name: 'child', version: 1, input, tools: { quote }, plan: toolLoop({ model }) });
const about = { name: 'parent', version: 1, input, tools: { quote, child } };

const inPlace = defineAgent({ ...about, plan: toolLoop({ model, output, prompt: ({ sku }) => sku }) });
// @ts-expect-error -- the input has no name
defineAgent({ ...about, plan: toolLoop({ model, prompt: ({ name }) => String(name) }) });

// A loop that is made apart from an agent fits any tools.
const inWords = toolLoop({ model });
const withOutput = toolLoop({ model, output, prompt: ({ sku }: { sku: string }) => sku });
const worded = defineAgent({ ...about, plan: inWords });
const apart = defineAgent({ ...about, state: { schema: z.int(), initial: 0 }, plan: withOutput });
const wrapped = defineAgent({ ...about, plan: (context) => withOutput(context) });
// @ts-expect-error -- its prompt needs a sku
defineAgent({ ...about, input: z.string(), plan: withOutput });

export async function backend() {
  const client = createClient();
  const start = { id: 'a', input: { sku: 'tea' } };
  const words: string[] = [
    await (await client.start(child, start)).result(),
    await (await client.start(worded, start)).result(),
  ];
  const cents: number[] = [
    (await (await client.start(inPlace, start)).result()).cents,
    (await (await client.start(apart, start)).result()).cents,
    (await (await client.start(wrapped, start)).result()).cents,
  ];
  // @ts-expect-error -- the output has no sku
  return [words, cents, (await (await client.start(apart, start)).result()).sku];
}
