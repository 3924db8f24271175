// Compiled, not run. It compiles against 0.1.0, so it must against every later release.
import { defineAgent, effect, tool } from 'holdpoint';
import type {
  AgentOptions,
  ApprovalPolicy,
  EffectContext,
  EffectOptions,
  Plan,
  ToolContext,
  ToolOptions,
} from 'holdpoint';
import { scriptedModel } from 'holdpoint/testing';
import { z } from 'zod';

const Order = z.object({ cents: z.int() });
type Order = z.infer<typeof Order>;
const order = { cents: 100 };

// A team's own code reads its definitions, and calls their functions.
export const policy: ApprovalPolicy<Order> = { when: ({ cents }) => cents > 50, approvers: ['reviewer'] };
export const asked: boolean | undefined = policy.when?.(order) && policy.approvers?.includes('reviewer');

export function logged<Result>(options: EffectOptions<typeof Order, Result>) {
  const { approval, edit } = options;
  const allowed: boolean[] = [
    typeof approval === 'function' && approval(order),
    typeof edit === 'function' && edit(order, order),
  ];
  console.log(allowed);
  return effect({ ...options, run: (input, context: EffectContext) => options.run(input, context) });
}

const context: ToolContext = {
  task: 'order-7',
  step: 'price',
  attempt: 1,
  signal: AbortSignal.abort(),
  progress: undefined,
  saveProgress: () => Promise.resolve(),
  spend: () => undefined,
};
const quoting: ToolOptions<typeof Order, number> = { input: Order, run: ({ cents }) => cents };
export const quoted = quoting.run(order, context);

const tools = { quote: tool(quoting), buy: logged({ input: Order, approval: policy, run: () => 'receipt' }) };
const buyer: AgentOptions<typeof Order, typeof tools, null, string> = {
  name: 'buyer',
  version: 1,
  input: Order,
  tools,
  plan: () => ({ done: 'nothing to buy' }),
};
export const plan: Plan<Order, typeof tools, null, string> = buyer.plan;
export const agent = defineAgent(buyer);

export const models = [['Yes.'], ['No.']].map(scriptedModel);
