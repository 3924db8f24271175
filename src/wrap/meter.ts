import type { Cost, Limits } from '../protocol/budget';
import { hopeless } from './failures';
import type { Tariff, Usage } from './prices';

export interface Meter {
  budget: Limits;
  spend: (cost: Cost) => void;
}

/** What is read from any model's reply. `finish` is in the AI SDK's words, of which only three matter. */
export interface Measured {
  usage: Usage | null;
  finish?: string;
}

/** Makes a model call, and counts it against the budget even if its reply is of no use. `owner` takes `prices`. */
export async function metered<Reply extends Measured>(
  { name, tariff }: { name: string; tariff?: Tariff },
  { budget, spend }: Meter,
  owner: string,
  call: () => Promise<Reply>,
): Promise<Reply> {
  if (budget.micros !== undefined && !tariff) {
    throw hopeless(
      `The task has a money limit, but no price is known for ${name}, so it was not called. ` +
        `Give ${owner} \`prices\`, or remove the limit, and resume.`,
    );
  }
  const reply = await call();
  const { usage, finish } = reply;
  if (usage) spend({ tokens: usage.input + usage.output, micros: tariff?.(usage) });
  else if ((budget.micros ?? budget.tokens) !== undefined)
    throw hopeless(
      `${name} reported no token usage, so the task's limit cannot be kept. If it streams, set includeUsage on its provider. Otherwise remove the limit. Then resume.`,
    );

  // A call that was cut off may still parse, with an amount or a condition missing.
  if (finish === 'length')
    throw hopeless(
      `The reply of ${name} was cut off, and none of it was used. Raise its limit on output (maxOutputTokens, or the like) and resume.`,
    );
  if (finish === 'content-filter' || finish === 'error')
    throw hopeless(`The reply of ${name} was stopped (${finish}), and none of it was used. Resume to ask again.`);
  return reply;
}
