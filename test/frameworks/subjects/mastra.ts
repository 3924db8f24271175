import { createOpenAI } from '@ai-sdk/openai';
import { Agent } from '@mastra/core/agent';
import { createTool } from '@mastra/core/tools';
import { MCPClient } from '@mastra/mcp';
import { wrapAgent } from 'holdpoint/mastra';
import { z } from 'zod';
import { Order, shopClient } from '../../../examples/services/shop-client';
import { MCP_SERVER, type Build } from '../subject';

export const build: Build = async ({ variant, options, ...spec }, onEnd) => {
  const shop = shopClient(spec.shop);
  const routed = { id: `openai/${spec.model}` as const, url: spec.provider, apiKey: 'test' };
  const model = spec.streams ? createOpenAI({ baseURL: spec.provider, apiKey: 'test' }).chat(spec.model) : routed;
  const tools = {
    quote: createTool({
      id: 'quote',
      description: 'Gives a price.',
      inputSchema: z.object({ sku: z.string() }),
      execute: ({ sku }) => shop.quote(sku),
    }),
    purchase: createTool({
      id: 'purchase',
      description: 'Buys.',
      inputSchema: Order,
      requireApproval: async ({ cents }) => cents > 50_00,
      execute: (order, { abortSignal }) => shop.buy(order, undefined, abortSignal),
    }),
  };
  const instructions = () => `Buy with care. It is ${new Date().toISOString()}.`;
  const agent = (settings = {}) =>
    new Agent({ id: 'shopper', name: 'Shopper', instructions, model, tools, ...settings });

  switch (variant) {
    case 'timers': {
      const modelSettings = { timeout: { totalMs: 100, stepMs: 100, firstChunkMs: 100 } };
      return wrapAgent(agent({ defaultOptions: { modelSettings }, maxRetries: 5 }), options);
    }
    case 'output':
      return wrapAgent(agent(), {
        ...options,
        options: () => ({ structuredOutput: { schema: z.object({ bought: z.int() }) } }),
      });
    case 'hosted':
      return wrapAgent(agent({ tools: { ...tools, web_search: createOpenAI().tools.webSearch() } }), options);
    case 'subagent':
      return wrapAgent(agent({ tools: {}, agents: { buyer: agent({ id: 'buyer' }) } }), options);
    case 'mcp': {
      const client = new MCPClient({ servers: { notes: { ...MCP_SERVER, args: [...MCP_SERVER.args, spec.mcpLog!] } } });
      onEnd(() => client.disconnect());
      return wrapAgent(agent({ tools: await client.listTools() }), options);
    }
    default:
      return wrapAgent(agent(), options);
  }
};
