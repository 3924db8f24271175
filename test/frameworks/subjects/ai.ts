import { createMCPClient } from '@ai-sdk/mcp';
import { Experimental_StdioMCPTransport as Stdio } from '@ai-sdk/mcp/mcp-stdio';
import { createOpenAI } from '@ai-sdk/openai';
import { Output, tool, ToolLoopAgent } from 'ai';
import { wrapAgent } from 'holdpoint/ai';
import { z } from 'zod';
import { Order, shopClient } from '../../../examples/services/shop-client';
import { MCP_SERVER, type Build } from '../subject';

export const build: Build = async ({ variant, options, ...spec }, onEnd) => {
  const shop = shopClient(spec.shop);
  const openai = createOpenAI({ baseURL: spec.provider, apiKey: 'test' });
  const model = openai(spec.model);
  const tools = {
    quote: tool({ inputSchema: z.object({ sku: z.string() }), execute: ({ sku }) => shop.quote(sku) }),
    purchase: tool({
      inputSchema: Order,
      needsApproval: async ({ cents }) => cents > 50_00,
      execute: (order, { abortSignal }) => shop.buy(order, undefined, abortSignal),
    }),
  };
  const plain = { model, tools, instructions: `Buy with care. It is ${new Date().toISOString()}.` };
  const agent = (settings = {}) => new ToolLoopAgent({ ...plain, ...settings });

  switch (variant) {
    case 'timers':
      return wrapAgent(agent({ timeout: { totalMs: 100, stepMs: 100 }, maxRetries: 5 }), options);
    case 'output':
      return wrapAgent(agent({ output: Output.object({ schema: z.object({ bought: z.int() }) }) }), options);
    case 'hosted':
      return wrapAgent(agent({ tools: { ...tools, web_search: openai.tools.webSearch() } }), options);
    case 'subagent': {
      const inner = agent();
      const buyer = tool({
        inputSchema: z.object({ input: z.string() }),
        execute: async ({ input }) => (await inner.generate({ prompt: input })).text,
      });
      const child = wrapAgent(inner, { ...options, name: 'buyer' });
      return wrapAgent(new ToolLoopAgent({ model, tools: { buyer } }), {
        ...options,
        tools: { buyer: { agent: child } },
      });
    }
    case 'mcp': {
      const client = await createMCPClient({
        transport: new Stdio({ ...MCP_SERVER, args: [...MCP_SERVER.args, spec.mcpLog!] }),
      });
      onEnd(() => client.close());
      const { publish, report } = await client.tools();
      return wrapAgent(agent({ tools: { publish, report } }), options);
    }
    default:
      return wrapAgent(agent(), options);
  }
};
