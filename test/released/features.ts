import { Worker, type WorkerOptions } from '@temporalio/worker';
import { tool as aiTool, ToolLoopAgent } from 'ai';
import { defineAgent, effect, type Config } from 'holdpoint';
import { toolLoop, wrapAgent } from 'holdpoint/ai';
import { createFetchChat } from 'holdpoint/chat';
import type { HoldpointClient } from 'holdpoint/client';
import { scriptedModel } from 'holdpoint/testing';
import { withHoldpoint } from 'holdpoint/worker';
import { z } from 'zod';
import { withBundle } from '../../src/worker/bundle';
import { openPage } from '../chat/page';

// The code that the fixtures were recorded with from 0.2.0 on, beside `agent.ts`. Stored tasks replay it, so its steps cannot change.

/** Each task was left with a call of 50 cents made, and a dearer one waiting for approval. */
export const FEATURES = ['function', 'undoing', 'wrapped', 'tenant', 'wide', 'chat', 'guarded'] as const;

export const ACME = { scope: 'acme', context: { account: 'acct_17' } };

const Order = z.object({ cents: z.int(), note: z.string().optional() });
const isDear = ({ cents }) => cents > 100;

/** `tell` hears of every effect, closure and model call that runs. */
export function features(tell: (call: string) => unknown) {
  const charge = (who: string, cents: number) => (tell(`${who} ${cents}`), `receipt for ${cents}`);
  const buying = (who: string, more = {}) => ({
    buy: effect({ input: Order, approval: isDear, run: ({ cents }) => charge(who, cents), ...more }),
  });
  const model = (who: string) =>
    scriptedModel(({ turn, results }) => {
      tell(`${who} model ${turn}`);
      if (turn >= 2) return `I have the ${results[0]!.value as string}.`;
      return {
        text: `Turn ${turn}.`,
        calls: [{ tool: 'buy', input: { cents: turn === 0 ? 50 : 500 }, id: `call-${turn}` }],
      };
    });
  const common = { version: 1, input: z.null() };
  const prices = { input: 1, output: 1 };

  const agents = {
    function: defineAgent({
      ...common,
      name: 'function',
      tools: buying('function'),
      async run({ step }) {
        const drawn = await step.record('draw', () => (tell('function draw'), 'naïve \0 \ud800'));
        await step.sleep('nap', 1);
        return [drawn, await step('first', 'buy', { cents: 50 }), await step('second', 'buy', { cents: 500 })];
      },
    }),
    undoing: defineAgent({
      ...common,
      name: 'undoing',
      tools: buying('undoing', {
        approval: false,
        undo: { approval: isDear, run: (_order, receipt) => void tell(`undoing refund of ${receipt}`) },
      }),
      async run({ step, fail }) {
        for (const cents of [500, 50]) await step(`buy ${cents}`, 'buy', { cents });
        fail('The trip is off.');
      },
    }),
    wrapped: wrapAgent(
      new ToolLoopAgent({
        model: model('wrapped'),
        tools: {
          buy: aiTool({ inputSchema: Order, needsApproval: isDear, execute: ({ cents }) => charge('wrapped', cents) }),
        },
      }),
      { name: 'wrapped', version: 1, prices },
    ),
    tenant: defineAgent({
      ...common,
      name: 'tenant',
      tools: buying('tenant', {
        key: ({ cents }) => String(cents),
        cost: ({ cents }) => ({ cents }),
        approval: { when: isDear, approvers: (_order, { scope }) => [`finance@${scope}`] },
        run: ({ cents }, { scope, context }) => charge(`${scope} ${context.account}`, cents),
      }),
      run: async ({ step }) => [await step('first', 'buy', { cents: 50 }), await step('second', 'buy', { cents: 500 })],
    }),
    // A batch so large that it is stored packed.
    wide: defineAgent({
      ...common,
      name: 'wide',
      tools: buying('wide'),
      plan({ completed }) {
        const inputs = [50, 501, 502, 503, 504, 505, 506, 507, 508].map((cents) => ({ cents, note: 'x'.repeat(4200) }));
        if (completed['50']) return { done: Object.keys(completed).length };
        return { steps: inputs.map((input) => ({ name: String(input.cents), tool: 'buy' as const, input })) };
      },
    }),
    chat: defineAgent({
      ...common,
      name: 'chat',
      listen: true,
      tools: buying('chat', { approval: { when: isDear, inline: true } }),
      plan: toolLoop({ model: model('chat'), prices, prompt: () => [], converse: true, stream: true }),
    }),
  };
  return { agents, pay: async ({ cents }) => charge('guarded', cents) };
}

type Features = ReturnType<typeof features>;

let bundling: Promise<WorkerOptions> | undefined;

export async function bundle() {
  bundling ??= withBundle({ taskQueue: 'any', workflowsPath: require.resolve('./workflows') });
  return (await bundling).workflowBundle!;
}

/** Runs a worker for them all, until the returned function is called. */
export async function serve(
  { agents, pay }: Features,
  config: Config & { agents?: any[] },
  own: Partial<WorkerOptions>,
) {
  const { options, close } = await withHoldpoint(
    { ...own, taskQueue: 'holdpoint', workflowBundle: await bundle(), activities: { pay } },
    {
      ...config,
      agents: [...Object.values(agents), ...(config.agents ?? [])],
      activities: { pay: { key: ({ id }: any) => id, approval: isDear } },
    },
  );
  const worker = await Worker.create(options);
  const running = worker.run().finally(close);
  return () => (worker.shutdown(), running);
}

/** The customer's page, as it is when loaded. */
export function chatPage({ agents }: Features, client: HoldpointClient) {
  const route = createFetchChat({ client, agent: agents.chat, authenticate: () => ({ name: 'customer' }) });
  return openPage('http://localhost/chat', (url, init) => route(new Request(url, init)));
}
